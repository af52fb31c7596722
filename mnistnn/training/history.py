"""The record of a run: its learning curves, and the moment at which it first got everything right."""

import msgspec
import numpy as np

from mnistnn.model.metadata import Point
from mnistnn.nn.layers import Array
from mnistnn.training.loop import Step
from mnistnn.training.plan import Plan

_POINTS = 100  # on the learning curves


class Tally(msgspec.Struct):
    """Sums over the steps since the last point of the curves."""

    count: int = 0
    loss: float = 0.0
    right: int = 0

    def add(self, step: Step) -> None:
        self.count += len(step.losses)
        self.loss += float(step.losses.sum())
        self.right += int(np.count_nonzero(step.right))

    def is_due(self, plan: Plan, epoch_ended: bool) -> bool:
        """Points fall on the ends of epochs where they can, since only those have validation scores."""
        is_spaced = self.count * _POINTS >= plan.length
        has_many_epochs = plan.length > _POINTS * plan.per_epoch
        return is_spaced and epoch_ended if has_many_epochs else is_spaced or epoch_ended

    def point(self, plan: Plan, samples: int, validation: tuple[float, ...] = ()) -> Point:
        """A run that goes on from another adds to its curves."""
        earlier = plan.start.metadata.history if plan.start else ()
        start = earlier[-1] if earlier else Point(0, 0, 0, 0)
        return Point(
            start.samples + samples,
            round(start.epoch + samples / plan.per_epoch, 4),
            round(self.loss / self.count, 6),
            round(self.right / self.count, 6),
            *validation,
        )


def validate(plan: Plan, threads: int | None) -> tuple[float, ...]:
    """Accuracy and loss on the held-out images, if there are any."""
    model = plan.model
    held_out = plan.validation
    if not held_out:
        return ()
    outputs = model.outputs(held_out.images, threads)
    losses, _ = model.loss.loss_and_grad(outputs, held_out.positions.repeat(model.size.votes))
    votes = model.loss.scores(outputs).T.reshape(len(held_out), model.size.votes, -1)
    accuracy = np.mean(votes.sum(axis=1).argmax(axis=1) == held_out.positions)
    return float(accuracy), round(float(losses.mean()), 6)


class Goal(msgspec.Struct):
    """For `until_all_right`: the sample counts at which the goal, and its lucky look-alike, came."""

    all_right_at: int | None = None  # with frozen weights
    streak_at: int | None = None  # an epoch's worth of right answers in a row, while the weights moved
    streak: int = 0

    def watch(self, plan: Plan, right: Array, samples: int) -> None:
        for index, hit in enumerate(right.tolist(), samples - len(right) + 1):
            self.streak = self.streak + 1 if hit else 0
            if self.streak_at is None and self.streak == plan.per_epoch:
                self.streak_at = index
        if right.all() and plan.all_right():
            self.all_right_at = samples
