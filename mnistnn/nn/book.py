"""The textbook's learning rule, exactly, but a block of images at a time.

For each image x, with a constant 1 appended to x and to h, the book does this:

    h = σ(W x)      y = σ(V h)      e = t - y      r = Vᵀe, without its last entry
    V += g hᵀ       where g = rate · e·y·(1-y)
    W += d xᵀ       where d = rate · r·h·(1-h)

Nearly all the time goes into rewriting W for every image. But W only ever changes by terms d xᵀ,
so we can leave it alone for a while and still know what it would say:

    (W + d₁x₁ᵀ + d₂x₂ᵀ) x₃  =  W x₃ + (x₃·x₁) d₁ + (x₃·x₂) d₂

The same goes for V. So with a block's images as the rows of X, the whole rule becomes a few matrix
equations, which `solve_block` solves. This is no mini-batch: every image meets the weights as the
image before left them.
"""

from functools import cache

import numpy as np
from numpy.typing import DTypeLike

from mnistnn.nn.layers import Array, sigmoid

BLOCK = 48  # a larger block needs more rounds to settle; a smaller one, more NumPy calls for each image
_SETTLED = 4000  # the movement that counts as none, in units of the float type's precision
LOW = 0.01  # the targets for a wrong class and for the right one, since a sigmoid never gives 0 or 1
HIGH = 0.99


def targets(labels: Array, classes: int, dtype: DTypeLike = float) -> Array:
    """A row for each label."""
    return np.where(labels[:, None] == np.arange(classes), HIGH, LOW).astype(dtype)


def predict(W: Array, V: Array, inputs: Array) -> Array:
    """The outputs y for rows of inputs. The last columns of W and V meet the constant 1."""
    h = sigmoid(inputs @ W[:, :-1].T + W[:, -1])
    return sigmoid(h @ V[:, :-1].T + V[:, -1])


def backquery(W: Array, V: Array, targets: Array) -> Array:
    """Runs the network backwards, from rows of outputs to the rows of inputs that it takes them to mean.

    It undoes each sigmoid, and uses each layer's weights in the other direction.
    """
    signal = targets
    for weights in (V, W):
        signal = np.log(signal / (1 - signal)) @ weights[:, :-1]
        signal -= signal.min(axis=1, keepdims=True)
        signal = LOW + (HIGH - LOW) * signal / signal.max(axis=1, keepdims=True).clip(1e-30)
    return signal


def learn(W: Array, V: Array, inputs: Array, targets: Array, rate: float, block: int = BLOCK) -> None:
    """Updates W and V in place, as if once for each row of `inputs`. Each row ends in the constant."""
    for start in range(0, len(inputs), block):
        X = inputs[start : start + block]
        T = targets[start : start + block]
        D, _, V_change = solve_block(X @ W.T, X @ X.T, V, T, rate)
        W += (X.T @ D).T
        V += V_change


def solve_block(XW: Array, XX: Array, V: Array, T: Array, rate: float) -> tuple[Array, Array, Array]:
    """Given X Wᵀ, X Xᵀ and the targets T, returns the rows D and E of each image's d and e, and V's change.

    D and G stand on both sides of the equations, but a row depends only on the rows above it. So we
    guess zeros and repeat: after k rounds the first k rows are exact, and all settle in about five.
    """
    images, classes = T.shape
    # V with its changes so far is V + GᵀH. That is one product, [I; G]ᵀ [V; H], of two stacks of rows.
    IG = np.eye(classes + images, classes, dtype=V.dtype)
    VH = np.empty((classes + images, V.shape[1]), V.dtype)
    VH[:classes] = V
    G = IG[classes:]
    H = VH[classes:]
    met = _rows_met(images, classes, V.dtype)
    XX = met[:, classes:] * XX
    XW = np.hstack([XW, np.full((images, 1), np.inf, V.dtype)])  # the constant in h is a unit that is always on

    sums = XW
    old_D = old_E = np.zeros((), V.dtype)
    tolerance = (_SETTLED * np.finfo(V.dtype).eps) ** 2
    for _ in range(images):
        H[:] = sigmoid(sums)
        Y = sigmoid(met * (H @ VH.T) @ IG)
        E = T - Y
        G[:] = rate * E * Y * (1 - Y)
        D = rate * met * (E @ IG.T) @ VH  # so far, rate · r
        D *= H * (1 - H)

        if _squared_distance(old_E, E) < tolerance and _squared_distance(old_D, D) < tolerance:
            break
        old_D = D
        old_E = E
        sums = XX @ D
        sums += XW
    return D[:, :-1], E, G.T @ H


@cache
def _rows_met(images: int, classes: int, dtype: np.dtype) -> Array:
    """A row for each image, with ones for the stacks' rows that it meets: V's, and those of the images before it."""
    return np.tri(images, classes + images, k=classes - 1, dtype=dtype)


def _squared_distance(old: Array, new: Array) -> float:
    moved = (new - old).ravel()
    return float(moved @ moved)
