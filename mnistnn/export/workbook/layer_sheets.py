"""A network's named layers as formulas: where each one's values and weights lie, and what each cell says."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache, cached_property
from itertools import groupby

import numpy as np

from mnistnn.core.errors import MnistnnError
from mnistnn.export.workbook.cells import Block, around, tiles
from mnistnn.model.model import Model
from mnistnn.nn import layers as nn
from mnistnn.nn.batchnorm import EPSILON, BatchNorm
from mnistnn.nn.convolution import Convolution
from mnistnn.nn.layers import Array
from mnistnn.nn.pooling import AvgPool, MaxPool, Pool
from mnistnn.nn.sequential import Residual
from mnistnn.nn.winograd import WinogradConvolution

# 1/(1+EXP(-x)) would overflow to #NUM! below -709.
SIGMOID = "(1+TANH(({})/2))/2"
_ACTIVATIONS: dict[type, tuple[str, str]] = {
    nn.ReLU: ("MAX(0,{})", "ReLU, which turns negatives into 0"),
    nn.Sigmoid: (SIGMOID, "the sigmoid, which squeezes it between 0 and 1"),
    nn.Tanh: ("TANH({})", "tanh, which squeezes it between -1 and 1"),
}
_POOLS: dict[type, tuple[str, str]] = {MaxPool: ("MAX", "largest"), AvgPool: ("AVERAGE", "mean")}
_KNOWN = {nn.Scale, nn.Flatten, nn.Dense, nn.Bias, nn.Dropout, nn.SeparateMaps, Convolution, BatchNorm, Residual}
_KNOWN |= {WinogradConvolution, *_POOLS, *_ACTIVATIONS}
_SCREEN = 62  # small cells that fit across


@dataclass
class LayerSheet:
    """The layers that share a name, and so a sheet: a convolution with its bias and its ReLU, say."""

    name: str
    layers: list[nn.Layer]
    values: Array  # (maps, height, width), or vectors as columns: (votes, features, 1)
    is_vector: bool
    sources: list[Block]  # the blocks of the sheet before
    shortcut: list[Block]  # of a residual layer: the blocks that it adds to those

    @cached_property
    def main(self) -> nn.Layer:
        return next(layer for layer in self.layers if not isinstance(layer, nn.Flatten))

    @cached_property
    def bias(self) -> Array | None:
        return next((layer.bias for layer in self.layers if isinstance(layer, nn.Bias)), None)

    @cached_property
    def blocks(self) -> list[Block]:
        count, height, width = self.values.shape
        first = Block(self.name, 4, 1, height, width)
        return tiles(first, count, 1000, gap=0) if self.is_vector else tiles(first, count, _across(width))

    @property
    def reads_maps(self) -> bool:
        return not isinstance(self.layers[0], nn.Dense)

    @cached_property
    def units(self) -> list[list[Block]]:
        """The weights of each filter or unit: a block for each map that it reads, or one for a vector."""
        corner = Block(f"{self.name} weights", 4, 3)
        match self.main:
            case nn.Scale(offset=offset) if offset.any():
                return [[corner.part(0, 0, *offset.shape)]]
            case Convolution(weight):
                _, channels, height, width = weight.shape
                pattern = tiles(corner.part(0, 0, height, width), channels, _across(width))
            case nn.Dense(weight) if self.reads_maps:  # set out like the maps, for one SUMPRODUCT over all
                pattern = [block._replace(sheet=corner.sheet, left=block.left + 2) for block in self.sources]
            case nn.Dense(weight):
                columns = tiles(corner.part(0, 0, weight.shape[1]), len(weight), 1000, gap=0)
                return [[column] for column in columns]
            case _:
                return []
        whole = around(pattern)
        return [
            [unit.part(b.top - whole.top, b.left - whole.left, b.height, b.width) for b in pattern]
            for unit in tiles(whole, len(weight), _across(whole.width))
        ]

    @property
    def biases(self) -> Block:
        return Block(f"{self.name} weights", 4, 1, len(self.units))

    @property
    def statistics(self) -> Block:
        """Of batch normalisation: a row of weight, bias, mean and variance for each map or unit."""
        return Block(f"{self.name} weights", 4, 1, self.values.shape[self.is_vector], 4)

    @property
    def cost(self) -> int:
        """Its formulas. A convolution's count as one for every four maps that they read."""
        return self.values.size * (-(-len(self.sources) // 4) if isinstance(self.main, Convolution) else 1)

    @property
    def description(self) -> str:
        return "".join([self._what_it_sums, *(f"; then {words}" for _, words in self._activations), "."])

    @property
    def _what_it_sums(self) -> str:
        count, height, width = self.values.shape
        maps = f"{count} maps of {height}×{width}"
        bias = "" if self.bias is None else ", plus a bias"
        match self.main:
            case nn.Scale():
                text = "Each pixel times the input scale" + (", plus an offset" if self.units else "")
            case Convolution():
                text = f"{maps}. Each cell is a patch of the sheet before times a filter, summed{bias}"
            case Pool((rows, columns)):
                _, word = _POOLS[type(self.main)]
                text = f"{maps}. Each cell is the {word} of one {rows}×{columns} window of the sheet before"
            case BatchNorm():
                text = "The sheet before, less its mean in training, over its deviation, times a weight, plus a bias"
            case Residual():
                text = f"The sheet before plus {self.shortcut[0].sheet}, the input of the residual block"
            case nn.SeparateMaps():
                text = "Each map, read row by row, becomes a column that casts a vote of its own"
            case nn.Dense():
                text = f"{height} units. Each is the sheet before times the unit's weights, summed{bias}"
            case _:
                text = "The sheet before"
        return text

    def formulas(self, index: int) -> Iterator[str]:
        """Row by row, for one map or one vote."""
        for formula in self._sums(index):
            for template, _ in self._activations:
                formula = template.format(formula)
            yield formula

    @cached_property
    def _activations(self) -> list[tuple[str, str]]:
        return [_ACTIVATIONS[type(layer)] for layer in self.layers if type(layer) in _ACTIVATIONS]

    def _sums(self, index: int) -> Iterator[str]:
        """The formulas before any activation."""
        match self.main:
            case nn.Scale():
                return self._scaled()
            case Convolution():
                return self._filtered(index)
            case Pool():
                return self._pooled(index, *self.main.window)
            case BatchNorm():
                return self._normalised(index)
            case Residual():
                return map("{}+{}".format, self.shortcut[index].cells(), self.sources[index].cells(), strict=True)
            case nn.Dense():
                return self._weighted(index)
        # Separate maps, or an activation or dropout that opens a residual block.
        return map(str, self.sources[index].cells())

    def _scaled(self) -> Iterator[str]:
        pixels = self.sources[0].cells()
        if not self.units:
            return map("{}*InputScale".format, pixels)
        return map("{}*InputScale+{}".format, pixels, self.units[0][0].cells(), strict=True)

    def _filtered(self, index: int) -> Iterator[str]:
        kernels = cache(lambda part: [kernel.part(*part).fixed for kernel in self.units[index]])
        bias = self._plus_bias(index)
        for patches, part in self._patches:
            pairs = zip(patches, kernels(part), strict=False)
            yield ("+".join(f"SUMPRODUCT({patch},{w})" for patch, w in pairs) or "0") + bias

    def _pooled(self, index: int, height: int, width: int) -> Iterator[str]:
        function, _ = _POOLS[type(self.main)]
        for row, column in np.ndindex(*self.values.shape[1:]):
            yield f"{function}({self.sources[index].part(row * height, column * width, height, width)})"

    def _normalised(self, index: int) -> Iterator[str]:
        for place, x in enumerate(self.sources[index].cells()):
            row = self.statistics.part(place if self.is_vector else index, 0, 1, 4)
            weight, bias, mean, variance = (cell.fixed for cell in row.cells())
            yield f"({x}-{mean})/SQRT({variance}+{EPSILON:.0E})*{weight}+{bias}"

    def _weighted(self, index: int) -> Iterator[str]:
        # SUMPRODUCT counts the captions and gaps between maps as 0.
        inputs = around(self.sources) if self.reads_maps else self.sources[index]
        for unit, weights in enumerate(self.units):
            yield f"SUMPRODUCT({inputs.fixed},{around(weights)}){self._plus_bias(unit)}"

    @cached_property
    def _patches(self) -> list[tuple[list[str], tuple[int, int, int, int]]]:
        """At each place: the patch in every map before, and the part of the filter that meets it.

        Padding is zeros, so where a filter hangs over the edge, only the rest of it counts.
        """
        layer = self.main
        source = self.sources[0]
        kernel = self.units[0][0]
        assert isinstance(layer, Convolution)
        found = []
        for row, column in np.ndindex(*self.values.shape[1:]):
            top, down, height = _overlap(row * layer.stride - layer.padding[0], kernel.height, source.height)
            left, right, width = _overlap(column * layer.stride - layer.padding[1], kernel.width, source.width)
            maps = self.sources if min(height, width) > 0 else []
            patches = [str(block.part(top, left, height, width)) for block in maps]
            found.append((patches, (down, right, height, width)))
        return found

    def _plus_bias(self, unit: int) -> str:
        return "" if self.bias is None else f"+{self.biases.part(unit, 0).fixed}"


def layer_sheets(model: Model, image: Array, pixels: Block) -> list[LayerSheet]:
    for layer in model.network.walk():
        if type(layer) not in _KNOWN:
            kind = type(layer).__name__
            advice = "" if model.own.layers else " Export it as .onnx."
            raise MnistnnError(f"A workbook has no formulas for the {kind} layer in {layer.name}.{advice}")
    trace = model.activations(image)
    sheets = dict[str, LayerSheet]()
    sources = [pixels]
    for name, group in groupby(model.network.walk(), key=lambda layer: layer.name):
        layers = list(group)
        values = trace[name]
        if is_vector := values.ndim < 3:
            values = np.atleast_2d(values)[..., None]
        # A residual layer adds the input of its branch's first layer.
        shortcut = sheets[next(layers[0].walk()).name].sources if isinstance(layers[0], Residual) else []
        sheets[name] = LayerSheet(name, layers, values, is_vector, sources, shortcut)
        sources = sheets[name].blocks
    return list(sheets.values())


def _across(width: int) -> int:
    return _SCREEN // (width + 1)


def _overlap(start: int, size: int, length: int) -> tuple[int, int, int]:
    """Of `size` places from `start`: the first within 0..length, how many precede it, how many are within."""
    first = max(start, 0)
    return first, first - start, min(start + size, length) - first
