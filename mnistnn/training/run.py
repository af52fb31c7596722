"""One training run: its steps, its record, and what is worked out at its end."""

import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from msgspec.structs import replace

from mnistnn.core.errors import MnistnnError, warn
from mnistnn.core.threads import thread_pool
from mnistnn.data.dataset import Dataset
from mnistnn.data.sources import load_data
from mnistnn.model.metadata import Point
from mnistnn.model.model import Model
from mnistnn.model.recipe import Data, Recipe, load_recipe
from mnistnn.nn.layers import Array
from mnistnn.training.backprop import backprop_steps
from mnistnn.training.book_rule import book_steps
from mnistnn.training.calibration import fit_temperature
from mnistnn.training.diagnosis import diagnose
from mnistnn.training.evaluation import DataSource
from mnistnn.training.plan import make_plan

_HOPELESS_LOSS = 1e20  # behind saturated sigmoids a loss can be this large and never reach infinity
_POINTS = 100  # on the learning curves


class Progress(NamedTuple):
    samples: int  # presented so far
    point: Point | None  # a new point of the learning curves, if this step made one
    epoch_ended: bool


class Training:
    """Iterate over `run()` to train. `model` is usable after every step."""

    def __init__(
        self,
        recipe: Recipe,
        dataset: Dataset,
        rng: np.random.Generator,
        *,
        start: Model | None = None,
        threads: int | None = None,
    ) -> None:
        self.dataset, self.rng, self.threads = dataset, rng, threads
        self.plan = make_plan(recipe, dataset, rng, start)
        self.model = self.plan.model
        self.samples, self.seconds = 0, 0.0
        # For `until_all_right`: the sample counts at which the goal, and its lucky look-alike, came.
        self.all_right_at: int | None = None
        self.streak_at: int | None = None
        self._streak = 0
        self._earlier = self.model.metadata.history[-1] if self.model.metadata.history else Point(0, 0, 0, 0)
        self._count, self._loss, self._right = 0, 0.0, 0

    @classmethod
    def prepare(
        cls,
        recipe: str | Path | Recipe | None = None,
        data: DataSource | None = None,
        *,
        seed: int = 0,
        start: Model | None = None,
        threads: int | None = None,
        **settings: Any,
    ) -> "Training":
        """Fills in what was left out. With `start`, recipe and data default to that model's own."""
        if start and recipe is None:
            recipe = start.metadata.recipe
            if data is not None:  # the old choice of classes and images belongs to the old data
                recipe = replace(recipe, data=Data())
        if not isinstance(recipe, Recipe):
            recipe = load_recipe(recipe or "book")
        recipe = recipe.changed(settings)
        if not isinstance(data, Dataset):
            data = load_data(
                data or (start.metadata if start else recipe.data).source, start.metadata.image_stats if start else None
            )
        recipe = recipe.changed({"source": data.source})
        training = cls(recipe, data, np.random.default_rng(seed), start=start, threads=threads)
        # Only a run from fresh weights can be replayed from its seed.
        training.model.metadata = replace(training.model.metadata, seed=None if start else seed)
        return training

    def run(self) -> Iterator[Progress]:
        began, length = time.perf_counter(), self.plan.length
        with thread_pool(self.threads) as pool:
            book = self.model.metadata.recipe.optimizer.type == "book"
            steps = (book_steps if book else backprop_steps)(self.plan, self.rng, pool)
            while self.samples < length and self.all_right_at is None:
                with np.errstate(all="ignore"):  # an overflow shows in the loss, which is checked
                    losses, right, _ = next(steps)
                    self._take_in(losses, right)
                epoch_ended = self.samples % self.plan.per_epoch == 0
                last = self.samples == length or self.all_right_at is not None
                few_epochs = length <= _POINTS * self.plan.per_epoch
                due = last or self._count * _POINTS >= length or (epoch_ended and few_epochs)
                point = self._record(validate=last or epoch_ended) if due else None
                self.seconds = time.perf_counter() - began
                yield Progress(self.samples, point, epoch_ended)

    def finish(self) -> list[str]:
        """Checks and calibrates the model. Returns what went wrong with the learning, if anything did."""
        with np.errstate(all="ignore"):
            probe = self.plan.train.subsample(200)
            finite = all(np.isfinite(array).all() for array in self.model.network.arrays.values())
            if not (finite and np.isfinite(self.model.scores(probe.images, self.threads)).all()):
                raise self._diverged()
            temperature = fit_temperature(self.plan, self.threads)
            self.model.metadata = replace(self.model.metadata, temperature=temperature)
            return diagnose(self.model, probe, -(-self.samples // self.plan.batch_size)) if self.samples else []

    def _take_in(self, losses: Array, right: Array) -> None:
        self.samples += len(losses)
        self._count += len(losses)
        self._loss += float(losses.sum())
        self._right += int(np.count_nonzero(right))
        if not self._loss < _HOPELESS_LOSS * self._count:  # also true of nan
            raise self._diverged()
        if self.model.metadata.recipe.until_all_right:
            self._watch_for_goal(right)

    def _watch_for_goal(self, right: Array) -> None:
        for index, hit in enumerate(right.tolist(), self.samples - len(right) + 1):
            self._streak = self._streak + 1 if hit else 0
            if self.streak_at is None and self._streak == self.plan.per_epoch:
                self.streak_at = index
        if right.all() and self.plan.all_right():
            self.all_right_at = self.samples

    def _record(self, validate: bool) -> Point:
        held_out, validation = self.plan.validation, None
        if held_out and validate:
            validation = float((self.model.labels(held_out.images, self.threads) == held_out.labels).mean())
        point = Point(
            self._earlier.samples + self.samples,
            round(self._earlier.epoch + self.samples / self.plan.per_epoch, 4),
            round(self._loss / self._count, 6),
            round(self._right / self._count, 6),
            validation,
        )
        self._count, self._loss, self._right = 0, 0.0, 0
        self.model.metadata = replace(self.model.metadata, history=(*self.model.metadata.history, point))
        return point

    def _diverged(self) -> MnistnnError:
        return Diverged(
            f"The loss has diverged after {self.samples:,} samples, so training stopped and nothing was "
            f"saved. Try a rate well below --lr {self.model.metadata.recipe.lr:g}, or a smaller --input-scale."
        )


class Diverged(MnistnnError):
    """The weights grew without bound."""


def train(
    recipe: str | Path | Recipe | None = None,
    data: DataSource | None = None,
    *,
    seed: int = 0,
    start: Model | None = None,
    threads: int | None = None,
    **settings: Any,
) -> Model:
    """Trains a recipe, by default the textbook's on MNIST. `settings` change it: `epochs=1, hidden=100`."""
    training = Training.prepare(recipe, data, seed=seed, start=start, threads=threads, **settings)
    for _ in training.run():
        pass
    for finding in training.finish():
        warn(finding)
    return training.model
