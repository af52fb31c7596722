"""The textbook's learning rule, exactly, but a block of images at a time.

For each image x, with a constant 1 appended to x and to h, the book does this:

    h = σ(W x)      y = σ(V h)      e = t - y      b = Vᵀe, without its last entry
    V += g hᵀ       where g = rate · e·y·(1-y)
    W += d xᵀ       where d = rate · b·h·(1-h)

Nearly all the time goes into rewriting W for every image. But W only ever changes by terms d xᵀ,
so we can leave it alone for a while and still know what it would say:

    (W + d₁x₁ᵀ + d₂x₂ᵀ) x₃  =  W x₃ + (x₃·x₁) d₁ + (x₃·x₂) d₂

The same goes for V. So with a block's images as the rows of X, the whole rule becomes six matrix
equations, which `solve_block` solves. This is no mini-batch: every image meets the weights as the
image before left them.
"""

from collections.abc import Callable
from concurrent.futures import Future
from typing import Any, Protocol

import numpy as np

from mnistnn.nn.layers import Array, sigmoid

BLOCK = 48  # a larger block needs more rounds to settle; a smaller one, more NumPy calls for each image
_SETTLED = 4000  # the movement that counts as none, in units of the float type's precision


class Helper(Protocol):
    """A second thread."""

    def submit(self, task: Callable[..., Any], /, *args: Any) -> Future[Any]: ...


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
        signal = 0.01 + 0.98 * signal / signal.max(axis=1, keepdims=True).clip(1e-30)  # what a sigmoid can give
    return signal


def solve_block(XW: Array, XX: Array, V: Array, T: Array, rate: float) -> tuple[Array, Array, Array]:
    """Given X Wᵀ, X Xᵀ and the targets T, returns the rows D and E of each image's d and e, and V's change.

    D and G stand on both sides of the equations, but a row depends only on the rows above it. So we
    guess zeros and repeat: after k rounds the first k rows are exact, and all settle in about five.
    """
    before = np.tri(len(T), k=-1, dtype=V.dtype)  # keeps, for each image, only the images before it
    XX = before * XX
    H = np.ones((len(T), V.shape[1]), V.dtype)  # the last column stays the constant
    D, G, E = np.zeros_like(XW), np.zeros_like(T), np.zeros_like(T)
    for _ in range(len(T)):
        old_D, old_E = D, E

        H[:, :-1] = h = sigmoid(XW + XX @ D)
        Y = sigmoid(H @ V.T + before * (H @ H.T) @ G)
        E = T - Y
        G = rate * E * Y * (1 - Y)
        B = E @ V[:, :-1] + before * (E @ G.T) @ h
        D = rate * B * h * (1 - h)

        if _settled(old_E, E) and _settled(old_D, D):
            break
    return D, E, G.T @ H


def _settled(old: Array, new: Array) -> bool:
    moved = (new - old).ravel()
    return bool(moved @ moved < (_SETTLED * np.finfo(new.dtype).eps) ** 2)


def find_overlaps(inputs: Array, helper: Helper, block: int = BLOCK) -> list[tuple[Array, Array]]:
    """Each block's dot products with the block before it, and with itself.

    They don't depend on the weights, so one call serves every epoch.
    """
    blocks = [inputs[start : start + block] for start in range(0, len(inputs), block)]
    pairs = zip([inputs[:0], *blocks], blocks, strict=False)
    with_before = helper.submit(lambda: [X @ before.T for before, X in pairs])
    with_itself = [X @ X.T for X in blocks]
    return list(zip(with_before.result(), with_itself, strict=True))


def learn(
    W: Array,  # (hidden, inputs + 1); fastest in Fortran order
    V: Array,  # (outputs, hidden + 1)
    inputs: Array,  # (images, inputs + 1), each row ending in the constant
    targets: Array,  # (images, outputs)
    rate: float,
    overlaps: list[tuple[Array, Array]],
    helper: Helper,
) -> Array:
    """Updates W and V in place, as if once for each image. Returns each image's error e before its update.

    While we solve one block, the helper thread adds the block before it to W and computes X Wᵀ for
    the block after it. So the X Wᵀ that we get lacks one block's changes: the overlaps supply them.
    """

    def catch_up(X_before: Array, D_before: Array, X_after: Array) -> Array:
        np.add(W, X_before.T.dot(D_before).T, out=W)  # W += Dᵀ X
        XW: Array = X_after @ W.T
        return XW

    block = len(overlaps[0][1])
    errors = np.empty_like(targets)
    XW = inputs[:block] @ W.T
    X, D = inputs[:0], XW[:0]  # of the block before
    for start, (with_before, with_itself) in zip(range(0, len(inputs), block), overlaps, strict=True):
        now, after = slice(start, start + block), slice(start + block, start + 2 * block)
        caught_up = helper.submit(catch_up, X, D, inputs[after])
        D, errors[now], V_change = solve_block(XW + with_before @ D, with_itself, V, targets[now], rate)
        V += V_change
        X, XW = inputs[now], caught_up.result()
    catch_up(X, D, inputs[:0])
    return errors
