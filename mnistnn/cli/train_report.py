"""What `train` prints, during a run and after it."""

import math
from collections.abc import Iterator
from pathlib import Path

from mnistnn.cli.common import note
from mnistnn.model.metadata import Point
from mnistnn.training.run import Progress, Training

_MOST_EPOCH_LINES = 20  # a run of more epochs prints a line for every few
_POINTS_PER_LINE = 10


def introduce(training: Training) -> None:
    plan = training.plan
    weights = sum(array.size for array in training.model.network.parameters.values())
    recipe = training.model.metadata.recipe
    drawn = recipe.data.drawn
    images = f"{len(plan.distinct) - drawn:,} images of {Path(plan.dataset.source).name}"
    note(plan.dataset.train.description)
    note(
        f"Training {recipe.name} ({weights:,} weights) on {images}" + (f" and {drawn:,} drawn digits" if drawn else "")
    )
    for adaptation in plan.notes:
        note(adaptation)
    if training.samples:
        note(f"Resuming after {training.samples:,} of {plan.length:,} samples")


class EpochLines:
    def __init__(self, training: Training) -> None:
        self.plan = training.plan
        self.epochs = math.ceil(self.plan.length / self.plan.per_epoch)
        self.since_line: list[tuple[Point, int]] = []  # each with its number of samples
        self.at_last_point = training.samples - training.tally.count

    def after(self, progress: Progress) -> str | None:
        """The line to print now, if one is due."""
        samples, point, epoch_ended = progress
        if not point:
            return None
        self.since_line.append((point, samples - self.at_last_point))
        self.at_last_point = samples
        is_spaced = self.epochs <= _MOST_EPOCH_LINES or len(self.since_line) >= _POINTS_PER_LINE
        if samples < self.plan.length and not (epoch_ended and is_spaced):
            return None
        line = f"epoch {math.ceil(samples / self.plan.per_epoch)}/{self.epochs}  {_averages(self.since_line)}"
        self.since_line = []
        return line


def result_lines(training: Training, path: Path, performance: float | None) -> Iterator[str]:
    metadata = training.model.metadata
    if metadata.recipe.until_all_right:
        yield _goal_report(training)
    yield f"Saved {path}"
    yield f"Computation time: {training.seconds:.3f} sec"
    if (validation := metadata.history[-1].validation) is not None:
        yield f"validation = {validation:.4f}"
    if performance is None:
        yield f"{Path(metadata.source).name} has no test split, so there is no performance score."
    else:
        yield f"performance = {performance:.4f}"


def _averages(points: list[tuple[Point, int]]) -> str:
    """Running means over the points since the last line of progress, each given with its number of samples."""
    total = sum(count for _, count in points)
    last, _ = points[-1]
    loss = sum(point.loss * count for point, count in points) / total
    accuracy = sum(point.accuracy * count for point, count in points) / total
    held_out = (
        "" if last.validation is None else f"  validation {last.validation:.4f} (loss {last.validation_loss:.4f})"
    )
    return f"loss {loss:.4f}  running accuracy {accuracy:.4f}{held_out}"


def _goal_report(training: Training) -> str:
    count = training.plan.per_epoch
    streak = training.goal.streak_at
    things = "maps" if training.model.size.votes > 1 else "images"
    in_a_row = f"First {count} right in a row: " + (f"after {streak:,} samples" if streak else "not reached")
    if training.goal.all_right_at:
        return (
            f"{in_a_row}\nAll {count} {things} right with frozen weights: after {training.goal.all_right_at:,} samples"
        )
    history = training.model.metadata.history
    running = sum(point.accuracy for point in history[-50:]) / len(history[-50:])
    return (
        f"{in_a_row}\nAll {count} {things} right with frozen weights: not reached in "
        f"{training.samples:,} samples (running accuracy {running:.0%})"
    )
