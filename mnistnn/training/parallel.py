"""The parts of a batch side by side, one in this process and the others in workers that share the weights.

The cuts ignore how many cores there are, each part has its own random numbers, and the gradients
are added in order. So it changes nothing who computes a part, and if no worker is ready, we do.
"""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from functools import partial

import numpy as np

from mnistnn.core.processes import SharedMemory, Worker
from mnistnn.nn.layers import Array, Layer
from mnistnn.nn.losses import Loss
from mnistnn.training.accumulation import add_up, split
from mnistnn.training.loop import Batch, GradientFn, Step


@dataclass
class _Mailbox:
    """Shared arrays: a part of a batch on its way to one worker, and the result on its way back."""

    job: Array  # the part's number of samples, and its seed
    batch: Batch
    step: Step

    def post(self, part: Batch, seed: int) -> None:
        self.job[:] = count, _ = len(part.labels), seed
        self.batch.inputs[:count], self.batch.labels[:count] = part.inputs, part.labels

    def answer(self, compute_gradients: GradientFn, network: Layer, loss: Loss) -> None:
        """Runs in the worker."""
        count, seed = self.job.tolist()
        step = compute_gradients(network, loss, self.batch.take(slice(count)), np.random.default_rng(seed))
        self.step.losses[:count], self.step.right[:count] = step.losses, step.right
        for name, gradient in step.gradients.items():
            self.step.gradients[name][...] = gradient

    def collect(self) -> Step:
        return Step(self.step.losses[: self.job[0]], self.step.right[: self.job[0]], self.step.gradients)


class InParallel:
    def __init__(self, compute_gradients: GradientFn, part_size: int) -> None:
        self.compute_gradients, self.part_size = compute_gradients, part_size
        self.workers: list[tuple[Worker, _Mailbox]] = []

    def __call__(self, network: Layer, loss: Loss, batch: Batch, rng: np.random.Generator) -> Step:
        parts = split(batch, self.part_size)
        seeds = rng.integers(2**62, size=len(parts)).tolist()
        return add_up(self._steps(network, loss, list(zip(parts, seeds, strict=True))))

    def _steps(self, network: Layer, loss: Loss, jobs: list[tuple[Batch, int]]) -> Iterator[Step]:
        while jobs:
            idle = [(worker, mailbox) for worker, mailbox in self.workers if worker.is_idle()][: len(jobs) - 1]
            now, jobs = jobs[: 1 + len(idle)], jobs[1 + len(idle) :]
            for (worker, mailbox), job in zip(idle, now[1:], strict=True):
                mailbox.post(*job)
                worker.start()
            for (part, seed), helper in zip(now, [None, *idle], strict=True):
                if helper and helper[0].wait():
                    yield helper[1].collect()
                else:
                    yield self.compute_gradients(network, loss, part, np.random.default_rng(seed))

    @contextmanager
    def with_workers(self, count: int, network: Layer, loss: Loss, example: Batch) -> Iterator[None]:
        """Meanwhile the network's arrays lie in shared memory, so make its optimizer inside the block."""
        part = example.take(np.arange(self.part_size) % len(example.labels))
        step = self.compute_gradients(network, loss, part, np.random.default_rng(0))  # shows the result's arrays
        mail = [np.zeros(2, np.int64), part.inputs, part.labels, step.losses, step.right, *step.gradients.values()]
        with ExitStack() as stack:
            with suppress(OSError):  # no room, or no leave to start a process: then all the parts are ours
                memory = SharedMemory.holding([*network.arrays.values(), *mail * count], count)
                stack.enter_context(_moved(network, memory))
                for _ in range(count):
                    job, inputs, labels, losses, right, *gradients = map(memory.copy, mail)
                    result = Step(losses, right, dict(zip(step.gradients, gradients, strict=True)))
                    mailbox = _Mailbox(job, Batch(inputs, labels, part.weight), result)
                    worker = Worker(memory, partial(mailbox.answer, self.compute_gradients, network, loss))
                    stack.callback(worker.close)
                    self.workers.append((worker, mailbox))
            yield


@contextmanager
def _moved(network: Layer, memory: SharedMemory) -> Iterator[None]:
    fields = [(layer, *field) for layer in network.walk() for field in vars(layer).items()]
    arrays = [(layer, key, array) for layer, key, array in fields if isinstance(array, np.ndarray)]
    for layer, key, array in arrays:
        setattr(layer, key, memory.copy(array))
    try:
        yield
    finally:
        for layer, key, array in arrays:
            array[...] = getattr(layer, key)
            setattr(layer, key, array)
