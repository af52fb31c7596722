"""The optimizer on several cores: each array is updated by itself, so every process can take a share of them."""

from dataclasses import dataclass

import numpy as np

from mnistnn.nn.layers import Array, Gradients
from mnistnn.nn.optimizers import AdamW, Muon
from mnistnn.parallel.processes import Worker
from mnistnn.training.optimizer import NetworkOptimizer, Part

UPDATE = 1  # its place among a worker's tasks
_WORTH_A_MESSAGE = 100  # microseconds


def divide(optimizer: NetworkOptimizer, count: int) -> list[NetworkOptimizer]:
    """Into shares that take about equally long."""
    shares: list[list[Part]] = [[] for _ in range(count)]
    for part in sorted(optimizer.parts, key=_microseconds, reverse=True):
        min(shares, key=lambda share: sum(map(_microseconds, share))).append(part)
    return list(map(NetworkOptimizer, shares))


def state_of(part: Part) -> list[Array]:
    """What its optimizer remembers from step to step."""
    return [value for key, value in vars(part.optimizer).items() if key != "weight" and isinstance(value, np.ndarray)]


def _microseconds(part: Part) -> float:
    """A rough guess at one step."""
    size = state_of(part)[0].size
    return 70 + size / 125 if isinstance(part.optimizer, Muon) else 15 + size / 500


@dataclass
class Share:
    """A worker's. Its arrays lie in shared memory, so we can stand in for the worker at any step."""

    optimizer: NetworkOptimizer
    gradients: Gradients
    job: Array  # the share of the learning rate, and the number of updates so far

    def post(self, gradients: Gradients, lr_factor: float, updates: int) -> None:
        self.job[:] = lr_factor, updates
        for name, rows, _ in self.optimizer.parts:
            self.gradients[name][rows] = gradients[name][rows]

    def answer(self) -> None:
        """Runs in the worker."""
        lr_factor, updates = self.job.tolist()
        self.step(self.gradients, lr_factor, int(updates))

    def step(self, gradients: Gradients, lr_factor: float, updates: int) -> None:
        for part in self.optimizer.parts:
            if isinstance(part.optimizer, AdamW):
                part.optimizer.t = updates  # the other process may have made the last ones
        self.optimizer.step(gradients, lr_factor)


class SharedOptimizer:
    def __init__(self, own: NetworkOptimizer, workers: list[Worker], shares: list[Share]) -> None:
        self.own = own
        self.updates = 0
        large = [sum(map(_microseconds, share.optimizer.parts)) > _WORTH_A_MESSAGE for share in shares]
        self.shares = list(zip(workers, shares, large, strict=True))

    def step(self, gradients: Gradients, lr_factor: float) -> None:
        busy = []
        for worker, share, is_large in self.shares:
            if is_large and worker.is_gaining():
                share.post(gradients, lr_factor, self.updates)
                worker.start(UPDATE)
                busy.append(worker)
            else:
                share.step(gradients, lr_factor, self.updates)
        self.own.step(gradients, lr_factor)
        for worker in busy:
            worker.wait_for_weights()
        self.updates += 1
