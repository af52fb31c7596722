"""The class that readers of Rashid's and Kinjo's books know, on the same code as `mnistnn train`."""

import math

import numpy as np
from numpy.typing import ArrayLike

from mnistnn.core.errors import MnistnnError
from mnistnn.core.threads import thread_pool
from mnistnn.nn import book
from mnistnn.nn.layers import Array, Layer

_QUEUE = 2048


class NeuralNetwork:
    """Three layers of sigmoids, trained by the book's rule with one update for each sample.

    Samples given to `train` wait in a queue, to be learnt in fast blocks. Whatever looks at the
    weights empties the queue first, so a loop of single samples gives the book's result.
    """

    def __init__(self, inputs: int, hidden: int, outputs: int, rate: float, seed: int | None = 0) -> None:
        if min(inputs, hidden, outputs) < 1:
            raise MnistnnError("Every layer needs at least one node.")
        rng = np.random.default_rng(seed)
        self._W = np.asfortranarray(rng.normal(0, inputs**-0.5, (hidden, inputs + 1)))
        self._V = rng.normal(0, hidden**-0.5, (outputs, hidden + 1))
        self._inputs, self._targets = np.ones((_QUEUE, inputs + 1)), np.empty((_QUEUE, outputs))
        self._waiting = 0
        self.rate = rate

    @property
    def W(self) -> Array:
        """(hidden, inputs + 1): the weights into the hidden layer, with the biases last."""
        self._learn()
        return self._W

    @property
    def V(self) -> Array:
        """(outputs, hidden + 1): the weights into the output layer, with the biases last."""
        self._learn()
        return self._V

    @property
    def rate(self) -> float:
        return self._rate

    @rate.setter
    def rate(self, rate: float) -> None:
        if not 0 < rate < math.inf:
            raise MnistnnError(f"The rate must be a positive number, not {rate}. The book uses 0.1.")
        self._learn()
        self._rate = rate

    def train(self, inputs: ArrayLike, targets: ArrayLike) -> None:
        """Learns from one sample, or from rows of samples in their order."""
        x, t = _rows(inputs, self._W.shape[1] - 1, "inputs"), _rows(targets, len(self._V), "targets")
        if len(x) != len(t):
            raise MnistnnError(f"There are {len(x)} rows of inputs but {len(t)} of targets. Give one of each.")
        while len(x):
            count = min(len(x), _QUEUE - self._waiting)
            places = slice(self._waiting, self._waiting + count)
            self._inputs[places, :-1], self._targets[places] = x[:count], t[:count]
            x, t, self._waiting = x[count:], t[count:], self._waiting + count
            if self._waiting == _QUEUE:
                self._learn()

    def evaluate(self, inputs: ArrayLike) -> Array:
        """The outputs: (outputs,) for one sample, and (samples, outputs) for rows of samples."""
        x = _rows(inputs, self._W.shape[1] - 1, "inputs")
        y = book.predict(self.W, self.V, x)
        return y[0] if np.ndim(inputs) == 1 else y

    def _learn(self) -> None:
        if count := self._waiting:
            self._waiting = 0
            x, t = self._inputs[:count], self._targets[:count]
            with thread_pool(1 if count <= book.BLOCK else None) as helper:
                book.learn(self._W, self._V, x, t, self._rate, book.find_overlaps(x, helper), helper)


def read_matrices(network: Layer) -> tuple[Array, Array]:
    """The book's W and V, which hold the biases as their last columns."""
    arrays = network.arrays
    W, V = (np.column_stack([arrays[f"{name}.weight"], arrays[f"{name}.bias"]]) for name in ("dense1", "dense2"))
    return np.asfortranarray(W), V  # the faster order for both of W's products


def write_matrices(network: Layer, W: Array, V: Array) -> None:
    arrays = network.arrays
    for name, matrix in (("dense1", W), ("dense2", V)):
        arrays[f"{name}.weight"][...] = matrix[:, :-1]
        arrays[f"{name}.bias"][...] = matrix[:, -1]


def _rows(values: ArrayLike, width: int, what: str) -> Array:
    array = np.asarray(values)
    if array.ndim not in (1, 2) or array.shape[-1] != width:
        raise MnistnnError(f"The {what} have the shape {array.shape}. Give {width} numbers, or rows of {width}.")
    if array.dtype.kind not in "buif" or not np.isfinite(array).all():
        raise MnistnnError(f"The {what} hold something other than finite numbers. Convert or remove it.")
    return array.reshape(-1, width)
