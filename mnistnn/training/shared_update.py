"""The optimizer on several cores: each array is updated by itself, so every process can take a share of them."""

from functools import cached_property

import numpy as np

from mnistnn.nn.descent import NetworkOptimizer, Part
from mnistnn.nn.layers import Array, Gradients
from mnistnn.nn.optimizers import Muon
from mnistnn.parallel.pool import Pool
from mnistnn.parallel.shared_memory import array_fields

_WORTH_A_MESSAGE = 100  # microseconds
_WORKERS_PACE = 1.3  # the same part takes a worker this much longer, for the message and the backup


class SharedOptimizer:
    def __init__(self, optimizer: NetworkOptimizer, workers: int, pool: Pool) -> None:
        self.parts = optimizer.parts
        ours, *others = _divide(optimizer.parts, 1 + workers)
        self.theirs = []
        for parts in others:
            if _microseconds(parts) > _WORTH_A_MESSAGE:
                self.theirs.append(RepeatableUpdate(parts))
            else:
                ours += parts
        self.ours = NetworkOptimizer(ours)
        self.pool = pool
        self.updates = 0

    @property
    def owners(self) -> list[object]:
        """The objects whose arrays must lie in shared memory."""
        return [*self.theirs, *(part.optimizer for update in self.theirs for part in update.parts)]

    def step(self, gradients: Gradients, lr_factor: float) -> None:
        self.updates += 1
        waits = []
        for update in self.theirs:
            needed = [gradients[part.name][part.rows] for part in update.parts]
            waits.append(self.pool.submit(update, needed, lr_factor, self.updates))
        self.ours.step(gradients, lr_factor)
        for wait in waits:
            wait()


class RepeatableUpdate:
    """An update changes its arrays in place. So that it can be repeated if a worker dies, it backs them up first."""

    def __init__(self, parts: list[Part]) -> None:
        self.parts = parts
        self.backup = np.empty(sum(array.nbytes for array in self._arrays()), np.uint8)
        self.backed_up = np.zeros((), int)  # the number of the update that the backup was made for

    def __call__(self, gradients: list[Array], lr_factor: float, number: int) -> None:
        is_repeated = self.backed_up == number
        for array, saved in self._with_backups:
            if is_repeated:
                array[...] = saved
            else:
                saved[...] = array
        self.backed_up[...] = number

        for part, gradient in zip(self.parts, gradients, strict=True):
            part.optimizer.step(gradient, lr_factor)

    @cached_property
    def _with_backups(self) -> list[tuple[Array, Array]]:
        """Each array and its part of the backup. It is first asked for once all of them lie in shared memory."""
        pairs = []
        start = 0
        for array in self._arrays():
            pairs.append(
                (array, np.ndarray(array.shape, array.dtype, self.backup, start, np.empty_like(array).strides))
            )
            start += array.nbytes
        return pairs

    def _arrays(self) -> list[Array]:
        return [array for _, _, array in array_fields(part.optimizer for part in self.parts)]


def _divide(parts: list[Part], count: int) -> list[list[Part]]:
    """Into shares that take about equally long: the largest part first, always to the share that would end first."""
    shares: list[list[Part]] = [[] for _ in range(count)]
    paces = [1.0] + [_WORKERS_PACE] * (count - 1)
    for part in sorted(parts, key=lambda part: _microseconds([part]), reverse=True):
        ends = [pace * _microseconds([*share, part]) for pace, share in zip(paces, shares, strict=True)]
        shares[ends.index(min(ends))].append(part)
    return shares


def _microseconds(parts: list[Part]) -> float:
    """A rough guess at the time of one update: some for each part, and some for each weight."""
    return sum(70 + part.size / 125 if isinstance(part.optimizer, Muon) else 15 + part.size / 500 for part in parts)
