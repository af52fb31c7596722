"""The layers as a recipe spells them: each one's keys, and how it becomes layers of `nn`."""

import copy
import math
from collections.abc import Iterator, Sequence
from typing import Annotated, Any, Literal

import msgspec
import numpy as np
from msgspec import Meta

from mnistnn.model.builder import Builder
from mnistnn.nn import attention, convolution, fresh, layers, pooling, sequential, tokens
from mnistnn.nn.checking import in_precision
from mnistnn.nn.winograd import WinogradConvolution

# The bounds also keep out nan and inf.
Count = Annotated[int, Meta(ge=1, le=10**9)]
Whole = Annotated[int, Meta(ge=0, le=10**9)]
Real = Annotated[float, Meta(ge=-1e6, le=1e6)]
Proportion = Annotated[float, Meta(ge=0, lt=1)]
# Height and width. A list, because msgspec crashes on a union of a bounded int and a fixed tuple.
_PAIR = Meta(min_length=2, max_length=2)
Window = Count | Annotated[list[Count], _PAIR]


class Section(msgspec.Struct, forbid_unknown_fields=True, frozen=True, kw_only=True):
    """A table of a recipe."""


class Spec(Section, frozen=True):
    @property
    def kind(self) -> str:
        return str(self.__struct_config__.tag)

    def label(self) -> str:
        """Its kind, and its main figure if it has one."""
        figures = (getattr(self, key, None) for key in ("units", "filters", "window", "rate"))
        return " ".join(map(str, [self.kind, *filter(None, figures)]))

    def build(self, builder: Builder) -> None:
        raise NotImplementedError


class Dense(Spec, tag="dense", frozen=True):
    units: Count | None = None  # None: one for each class

    def build(self, builder: Builder) -> None:
        if builder.has_tokens and self.units:
            builder.add(_token_dense(builder, self.units), "dense")
            builder.attach(layers.Bias(builder.draw((self.units,), builder.shape[0])))
            return
        units = self.units or builder.classes
        inputs = math.prod(builder.shape)
        builder.count(multiplications=units * inputs)
        dense = layers.Dense(builder.draw((units, inputs), inputs))
        if len(builder.shape) == 1:
            builder.add(dense, "dense")
        else:
            builder.add(layers.Flatten(), "dense")
            builder.attach(dense)
        builder.attach(layers.Bias(builder.draw((units,), inputs)))


