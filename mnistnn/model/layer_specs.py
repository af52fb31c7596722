"""The layers as a recipe spells them: each one's keys, and how it becomes layers of `nn`."""

import math
from collections.abc import Iterator, Sequence
from typing import Annotated, Literal

import msgspec
import numpy as np
from msgspec import Meta

from mnistnn.model.builder import Builder
from mnistnn.nn import batchnorm, convolution, layers, pooling, sequential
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
        if self.filters and self.kernel and not self.fixed:
            patch = (channels, *_pair(self.kernel))
            return builder.draw((self.filters, *patch), math.prod(patch))
        if self.filters or self.kernel or not self.fixed:
            raise builder.misfit("is incomplete. Give either `filters` and `kernel`, or `fixed`")
        kernel, *others = {(len(rows), len(row)) for rows in self.fixed for row in rows or [[]]}
        if others or 0 in kernel:
            raise builder.misfit("has fixed filters of differing sizes. Make them equal rectangles")
        builder.count(weights=len(self.fixed) * channels * math.prod(kernel))
        return np.array(self.fixed, builder.dtype)[:, None].repeat(channels, axis=1)


class MaxPool(Spec, tag="maxpool", frozen=True):
    window: Window = 2

    def build(self, builder: Builder) -> None:
        _check_fits(builder, "window", _pair(self.window), *builder.maps()[1:])
        builder.add(pooling.MaxPool(_pair(self.window)), "pool")


class AvgPool(Spec, tag="avgpool", frozen=True):
    window: Window | Literal["global"] = 2

    def build(self, builder: Builder) -> None:
        _, height, width = builder.maps()
        window = (height, width) if self.window == "global" else _pair(self.window)
        _check_fits(builder, "window", window, height, width)
        builder.add(pooling.AvgPool(window), "pool")


class BatchNorm(Spec, tag="batchnorm", frozen=True):
    def build(self, builder: Builder) -> None:
        builder.count(weights=4 * builder.shape[0], values=math.prod(builder.shape))
        ones = np.ones(builder.shape[0], builder.dtype)
        zeros = np.zeros(builder.shape[0], builder.dtype)
        builder.add(batchnorm.BatchNorm(weight=ones, bias=zeros, mean=zeros.copy(), variance=ones.copy()), "batchnorm")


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


class SeparateMaps(Spec, tag="separate-maps", frozen=True):
    def build(self, builder: Builder) -> None:
        builder.size.votes = builder.maps()[0]
        if any(layer.parameters for layer in builder.layers):
            raise builder.misfit("needs maps that never change. Use fixed filters")
        builder.add(layers.SeparateMaps(), "maps")


LayerSpec = Dense | Conv | MaxPool | AvgPool | BatchNorm | Residual | Dropout | ReLU | Sigmoid | Tanh | SeparateMaps


def walk(specs: Sequence[LayerSpec]) -> Iterator[LayerSpec]:
    """The specs, and those inside them."""
    for spec in specs:
        yield spec
        if isinstance(spec, Residual):
            yield from walk(spec.layers)


def _pair(size: int | list[int]) -> tuple[int, int]:
    return (size, size) if isinstance(size, int) else (size[0], size[1])


def _check_fits(builder: Builder, what: str, size: tuple[int, int], height: int, width: int) -> None:
    if size[0] > height or size[1] > width:
        raise builder.misfit(
            f"has a {size[0]}x{size[1]} {what}, but its input is only {height}x{width}. "
            "Make it smaller, or pad or pool less before it"
        )
