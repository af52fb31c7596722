"""One training run: its steps, and what is worked out at its end."""

import time
from collections.abc import Callable, Iterator
from contextlib import closing
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from msgspec.structs import replace

from mnistnn.core.data_choice import DataChoice
from mnistnn.core.errors import MnistnnError, warn
from mnistnn.core.progress import notebook_progress_bar
from mnistnn.data.dataset import Dataset, Split
from mnistnn.data.sources import open_data
from mnistnn.images.pixels import PixelRange
from mnistnn.model.metadata import Point, Run
from mnistnn.model.model import Model
from mnistnn.model.own import Own, split_own
from mnistnn.model.recipe import Data, Recipe, load_recipe
from mnistnn.parallel.pool import Pool
from mnistnn.parallel.threads import one_blas_thread
from mnistnn.scoring.evaluation import DataSource
from mnistnn.training.backprop import backprop_steps
from mnistnn.training.book_rule import book_steps
from mnistnn.training.calibration import calibrate
from mnistnn.training.diagnosis import diagnose
from mnistnn.training.history import Curves, Goal
from mnistnn.training.plan import Plan, make_plan

_HOPELESS_LOSS = 1e20  # behind saturated sigmoids a loss can be this large and never reach infinity


class Progress(NamedTuple):
    samples: int  # presented so far
    point: Point | None  # a new point of the learning curves, if this step made one
    epoch_ended: bool


class Diverged(MnistnnError):
    """The weights grew without bound."""


class Training:
    """Iterate over `run()` to train. `model` is usable after every step."""

    def __init__(self, plan: Plan, rng: np.random.Generator, threads: int | None = None) -> None:
        self.plan = plan
        self.model = plan.model
        self.rng = rng
        self.threads = threads
        self.samples = 0
        self.updates = 0
        self.seconds = 0.0
        self.goal = Goal(plan)
        self._earlier_runs = self.model.metadata.runs

    @classmethod
    def prepare(
        cls,
        recipe: str | Path | Recipe | None = None,
        data: DataSource | None = None,
        *,
        pixels: PixelRange | None = None,
        seed: int = 0,
        start: Model | None = None,
        threads: int | None = None,
        **settings: Any,
    ) -> Training:
        """Fills in what was left out. With `start`, recipe and data default to that model's own."""
        if recipe is None and start:
            recipe = start.metadata.recipe
            if data:  # the old choice of classes and images belongs to the old data
                recipe = replace(recipe, data=Data())
        if not isinstance(recipe, Recipe):
            recipe = load_recipe(recipe or "book")
        settings, own = split_own(settings, start.own if start else Own())
        recipe = recipe.changed(settings)
        data = _training_data(data, pixels, recipe, start)
        rng = np.random.default_rng(seed)
        plan = make_plan(recipe.changed({"source": data.source}), data, rng, start, own)
        # Only a run from fresh weights can be replayed from its seed.
        plan.model.metadata = replace(plan.model.metadata, seed=None if start else seed)
        return cls(plan, rng, threads)

    @property
    def finished(self) -> bool:
        return self.samples == self.plan.length or self.goal.all_right_at is not None

    def run(self, pool: Pool | None = None) -> Iterator[Progress]:
        """`pool` is one that has warmed up already."""
        began = time.perf_counter()
        recipe = self.model.metadata.recipe
        curves = Curves(self.plan, self.threads)
        book = recipe.optimizer.type == "book"
        rule = book_steps if book else backprop_steps
        pool = pool or Pool(self.threads)
        with one_blas_thread, pool, closing(rule(self.plan, self.rng, pool)) as steps:
            while not self.finished:
                with np.errstate(all="ignore"):  # an overflow shows in the loss, which is checked
                    step = next(steps)
                    self.samples += len(step.losses)
                    self.updates += len(step.losses) if book else 1
                    curves.add(step)
                    if not curves.loss < _HOPELESS_LOSS * curves.count:  # also true of nan
                        raise self._diverged()
                    if recipe.until_all_right:
                        self.goal.watch(step.right, self.samples)
                    epoch_ended = self.samples % self.plan.per_epoch == 0
                    point = None
                    if self.finished or curves.is_due(epoch_ended):
                        point = curves.point(self.samples, validate=self.finished or epoch_ended)
                        self._record(history=(*self.model.metadata.history, point))
                self.seconds = time.perf_counter() - began
                yield Progress(self.samples, point, epoch_ended)

    def finish(self, hurry: Callable[[], bool] = lambda: False) -> list[str]:
        """Checks and calibrates the model. Returns what went wrong with the learning, if anything did.

        On few images, calibrating means training again. That stops once `hurry` says so.
        """

        def train_fold(train: Split) -> Model | None:
            repeat = Training(self.plan.for_fold(train, self.rng), self.rng, self.threads)
            try:
                return None if not self.finished or any(hurry() for _ in repeat.run()) else repeat.model
            except Diverged:
                return None

        with np.errstate(all="ignore"):
            probe = self.plan.distinct.subsample(200)
            finite = all(np.isfinite(array).all() for array in self.model.network.arrays.values())
            if not (finite and np.isfinite(self.model.mean_votes(probe.images, self.threads)).all()):
                raise self._diverged()
            findings = diagnose(self.model, probe, self.updates) if self.samples else []
            self._record(tuple(findings), temperature=calibrate(self.plan, train_fold, self.threads))
        return findings

    def _record(self, findings: tuple[str, ...] = (), **changes: Any) -> None:
        """Writes down in the model what this run has done so far."""
        plan = self.plan
        metadata = self.model.metadata
        run = Run(
            recipe=metadata.recipe,
            source=metadata.source,
            classes=plan.classes_shown,
            images=len(plan.distinct),
            validation=len(plan.validation or ()),
            samples=self.samples,
            epochs=round(self.samples / plan.per_epoch, 4),
            updates=self.updates,
            seed=metadata.seed,
            ending="all right" if self.goal.all_right_at else "finished" if self.finished else "stopped early",
            findings=findings,
        )
        self.model.metadata = replace(metadata, runs=(*self._earlier_runs, run), **changes)

    def _diverged(self) -> MnistnnError:
        return Diverged(
            f"The loss has diverged after {self.samples:,} samples, so training stopped and nothing was "
            f"saved. Try a rate well below --lr {self.model.metadata.recipe.lr:g}, or a smaller --input-scale."
        )


def _training_data(data: DataSource | None, pixels: PixelRange | None, recipe: Recipe, start: Model | None) -> Dataset:
    if isinstance(data, Dataset):
        if pixels is not None:
            raise MnistnnError("This Dataset is read already. Give `pixels` to `load_data` or `from_arrays`.")
        return data
    choice = data if isinstance(data, DataChoice) else DataChoice(data, pixels)
    if start:
        return open_data(choice.or_else(start.metadata.source, start.metadata.labelling), start.metadata.image_stats)
    return open_data(choice.or_else(recipe.data.source))


def train(
    recipe: str | Path | Recipe | None = None,
    data: DataSource | None = None,
    *,
    pixels: PixelRange | None = None,
    seed: int = 0,
    start: Model | None = None,
    threads: int | None = None,
    **settings: Any,
) -> Model:
    """Trains a recipe, by default the textbook's on MNIST. `settings` change it: `epochs=1, hidden=100`."""
    training = Training.prepare(recipe, data, pixels=pixels, seed=seed, start=start, threads=threads, **settings)
    for note in training.plan.notes:
        warn(note)
    with notebook_progress_bar(training.plan.length, " images") as advance:
        for progress in training.run():
            advance(progress.samples)
    for finding in training.finish():
        warn(finding)
    return training.model
