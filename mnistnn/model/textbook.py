"""The class that readers of Rashid's and Kinjo's books know, on the same code as `mnistnn train`."""

import math
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any, NoReturn

import numpy as np
from msgspec.structs import replace
from numpy.typing import ArrayLike

from mnistnn.core.errors import MnistnnError
from mnistnn.images.shapes import square_side
from mnistnn.images.stats import ImageStats
from mnistnn.model.metadata import Metadata
from mnistnn.model.model import Model, load_model
from mnistnn.model.recipe import load_recipe
from mnistnn.nn import book
from mnistnn.nn.layers import Array, Layer
from mnistnn.parallel.threads import one_blas_thread

_QUEUE = 2048
# What the books call things, and what they are called here.
_BOOK_NAMES = {
    "wih": "W",
    "w_ih": "W",
    "w_h": "W",
    "w_o": "V",
    "who": "V",
    "w_ho": "V",
    "lr": "rate",
    "learning_rate": "rate",
    "query": "evaluate",
    "inodes": "W.shape[1] - 1",
    "hnodes": "W.shape[0]",
    "onodes": "V.shape[0]",
}


class _Loader:
    """Lets `NeuralNetwork.load(path)` make a network, and `network.load(path)` change the one that it is called on."""

    def __get__(self, network: NeuralNetwork | None, kind: type[NeuralNetwork]) -> Callable[..., NeuralNetwork]:
        return partial(NeuralNetwork._load, network or kind.__new__(kind))