class Conv(Spec, tag="conv", frozen=True):
    filters: Count | None = None
    kernel: Window | None = None
    fixed: list[list[list[Real]]] | None = None  # hand-made filters, instead of the two above
    padding: Whole | Annotated[list[Whole], _PAIR] | Literal["same"] = 0
    stride: Count = 1
    bias: bool = True

    def build(self, builder: Builder) -> None:
        channels, height, width = builder.maps()
        weight = self._weight(builder, channels)
        filters, _, tall, wide = weight.shape
        if self.padding == "same":
            padding = ((tall - 1) // 2, (wide - 1) // 2, tall // 2, wide // 2)
        else:
            padding = (*_pair(self.padding), *_pair(self.padding))
        height = height + padding[0] + padding[2]
        width = width + padding[1] + padding[3]
        _check_fits(builder, "kernel", (tall, wide), height, width)
        quicker = WinogradConvolution.suits(weight, padding, self.stride, width)
        kind = WinogradConvolution if quicker else convolution.Convolution
        builder.add(kind(weight, padding, self.stride, trainable=not self.fixed), "conv")

        _, rows, columns = builder.shape
        copies = height * channels * (width + wide * columns)  # the padded input and its strips
        builder.count(values=copies, multiplications=weight.size * rows * columns)
        if self.bias and not self.fixed:
            builder.attach(layers.Bias(builder.draw((filters,), weight[0].size)))

    def _weight(self, builder: Builder, channels: int) -> layers.Array:
        if self.fixed and not (self.filters or self.kernel):
            return _fixed_filters(self.fixed, builder, channels)
        if self.fixed or not (self.filters and self.kernel):
            raise builder.misfit("is incomplete. Give either `filters` and `kernel`, or `fixed`")
        patch = (channels, *_pair(self.kernel))
        return builder.draw((self.filters, *patch), math.prod(patch))


class MaxPool(Spec, tag="maxpool", frozen=True):
    window: Window = 2

    def build(self, builder: Builder) -> None:
        _check_fits(builder, "window", _pair(self.window), *builder.maps()[1:])
        builder.add(pooling.MaxPool(_pair(self.window)), "pool")


class AvgPool(Spec, tag="avgpool", frozen=True):
    window: Window | Literal["global"] = 2

    def build(self, builder: Builder) -> None:
        if builder.has_tokens and self.window == "global":
            builder.add(tokens.MeanOfTokens(), "pool")
            return
        _, height, width = builder.maps()
        window = (height, width) if self.window == "global" else _pair(self.window)
        _check_fits(builder, "window", window, height, width)
        builder.add(pooling.AvgPool(window), "pool")


class BatchNorm(Spec, tag="batchnorm", frozen=True):
    def build(self, builder: Builder) -> None:
        builder.count(weights=4 * builder.shape[0], values=math.prod(builder.shape))
        builder.add(fresh.batch_norm(builder.shape[0], builder.dtype), "batchnorm")


class LayerNorm(Spec, tag="layernorm", frozen=True):
    def build(self, builder: Builder) -> None:
        builder.count(weights=2 * builder.shape[0], values=2 * math.prod(builder.shape))
        builder.add(fresh.layer_norm(builder.shape[0], builder.dtype), "layernorm")


class Patches(Spec, tag="patches", frozen=True):
    size: Count = 7
    units: Count = 48  # the features of each token

    def build(self, builder: Builder) -> None:
        _, height, width = builder.maps()
        _check_fits(builder, "patch", (self.size, self.size), height, width)
        builder.add(tokens.Patches(self.size), "patches")
        builder.attach(_token_dense(builder, self.units))
        builder.attach(tokens.Positions(builder.draw(builder.shape, self.units)))


class Attention(Spec, tag="attention", frozen=True):
    heads: Count = 1

    def build(self, builder: Builder) -> None:
        if not builder.has_tokens:
            raise builder.misfit('needs tokens. Put { type = "patches" } before it')
        features, count = builder.shape
        if features % self.heads:
            raise builder.misfit(f"cannot share {features} features equally among {self.heads} heads. Change `heads`")
        builder.count(values=(8 * features + 2 * self.heads * count) * count, multiplications=2 * features * count**2)
        query, key, value, output = (_token_dense(builder, features) for _ in range(4))
        builder.add(layer := attention.Attention(query, key, value, output, self.heads), "attention")
        _name_children(layer)


class OwnLayer(Spec, tag="own", frozen=True):
    """Stands for a layer that a user gave in Python. See `model.own`."""

    number: Whole  # among the own layers
    layer: dict[str, Any]  # its description

    def label(self) -> str:
        return str(self.layer.get("class"))

    def build(self, builder: Builder) -> None:
        if self.number >= len(builder.own):
            raise builder.misfit(f"is a {self.label()}, which can only be given in Python, with layers=")
        layer = in_precision(builder.own[self.number], builder.dtype)
        weights = sum(array.size for array in layer.arrays.values())
        builder.count(weights=weights, multiplications=weights)
        kind = type(layer).__name__.lower().rstrip("0123456789")
        builder.add(layer, kind, self._tried_out(layer, builder))
        _name_children(layer)

    def _tried_out(self, layer: layers.Layer, builder: Builder) -> layers.Shape:
        """The shape of its output."""
        x = np.ones(layers.batch_shape(builder.shape, 2), builder.dtype)
        try:
            with np.errstate(all="ignore"):
                y = copy.deepcopy(layer)(x)
        except ValueError as error:
            cause = str(error).strip().rstrip(".")
            raise builder.misfit(f"is a {self.label()} that fails on x of the shape {x.shape}: {cause}") from error
        if np.ndim(y) not in (2, 3, 4) or y.shape[-1] != 2:
            raise builder.misfit(f"turns x of the shape {x.shape} into {np.shape(y)}. Keep the batch as the last axis")
        return layers.sample_shape(y)


class Residual(Spec, tag="residual", frozen=True):
    layers: Annotated[list[LayerSpec], Meta(min_length=1)]

    def build(self, builder: Builder) -> None:
        before = builder.shape
        branch = builder.sequence(self.layers)
        if builder.shape != before:
            sizes = ("x".join(map(str, shape)) for shape in (before, builder.shape))
            remedy = 'Keep the number of filters or units, and use padding = "same"'
            raise builder.misfit("cannot add its input of {} to an output of {}. {}".format(*sizes, remedy))
        builder.add(sequential.Residual(branch), "residual")


class Dropout(Spec, tag="dropout", frozen=True):
    rate: Proportion = 0.5

    def build(self, builder: Builder) -> None:
        builder.attach(layers.Dropout(self.rate))


class ReLU(Spec, tag="relu", frozen=True):
    def build(self, builder: Builder) -> None:
        builder.attach(layers.ReLU())


class Sigmoid(Spec, tag="sigmoid", frozen=True):
    def build(self, builder: Builder) -> None:
        builder.attach(layers.Sigmoid())


class Tanh(Spec, tag="tanh", frozen=True):
    def build(self, builder: Builder) -> None:
        builder.attach(layers.Tanh())


class GELU(Spec, tag="gelu", frozen=True):
    def build(self, builder: Builder) -> None:
        builder.attach(layers.GELU())


class SeparateMaps(Spec, tag="separate-maps", frozen=True):
    def build(self, builder: Builder) -> None:
        builder.size.votes = builder.maps()[0]
        if any(layer.parameters for layer in builder.layers):
            raise builder.misfit("needs maps that never change. Use fixed filters")
        builder.add(layers.SeparateMaps(), "maps")


LayerSpec = (
    Dense
    | Conv
    | MaxPool
    | AvgPool
    | BatchNorm
    | Residual
    | Dropout
    | ReLU
    | Sigmoid
    | Tanh
    | GELU
    | SeparateMaps
    | LayerNorm
    | Patches
    | Attention
    | OwnLayer
)


def walk(specs: Sequence[LayerSpec]) -> Iterator[LayerSpec]:
    """The specs, and those inside them."""
    for spec in specs:
        yield spec
        if isinstance(spec, Residual):
            yield from walk(spec.layers)


def _fixed_filters(filters: list[list[list[float]]], builder: Builder, channels: int) -> layers.Array:
    kernel, *others = {(len(rows), len(row)) for rows in filters for row in rows or [[]]}
    if others or 0 in kernel:
        raise builder.misfit("has fixed filters of differing sizes. Make them equal rectangles")
    builder.count(weights=len(filters) * channels * math.prod(kernel))
    return np.array(filters, builder.dtype)[:, None].repeat(channels, axis=1)


def _token_dense(builder: Builder, units: int) -> tokens.TokenDense:
    features, count = builder.shape
    builder.count(multiplications=units * features * count)
    return tokens.TokenDense(builder.draw((units, features), features))


def _name_children(layer: layers.Layer) -> None:
    """Such as attention1.query, so that their arrays have the same names in every run."""
    for field, child in layer.children.items():
        child.name = f"{layer.name}.{field}"
        _name_children(child)


def _pair(size: int | list[int]) -> tuple[int, int]:
    return (size, size) if isinstance(size, int) else (size[0], size[1])


def _check_fits(builder: Builder, what: str, size: tuple[int, int], height: int, width: int) -> None:
    if size[0] > height or size[1] > width:
        raise builder.misfit(
            f"has a {size[0]}x{size[1]} {what}, but its input is only {height}x{width}. "
            "Make it smaller, or pad or pool less before it"
        )
