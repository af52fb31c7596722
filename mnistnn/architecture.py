"""From a recipe's list of layers to a network with fresh weights."""

import math
from collections import Counter

import numpy as np

from mnistnn import limits
from mnistnn import recipe as spec
from mnistnn.errors import MnistnnError
from mnistnn.nn import layers as nn
from mnistnn.nn.convolution import Convolution
from mnistnn.nn.layers import Array
from mnistnn.nn.network import NamedLayer, Network
from mnistnn.nn.pooling import MaxPool

_ACTIVATIONS = {spec.ReLU: nn.ReLU, spec.Sigmoid: nn.Sigmoid, spec.Tanh: nn.Tanh}


class Architecture:
    """Follows an image's shape through the layers, making each one fit what comes before it.

    Without a random generator the weights are zeros, to be filled from a file.
    """

    def __init__(
        self,
        recipe: spec.Recipe,
        image_shape: tuple[int, int],
        classes: int,
        rng: "np.random.Generator | None" = None,
        dtype: type[np.floating] = np.float32,
    ) -> None:
        self.recipe, self.classes, self.rng, self.dtype = recipe, classes, rng, dtype
        self.shape: tuple[int, ...] = (1, *image_shape)  # (channels, height, width) or (features,)
        self.votes = 1  # the samples that one image becomes
        self.weights = self.values = self.multiplications = 0  # the last two for one image
        self.layers: list[NamedLayer] = []
        self._kinds: Counter[str] = Counter()
        self._where = f"Recipe {recipe.name}"

        self._count(values=math.prod(image_shape))
        offset = np.full(image_shape, recipe.input.offset, dtype)
        self.layers.append(("input", nn.Scale(offset, learned=False, factor=recipe.input.scale)))
        for number, layer in enumerate(recipe.layers, 1):
            self._where = f"Recipe {recipe.name}: layer {number} ({layer.__struct_config__.tag})"
            self._add(layer)
        if list(self.shape) != [classes]:
            raise self._misfit(f'must end with {classes} outputs, one per class. End with {{ type = "dense" }}')
        self.network = Network(self.layers)

    @property
    def micro_batch(self) -> int:
        """How many images a thread takes at once.

        Fewer keep the values between layers in the cache and make more pieces to share out. More
        spread the cost of each NumPy call, and of reading the weights, over more images. The
        number depends on the network alone, so the result is the same for any number of threads.
        """
        least = 64 if self.multiplications < 8_000_000 else 32
        wanted = max(25_000_000 / self.multiplications, 400 * self.weights / self.multiplications, least)
        return max(1, min(2 ** round(math.log2(wanted)), 256, limits.ACTIVATIONS // 2 // self.values))

    def _add(self, layer: spec.Layer) -> None:
        match layer:
            case spec.Dense():
                self._add_dense(layer.units or self.classes)
            case spec.Conv():
                self._add_convolution(layer)
            case spec.MaxPool():
                channels, height, width = self._maps()
                window = _pair(layer.window)
                self._check_fits("window", window, height, width)
                self._begin("pool", MaxPool(window), (channels, height // window[0], width // window[1]))
            case spec.SeparateMaps():
                self.votes, height, width = self._maps()
                if Network(self.layers).learned or self.recipe.augment != spec.Augment():
                    raise self._misfit("needs maps that never change. Use fixed filters and no augmentation")
                self._begin("maps", nn.SeparateMaps(), (height * width,))
            case spec.Dropout():
                self._attach(nn.Dropout(layer.rate))
            case _:
                self._attach(_ACTIVATIONS[type(layer)]())

    def _add_dense(self, units: int) -> None:
        inputs = math.prod(self.shape)
        self._count(weights=units * (inputs + 1), multiplications=units * inputs)
        dense = nn.Dense(self._draw((units, inputs), inputs))
        if len(self.shape) == 1:
            self._begin("dense", dense, (units,))
        else:
            self._begin("dense", nn.Flatten(), (units,))
            self._attach(dense)
        self._attach(nn.Bias(self._draw((units,), inputs)))

    def _add_convolution(self, layer: spec.Conv) -> None:
        channels, height, width = self._maps()
        if layer.fixed and not (layer.filters or layer.kernel):
            sizes = {(len(rows), len(row)) for rows in layer.fixed for row in rows or [[]]}
            filters, kernel = len(layer.fixed), sizes.pop()
            if sizes or 0 in kernel:
                raise self._misfit("has fixed filters of differing sizes. Make them equal rectangles")
        elif layer.filters and layer.kernel and not layer.fixed:
            filters, kernel = layer.filters, _pair(layer.kernel)
        else:
            raise self._misfit("is incomplete. Give either `filters` and `kernel`, or `fixed`")
        if layer.padding == "same":
            padding = ((kernel[0] - 1) // 2, (kernel[1] - 1) // 2, kernel[0] // 2, kernel[1] // 2)
        else:
            padding = (*_pair(layer.padding), *_pair(layer.padding))
        height, width = height + padding[0] + padding[2], width + padding[1] + padding[3]
        self._check_fits("kernel", kernel, height, width)
        rows, columns = (height - kernel[0]) // layer.stride + 1, (width - kernel[1]) // layer.stride + 1

        shape, patch = (filters, channels, *kernel), channels * math.prod(kernel)
        copies = height * channels * (width + kernel[1] * columns)  # the padded input and its strips
        self._count(filters * (patch + 1), copies, filters * patch * rows * columns)
        if layer.fixed:
            weight = np.array(layer.fixed, self.dtype)[:, None].repeat(channels, axis=1)
        else:
            weight = self._draw(shape, patch)
        self._begin("conv", Convolution(weight, not layer.fixed, padding, layer.stride), (filters, rows, columns))
        if layer.bias and not layer.fixed:
            self._attach(nn.Bias(self._draw((filters,), patch)))

    def _begin(self, kind: str, layer: nn.Layer, shape: tuple[int, ...]) -> None:
        """Adds a layer under a new name, such as conv2."""
        self._kinds[kind] += 1
        self.shape = shape
        self._count(values=math.prod(shape) * self.votes)
        self.layers.append((f"{kind}{self._kinds[kind]}", layer))

    def _attach(self, layer: nn.Layer) -> None:
        """Adds a layer under the name of the one before it."""
        self._count(values=math.prod(self.shape) * self.votes)
        self.layers.append((self.layers[-1][0], layer))

    def _draw(self, shape: tuple[int, ...], inputs: int) -> Array:
        if self.rng is None or (self.recipe.init == "centred" and len(shape) == 1):
            return np.zeros(shape, self.dtype)
        # Drawn in float32 whatever the dtype, so that a float64 replay starts from the same weights.
        if self.recipe.init == "uniform":
            return self.rng.random(shape, np.float32).astype(self.dtype)
        return np.asarray(self.rng.standard_normal(shape, np.float32) * inputs**-0.5, self.dtype)

    def _maps(self) -> tuple[int, ...]:
        if len(self.shape) == 1:
            raise self._misfit("needs maps, but gets a flat vector. Put it before the dense layers")
        return self.shape

    def _check_fits(self, what: str, size: tuple[int, int], height: int, width: int) -> None:
        if size[0] > height or size[1] > width:
            raise self._misfit(
                f"has a {size[0]}x{size[1]} {what}, but its input is only {height}x{width}. "
                "Make it smaller, or pad or pool less before it"
            )

    def _count(self, weights: int = 0, values: int = 0, multiplications: int = 0) -> None:
        self.weights += weights
        self.values += values
        self.multiplications += multiplications
        if self.weights > limits.WEIGHTS:
            raise self._misfit(f"takes the model past the limit of {limits.WEIGHTS:,} weights. Make it smaller")
        if self.values > limits.ACTIVATIONS:
            raise self._misfit(f"goes past the limit of {limits.ACTIVATIONS:,} values per image. Make it smaller")

    def _misfit(self, problem: str) -> MnistnnError:
        return MnistnnError(f"{self._where} {problem}.")


def _pair(size: int | list[int]) -> tuple[int, int]:
    return (size, size) if isinstance(size, int) else (size[0], size[1])