class NeuralNetwork:
    """Three layers of sigmoids, trained by the book's rule with one update for each sample.

    Samples given to `train` wait in a queue, to be learnt in fast blocks. Whatever looks at the
    weights empties the queue first, so a loop of single samples gives the book's result.
    """

    load = _Loader()

    def __init__(self, inputs: int, hidden: int, outputs: int, rate: float, seed: int | None = 0) -> None:
        if min(inputs, hidden, outputs) < 1:
            raise MnistnnError("Every layer needs at least one node.")
        rng = np.random.default_rng(seed)
        self._W = np.asfortranarray(rng.normal(0, inputs**-0.5, (hidden, inputs + 1)))
        self._V = rng.normal(0, hidden**-0.5, (outputs, hidden + 1))
        self._inputs = np.ones((_QUEUE, inputs + 1))
        self._targets = np.empty((_QUEUE, outputs))
        self._waiting = 0
        self._loaded: Model | None = None
        self.rate = rate

    def __getattr__(self, name: str) -> NoReturn:
        advice = f"Here it is called `{_BOOK_NAMES[name]}`." if name in _BOOK_NAMES else "It has W, V and rate."
        raise AttributeError(f"NeuralNetwork has no attribute `{name}`. {advice}")

    def __setattr__(self, name: str, value: Any) -> None:
        """Setting `wih` or `lr` would change nothing, and nobody would notice. A subclass may add its own names."""
        known = name.startswith("_") or hasattr(type(self), name)
        if not known and (name in _BOOK_NAMES or type(self) is NeuralNetwork):
            self.__getattr__(name)
        super().__setattr__(name, value)

    @property
    def W(self) -> Array:
        """(hidden, inputs + 1): the weights into the hidden layer, with the biases last."""
        self._learn()
        return self._W

    @W.setter
    def W(self, weights: ArrayLike) -> None:
        _assign(self.W, weights, "W")

    @property
    def V(self) -> Array:
        """(outputs, hidden + 1): the weights into the output layer, with the biases last."""
        self._learn()
        return self._V

    @V.setter
    def V(self, weights: ArrayLike) -> None:
        _assign(self.V, weights, "V")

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
        x = _rows(inputs, self._W.shape[1] - 1, "inputs")
        t = _rows(targets, len(self._V), "targets")
        if len(x) != len(t):
            raise MnistnnError(f"There are {len(x)} rows of inputs but {len(t)} of targets. Give one of each.")
        while len(x):
            count = min(len(x), _QUEUE - self._waiting)
            places = slice(self._waiting, self._waiting + count)
            self._inputs[places, :-1] = x[:count]
            self._targets[places] = t[:count]
            x = x[count:]
            t = t[count:]
            self._waiting = self._waiting + count
            if self._waiting == _QUEUE:
                self._learn()

    def evaluate(self, inputs: ArrayLike) -> Array:
        """The outputs: (outputs,) for one sample, and (samples, outputs) for rows of samples."""
        x = _rows(inputs, self._W.shape[1] - 1, "inputs")
        y = book.predict(self.W, self.V, x)
        return y[0] if np.ndim(inputs) == 1 else y

    def backquery(self, targets: ArrayLike) -> Array:
        """The inputs, from 0.01 to 0.99, that the network takes these outputs to mean."""
        t = _rows(targets, len(self._V), "targets")
        if not ((t > 0) & (t < 1)).all():
            raise MnistnnError("A sigmoid never gives 0 or 1. Use targets between them, such as 0.01 and 0.99.")
        inputs = book.backquery(self.W, self.V, t)
        return inputs[0] if np.ndim(targets) == 1 else inputs

    def save(self, path: str | Path) -> None:
        """Writes a weights file for every command. Its inputs are pixel / 255 * 0.99 + 0.01, unless it was loaded."""
        hidden, inputs = self.W[:, :-1].shape
        outputs = len(self._V)
        if outputs < 2:
            raise MnistnnError("A weights file needs an output for each class, so at least two.")
        if self._loaded:
            model = Model(replace(self._loaded.metadata, seed=None))
            model.network.arrays["input.offset"][...] = self._loaded.network.arrays["input.offset"]
        else:
            side = square_side(inputs)
            stats = ImageStats((side, side) if side else (1, inputs))
            recipe = load_recipe("book", hidden=hidden, lr=self.rate)
            classes = tuple(map(str, range(outputs)))
            model = Model(Metadata(recipe=recipe, classes=classes, source="mnist", image_stats=stats))
        write_matrices(model.network, self._W, self._V)
        if not all(np.isfinite(array).all() for array in model.network.arrays.values()):
            raise MnistnnError("The weights have grown without bound, so they were not saved. Use a smaller rate.")
        model.save(path)

    def _load(self, path: str | Path) -> NeuralNetwork:
        model = load_model(path)
        if not model.metadata.recipe.has_book_layers:
            raise MnistnnError(f"{path} is not the book's network, but {model.outline()}. Use mnistnn.load_model.")
        W, V = read_matrices(model.network)
        NeuralNetwork.__init__(self, W.shape[1] - 1, len(W), len(V), vars(self).get("_rate", model.metadata.recipe.lr))
        self.W = W
        self.V = V
        self._loaded = model
        return self

    def _learn(self) -> None:
        if count := self._waiting:
            self._waiting = 0
            with one_blas_thread:
                book.learn(self._W, self._V, self._inputs[:count], self._targets[:count], self._rate)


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


def _assign(matrix: Array, weights: ArrayLike, name: str) -> None:
    """Weights that come without a column of biases get biases of 0."""
    array = np.asarray(weights)
    rows, columns = matrix.shape
    if array.shape not in ((rows, columns), (rows, columns - 1)):
        remedy = "Transpose it" if array.T.shape[:1] == (rows,) else "Make the NeuralNetwork in its sizes"
        raise MnistnnError(
            f"{name} must be {rows}x{columns - 1}, or one wider with biases, not {array.shape}. {remedy}."
        )
    matrix[...] = np.pad(_rows(array, array.shape[1], "weights"), ((0, 0), (0, columns - array.shape[1])))


def _rows(values: ArrayLike, width: int, what: str) -> Array:
    array = np.asarray(values)
    if array.ndim not in (1, 2) or array.shape[-1] != width:
        raise MnistnnError(f"The {what} have the shape {array.shape}. Give {width} numbers, or rows of {width}.")
    if array.dtype.kind not in "buif" or not np.isfinite(array).all():
        raise MnistnnError(f"The {what} hold something other than finite numbers. Convert or remove it.")
    return array.reshape(-1, width)
