"""The parts of a batch side by side, one in this process and the others in workers that share the weights.

The cuts ignore how many cores there are, each part has its own random numbers, and the gradients
are added in order. So it changes nothing who computes a part, and if no worker is ready, we do.
"""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import partial

import numpy as np

from mnistnn.nn.layers import Array, Layer
from mnistnn.nn.losses import Loss
from mnistnn.parallel.processes import Team, Worker
from mnistnn.training.accumulation import add_up, split
from mnistnn.training.loop import Batch, GradientFn, Step, SupportsStep
from mnistnn.training.optimizer import NetworkOptimizer
from mnistnn.training.shared_update import Share, SharedOptimizer, divide, state_of


@dataclass
class _Mailbox:
    """Shared arrays: a part of a batch on its way to one worker, and the result on its way back."""

    job: Array  # the part's number of samples, and its seed
    batch: Batch
    step: Step

    def post(self, part: Batch, seed: int) -> None:
        self.job[:] = count, _ = len(part.labels), seed
        self.batch.inputs[:count] = part.inputs
        self.batch.labels[:count] = part.labels

    def answer(self, compute_gradients: GradientFn, network: Layer, loss: Loss) -> None:
        """Runs in the worker."""
        count, seed = self.job.tolist()
        step = compute_gradients(network, loss, self.batch.take(slice(count)), np.random.default_rng(seed))
        self.step.losses[:count] = step.losses
        self.step.right[:count] = step.right
        for name, gradient in step.gradients.items():
            self.step.gradients[name][...] = gradient

    def collect(self) -> Step:
        return Step(self.step.losses[: self.job[0]], self.step.right[: self.job[0]], self.step.gradients)


class InParallel:
    def __init__(self, compute_gradients: GradientFn, part_size: int) -> None:
        self.compute_gradients = compute_gradients
        self.part_size = part_size
        self.workers: list[tuple[Worker, _Mailbox]] = []

    def __call__(self, network: Layer, loss: Loss, batch: Batch, rng: np.random.Generator) -> Step:
        parts = split(batch, self.part_size)
        seeds = rng.integers(2**62, size=len(parts)).tolist()
        return add_up(self._steps(network, loss, list(zip(parts, seeds, strict=True))))

    def _steps(self, network: Layer, loss: Loss, jobs: list[tuple[Batch, int]]) -> Iterator[Step]:
        while jobs:
            idle = [(worker, mailbox) for worker, mailbox in self.workers if worker.is_idle()][: len(jobs) - 1]
            now = jobs[: 1 + len(idle)]
            jobs = jobs[1 + len(idle) :]
            for (worker, mailbox), job in zip(idle, now[1:], strict=True):
                mailbox.post(*job)
                worker.start()
            for (part, seed), helper in zip(now, [None, *idle], strict=True):
                if helper and helper[0].wait():
                    yield helper[1].collect()
                else:
                    yield self.compute_gradients(network, loss, part, np.random.default_rng(seed))

    @contextmanager
    def with_workers(
        self,
        team: Team,
        count: int,
        network: Layer,
        loss: Loss,
        example: Batch,
        make_optimizer: Callable[[], NetworkOptimizer],
    ) -> Iterator[SupportsStep]:
        """Gives the optimizer, which must be made once the network's arrays lie in shared memory."""
        workers = []
        if count:
            part = example.take(np.arange(self.part_size) % len(example.labels))
            step = self.compute_gradients(network, loss, part, np.random.default_rng(0))  # shows the result's arrays
            mail = [np.zeros(2, int), np.zeros(2), part.inputs, part.labels, step.losses, step.right]
            mail += step.gradients.values()
            _, *theirs = divide(make_optimizer(), 1 + count)
            states = [state for optimizer in theirs for each in optimizer.parts for state in state_of(each)]
            workers = team.hire(count, [*network.arrays.values(), *states, *mail * count])
        if not workers:
            team.close()
            yield make_optimizer()
            return
        with team.memory.hosting(network.walk()), ExitStack() as stack:
            own, *theirs = divide(make_optimizer(), 1 + count)
            shares = []
            for worker, optimizer in zip(workers, theirs, strict=True):
                stack.enter_context(team.memory.hosting(each.optimizer for each in optimizer.parts))
                job, update_job, inputs, labels, losses, right, *gradients = map(team.memory.copy, mail)
                result = Step(losses, right, dict(zip(step.gradients, gradients, strict=True)))
                mailbox = _Mailbox(job, Batch(inputs, labels, part.weight), result)
                shares.append(share := Share(optimizer, result.gradients, update_job))
                worker.assign(partial(mailbox.answer, self.compute_gradients, network, loss), share.answer)
                self.workers.append((worker, mailbox))
            yield SharedOptimizer(own, workers, shares)
