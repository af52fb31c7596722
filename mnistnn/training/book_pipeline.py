"""The book's rule on two cores.

Solving a block (see `nn.book`) needs X Wᵀ, and ends by changing W. Those two products are half of the work, and a
worker does them one block behind and one block ahead:

    we          solve block n
    the worker  adds block n - 1 to W, then computes X Wᵀ for block n + 1

So the X Wᵀ that we get lacks the changes of the block before. The dot products between the two blocks' images, their
overlaps, supply those, just as the overlaps within a block do in `nn.book`.
"""

import math

import numpy as np

from mnistnn.nn.book import BLOCK, solve_block
from mnistnn.nn.layers import Array
from mnistnn.parallel.pool import Pool


class FirstLayer:
    """W, and all the work that is as long as an image. Its arrays may lie in shared memory.

    Only the last few versions of each array are needed, so block n has the place n % 2 or n % 3. Nothing that
    `advance` reads is overwritten by it, which makes it repeatable.
    """

    def __init__(self, W: Array, scale: float, offset: Array, most_images: int, pixel_type: np.dtype) -> None:
        hidden, inputs = W.shape  # the last input is the constant 1
        blocks = math.ceil(most_images / BLOCK)
        self.scale = scale
        self.offset = offset.ravel().astype(W.dtype)
        self.images = np.zeros((blocks, BLOCK, inputs - 1), pixel_type)
        self.Wt = np.array([W.T, W.T], order="C")  # Wᵀ before block n
        self.X = np.ones((3, BLOCK, inputs), W.dtype)
        self.XW = np.zeros((2, BLOCK, hidden), W.dtype)
        self.D = np.zeros((2, BLOCK, hidden), W.dtype)
        self.overlaps = np.zeros((blocks, 2, BLOCK, BLOCK), W.dtype)  # with the block before, and with itself

    @property
    def W(self) -> Array:
        """Between calls of `learn`."""
        return np.asarray(self.Wt[0].T)

    def advance(self, n: int, blocks: int, find_overlaps: bool) -> None:
        """The worker's part, while block n is solved."""
        if n > 0:
            self.add_to_W(n - 1)
        if n + 1 < blocks:
            self.prepare(n + 1, self.Wt[n % 2], find_overlaps)

    def add_to_W(self, n: int) -> None:
        after = np.matmul(self.X[n % 3].T, self.D[n % 2], out=self.Wt[(n + 1) % 2])
        after += self.Wt[n % 2]

    def prepare(self, n: int, Wt: Array, find_overlaps: bool) -> None:
        X = self.X[n % 3]
        pixels = np.multiply(self.images[n], self.scale, out=X[:, :-1], dtype=X.dtype)
        pixels += self.offset
        np.matmul(X, Wt, out=self.XW[n % 2])
        if find_overlaps:
            self.overlaps[n, 0] = X @ self.X[(n - 1) % 3].T
            self.overlaps[n, 1] = X @ X.copy().T  # NumPy has a slower way for X @ X.T


def learn(
    first: FirstLayer, V: Array, images: Array, targets: Array, rate: float, pool: Pool, overlaps: Array | None = None
) -> Array:
    """Updates W and V as `nn.book.learn` does. Returns each image's error e before its update.

    `overlaps` is a copy of what `first.overlaps` was after the same images: they don't depend on the weights.
    """
    blocks = math.ceil(len(images) / BLOCK)
    find_overlaps = overlaps is None
    if overlaps is None:
        overlaps = first.overlaps
    first.images.reshape(-1, images.shape[1])[: len(images)] = images
    first.prepare(0, first.Wt[0], find_overlaps)

    errors = np.empty_like(targets)
    D = np.zeros_like(first.D[0])  # of the block before
    for n in range(blocks):
        wait = pool.submit(first.advance, n, blocks, find_overlaps)
        rows = slice(n * BLOCK, (n + 1) * BLOCK)
        size = len(targets[rows])  # the last block may be short
        with_before, with_itself = overlaps[n, :, :size]
        XW = first.XW[n % 2, :size] + with_before @ D
        D, errors[rows], V_change = solve_block(XW, with_itself[:, :size], V, targets[rows], rate)
        V += V_change
        first.D[n % 2, :size] = D
        first.D[n % 2, size:] = 0
        wait()

    first.add_to_W(blocks - 1)
    first.Wt[0] = first.Wt[blocks % 2]
    return errors
