"""The two networks that read a page. Both are only convolutions, so they take a picture of any size.

The detector slides over the page and says, for each cell of 8×8 pixels, whether a line of writing
runs through it. The recogniser slides along one line and says, every 4 pixels, which symbol is there.
"""

import math
from enum import IntEnum
from functools import cache
from pathlib import Path

import numpy as np

from mnistnn.nn.batchnorm import BatchNorm
from mnistnn.nn.convolution import Convolution
from mnistnn.nn.layers import Array, Bias, Layer, ReLU, Rng
from mnistnn.nn.pooling import MaxPool
from mnistnn.nn.sequential import Residual, Sequential
lazy from mnistnn.model.model import PACKAGED, Model, load_model

FOLDER = Path(__file__).parent
LETTER = "a"  # stands for every letter
SYMBOLS = "_0123456789.,-+/:()%$=" + LETTER  # the first is the blank: no symbol here
DIGITS = slice(1, 11)  # of SYMBOLS
# Pixels from one answer to the next, for the detector and for the recogniser.
CELL = 8
FRAME = 4
# Pixels, as the recogniser gets a line.
STRIP_HEIGHT = 32
DIGIT_HEIGHT = 20


class Found(IntEnum):
    NOTHING = 0
    DARK = 1  # writing in dark ink
    LIGHT = 2
    ILLEGIBLE = 3  # too small or too crowded, at this size


def build_detector(rng: Rng = None) -> Sequential:
    """Its outputs are a score for each of `Found`, then the way down to the line's middle, its log height and angle."""
    return Sequential(
        [
            *_block("conv1", 1, 16, (5, 5), rng, stride=2),
            *_block("conv2", 16, 32, (3, 3), rng, stride=2),
            *_block("conv3", 32, 32, (3, 3), rng),
            MaxPool((2, 2)),
            *_block("conv4", 32, 64, (3, 3), rng),
            *_block("conv5", 64, 64, (3, 3), rng),
            *_block("conv6", 64, 64, (3, 3), rng),
            *_head(64, len(Found) + 3, rng),
        ]
    )


def build_recogniser(rng: Rng = None) -> Sequential:
    """Its outputs are a score for each of `SYMBOLS`, then the way to the symbol's left, top, right and bottom."""
    return Sequential(
        [
            *_block("conv1", 1, 32, (5, 5), rng, stride=2),
            *_block("conv2", 32, 64, (3, 3), rng, stride=2),
            *_block("conv3", 64, 64, (3, 3), rng),
            MaxPool((2, 1)),
            *_block("conv4", 64, 128, (3, 3), rng),
            *_block("conv5", 128, 128, (3, 3), rng),
            *_block("conv6", 128, 192, (4, 1), rng),  # the four rows become one
            *(Residual(Sequential(_block(f"conv{n}", 192, 192, (1, 5), rng))) for n in (7, 8, 9)),
            *_head(192, len(SYMBOLS) + 4, rng),
        ]
    )


@cache
def packaged(name: str) -> Sequential:
    """The trained "detector" or "recogniser"."""
    return load_network({"detector": build_detector, "recogniser": build_recogniser}[name](), FOLDER / f"{name}.npz")


@cache
def packaged_model() -> Model:
    """The CNN that reads images of 28×28."""
    return load_model(PACKAGED)


def load_network(network: Sequential, path: Path) -> Sequential:
    with np.load(path) as stored:
        for key, array in network.arrays.items():
            array[...] = stored[key]
    return network


def _block(name: str, channels: int, filters: int, kernel: tuple[int, int], rng: Rng, stride: int = 1) -> list[Layer]:
    """Given `rng`, for training. Once trained, batch normalisation is folded into the filters and a bias."""
    rows, columns = (side // 2 * (side % 2) for side in kernel)
    convolution = Convolution(_filters(filters, channels, kernel, rng), (rows, columns) * 2, stride, name=name)
    zeros = np.zeros(filters, np.float32)
    ones = np.ones(filters, np.float32)
    if rng is None:
        return [convolution, Bias(zeros, name=name), ReLU()]
    return [convolution, BatchNorm(ones, zeros, zeros.copy(), ones.copy(), name=f"{name}.norm"), ReLU()]


def _head(channels: int, outputs: int, rng: Rng) -> list[Layer]:
    weight = _filters(outputs, channels, (1, 1), rng) / 4
    return [Convolution(weight, name="output"), Bias(np.zeros(outputs, np.float32), name="output")]


def _filters(filters: int, channels: int, kernel: tuple[int, int], rng: Rng) -> Array:
    if rng is None:
        return np.zeros((filters, channels, *kernel), np.float32)
    bound = 1 / math.sqrt(channels * math.prod(kernel))
    return rng.uniform(-bound, bound, (filters, channels, *kernel)).astype(np.float32)
