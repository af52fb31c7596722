"""The record of a run: its learning curves, and the moment at which it first got everything right."""

import numpy as np

from mnistnn.model.metadata import Point
from mnistnn.nn.layers import Array
from mnistnn.training.loop import Step
from mnistnn.training.plan import Plan

_POINTS = 100  # on the learning curves


class Curves:
    """Collects the steps' losses and answers into points."""

    def __init__(self, plan: Plan, threads: int | None) -> None:
        self.plan = plan
        self.threads = threads
        history = plan.model.metadata.history
        self.start = history[-1] if history else Point(0, 0, 0, 0)  # a run that goes on from another adds to its curves
        self.count = 0  # these three: since the last point
        self.loss = 0.0
        self.right = 0

    def add(self, step: Step) -> None:
        self.count += len(step.losses)
        self.loss += float(step.losses.sum())
        self.right += int(np.count_nonzero(step.right))

    def is_due(self, epoch_ended: bool) -> bool:
        """Points fall on the ends of epochs where they can, since only those have validation scores."""
        spaced = self.count * _POINTS >= self.plan.length
        return spaced and epoch_ended if self.plan.length > _POINTS * self.plan.per_epoch else spaced or epoch_ended

    def point(self, samples: int, validate: bool) -> Point:
        point = Point(
            self.start.samples + samples,
            round(self.start.epoch + samples / self.plan.per_epoch, 4),
            round(self.loss / self.count, 6),
            round(self.right / self.count, 6),
            *(self._validate() if validate else ()),
        )
        self.count = 0
        self.loss = 0.0
        self.right = 0
        return point

    def _validate(self) -> tuple[float, ...]:
        """Accuracy and loss on the held-out images, if there are any."""
        model = self.plan.model
        held_out = self.plan.validation
        if not held_out:
            return ()
        outputs = model.outputs(held_out.images, self.threads)
        losses, _ = model.loss.loss_and_grad(outputs, held_out.positions.repeat(model.size.votes))
        votes = model.loss.scores(outputs).T.reshape(len(held_out), model.size.votes, -1)
        accuracy = np.mean(votes.sum(axis=1).argmax(axis=1) == held_out.positions)
        return float(accuracy), round(float(losses.mean()), 6)


class Goal:
    """For `until_all_right`: the sample counts at which the goal, and its lucky look-alike, came."""

    def __init__(self, plan: Plan) -> None:
        self.plan = plan
        self.all_right_at: int | None = None  # with frozen weights
        self.streak_at: int | None = None  # an epoch's worth of right answers in a row, while the weights moved
        self._streak = 0

    def watch(self, right: Array, samples: int) -> None:
        for index, hit in enumerate(right.tolist(), samples - len(right) + 1):
            self._streak = self._streak + 1 if hit else 0
            if self.streak_at is None and self._streak == self.plan.per_epoch:
                self.streak_at = index
        if right.all() and self.plan.all_right():
            self.all_right_at = samples
