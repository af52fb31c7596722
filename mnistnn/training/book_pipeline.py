"""The book's rule on two cores.

While this process solves one block, a worker adds the block before it to W and computes X Wᵀ for the
block after it. So the X Wᵀ that we get lacks one block's changes. The dot products between the two
blocks supply them, as those within a block do in `nn.book`.
"""

from dataclasses import dataclass

import numpy as np

from mnistnn.nn.book import BLOCK, solve_block
from mnistnn.nn.layers import Array
from mnistnn.parallel.processes import Worker


@dataclass
class FirstLayer:
    """W, and all the work that is as long as an image. Its arrays may lie in shared memory."""

    scale: float
    W: Array  # (hidden, pixels + 1), in Fortran order
    offset: Array  # (pixels + 1,)
    images: Array  # (images, pixels): those that are being learnt
    X: Array  # (3, BLOCK, pixels + 1): the inputs of the block before, this one and the next, in rotation
    job: Array  # the block that is being solved, the number of images, and whether `overlaps` is wanted
    D: Array  # (BLOCK, hidden), of the block before
    XW: Array  # (BLOCK, hidden), of the next block
    overlaps: Array  # (2, BLOCK, BLOCK): the next block's dot products with this one, and with itself

    @classmethod
    def of(cls, W: Array, scale: float, offset: Array, images: Array) -> FirstLayer:
        """`images` is room for the most that it will get at a time."""
        X = np.ones((3, BLOCK, W.shape[1]), W.dtype)
        D, XW = np.zeros((2, BLOCK, len(W)), W.dtype)
        offset = np.append(offset, 0).astype(W.dtype)
        overlaps = np.zeros((2, BLOCK, BLOCK), W.dtype)
        return cls(scale, W, offset, images, X, np.zeros(3, int), D, XW, overlaps)

    @property
    def arrays(self) -> list[Array]:
        return list(vars(self).values())[1:]

    def catch_up(self) -> None:
        block, count, wants_overlaps = self.job.tolist()
        if block > 0:
            X = self.X[(block - 1) % 3, : count - (block - 1) * BLOCK]
            self.W += (X.T @ self.D[: len(X)]).T
        if len(images := self.images[:count][(block + 1) * BLOCK :][:BLOCK]):
            X = self.X[(block + 1) % 3]
            np.multiply(images, self.scale, out=X[: len(images), :-1], dtype=X.dtype)
            X[: len(images)] += self.offset
            np.matmul(X, self.W.T, out=self.XW)
            if wants_overlaps:
                self.overlaps[:] = X @ self.X[block % 3].T, X @ X.copy().T


def learn(
    first: FirstLayer, V: Array, images: Array, targets: Array, rate: float, known: list[Array], worker: Worker | None
) -> Array:
    """Updates W and V as `nn.book.learn` does. Returns each image's error e before its update.

    The blocks' overlaps don't depend on the weights. They are added to `known`, or taken from it if it has them.
    """
    count = len(images)
    wants_overlaps = not known
    errors = np.empty_like(targets)
    first.images[:count] = images
    first.D[:] = 0
    for block in range(-1, -(-count // BLOCK) + 1):
        first.job[:] = block, count, wants_overlaps
        XW = first.XW.copy()
        now = slice(max(block, 0) * BLOCK, (block + 1) * BLOCK)
        if wants_overlaps and len(targets[now]):
            known.append(first.overlaps.copy())
        if helped := worker if worker and worker.is_idle() else None:
            helped.start()

        if size := len(T := targets[now]):
            with_before, with_itself = known[block][:, :size]
            D, errors[now], V_change = solve_block(XW[:size] + with_before @ first.D, with_itself[:, :size], V, T, rate)
            V += V_change

        if helped:
            helped.wait_for_weights()
        else:
            first.catch_up()
        if size:
            first.D[:size] = D
    return errors
