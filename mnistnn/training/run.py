"""One training run: its steps, and what is worked out at its end."""

import time
from collections.abc import Callable, Iterator
from contextlib import closing
from functools import partial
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
from mnistnn.training.cures import Settings
from mnistnn.training.diagnosis import PROBE_IMAGES, diagnose, explain_divergence
from mnistnn.training.history import Goal, Tally, validate
from mnistnn.training.loop import Step
from mnistnn.training.plan import Plan, make_plan
from mnistnn.training.state import RuleState

_HOPELESS_LOSS = 1e20  # behind saturated sigmoids a loss can be this large and never reach infinity


class Progress(NamedTuple):
    samples: int  # presented so far
    point: Point | None  # a new point of the learning curves, if this step made one
    epoch_ended: bool


class Origin(NamedTuple):
    """With its data and any start model, this makes the same plan again."""

    recipe: Recipe  # as it was asked for
    seed: int
    pixels: PixelRange | None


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
        self.goal = Goal()
        self.tally = Tally()
        self.state = RuleState()
        self.points: list[Point] = []  # of this run's learning curves
        self.origin: Origin | None = None
        self._before = self.model.metadata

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
        recipe.check_classifies(f"Recipe {recipe.name}")
        dataset = _training_data(data, pixels, recipe, start)
        rng = np.random.default_rng(seed)
        recipe = recipe.changed({"source": dataset.source})
        plan = make_plan(recipe, dataset, rng, start, own)
        # Only a run from fresh weights can be replayed from its seed.
        plan.model.metadata = replace(plan.model.metadata, seed=None if start else seed)
        training = cls(plan, rng, threads)
        training.origin = Origin(recipe, seed, data.pixels if isinstance(data, DataChoice) else pixels)
        return training

    @property
    def finished(self) -> bool:
        return self.samples == self.plan.length or self.goal.all_right_at is not None

    def run(self, pool: Pool | None = None) -> Iterator[Progress]:
        """`pool` is one that has warmed up already."""
        began = time.perf_counter() - self.seconds
        rule = book_steps if self._by_the_book else backprop_steps
        pool = pool or Pool(self.threads)
        with one_blas_thread, pool, closing(rule(self.plan, self.rng, pool, self.state)) as steps:
            while not self.finished:
                with np.errstate(all="ignore"):  # an overflow shows in the loss, which is checked
                    progress = self._take_note_of(next(steps))
                self.seconds = time.perf_counter() - began
                yield progress

    def finish(self, hurry: Callable[[], bool] = lambda: False, *, tries_cures: bool = True) -> list[str]:
        """Checks and calibrates the model. Returns what went wrong with the learning, if anything did.

        Both can take more training: trials of other settings, and on few images repeats of the run. That stops once
        `hurry` says so.
        """
        rng = np.random.default_rng(0)  # not the run's own, which a resumed run may not have brought to its end

        def train_fold(train: Split) -> Model | None:
            return self._side_run(self.plan.for_fold(train, rng), hurry, rng) if self.finished else None

        with np.errstate(all="ignore"):
            probe = self.plan.distinct.subsample(PROBE_IMAGES)
            is_finite = all(np.isfinite(array).all() for array in self.model.network.arrays.values())
            if not (is_finite and np.isfinite(self.model.mean_votes(probe.images, self.threads)).all()):
                raise self._diverged()
            trial = partial(self._trial, hurry) if tries_cures and self.finished and not hurry() else None
            findings = diagnose(self.plan, probe, self.updates, trial) if self.samples else []
            temperature = calibrate(self.plan, train_fold, self.threads)
        self.record(tuple(findings), temperature)
        return findings

    def record(self, findings: tuple[str, ...] = (), temperature: float = 1.0) -> None:
        """Writes down in the model what this run has done so far."""
        plan = self.plan
        before = self._before
        last_stretch = [self.tally.point(plan, self.samples)] if self.tally.count else []
        run = Run(
            recipe=before.recipe,
            source=before.source,
            labelling=before.labelling,
            classes=plan.classes_shown,
            images=len(plan.distinct),
            validation=len(plan.validation or ()),
            validation_was_seen=plan.validation_was_seen,
            test_splits_seen=plan.test_splits_seen,
            samples=self.samples,
            epochs=round(self.samples / plan.per_epoch, 4),
            updates=self.updates,
            seed=before.seed,
            ending="all right" if self.goal.all_right_at else "finished" if self.finished else "stopped early",
            notes=tuple(plan.notes),
            findings=findings,
            own_loss=before.own_loss,
            own_optimizer=before.own_optimizer,
        )
        history = (*before.history, *self.points, *last_stretch)
        self.model.metadata = replace(before, runs=(*before.runs, run), history=history, temperature=temperature)

    @property
    def _by_the_book(self) -> bool:
        return self._before.recipe.optimizer.type == "book"

    def _take_note_of(self, step: Step) -> Progress:
        self.state.steps += 1
        self.samples += len(step.losses)
        self.updates += len(step.losses) if self._by_the_book else 1
        self.tally.add(step)
        if not self.tally.loss < _HOPELESS_LOSS * self.tally.count:  # also true of nan
            raise self._diverged()
        if self._before.recipe.until_all_right:
            self.goal.watch(self.plan, step.right, self.samples)
        epoch_ended = self.samples % self.plan.per_epoch == 0
        if not (self.finished or self.tally.is_due(self.plan, epoch_ended)):
            return Progress(self.samples, None, epoch_ended)
        validation = validate(self.plan, self.threads) if self.finished or epoch_ended else ()
        self.points.append(self.tally.point(self.plan, self.samples, validation))
        self.tally = Tally()
        self.record()
        return Progress(self.samples, self.points[-1], epoch_ended)

    def _side_run(self, plan: Plan, hurry: Callable[[], bool], rng: np.random.Generator) -> Model | None:
        """None if it diverged, or was stopped."""
        training = Training(plan, rng, self.threads)
        try:
            return None if hurry() or any(hurry() for _ in training.run()) else training.model
        except Diverged:
            return None

    def _trial(self, hurry: Callable[[], bool], settings: Settings) -> float:
        rng = np.random.default_rng(0)
        probe = self.plan.distinct.subsample(PROBE_IMAGES)
        model = self._side_run(self.plan.for_trial(settings, rng), hurry, rng)
        return float(np.mean(model.positions(probe.images) == probe.positions)) if model else 0.0

    def _diverged(self) -> MnistnnError:
        told = f"The loss has diverged after {self.samples:,} samples, so training stopped and saved no model."
        if self.origin is None:  # a side run, about which nobody asks
            return Diverged(told)
        probe = self.plan.distinct.subsample(PROBE_IMAGES)
        with np.errstate(all="ignore"):
            return Diverged(f"{told} {explain_divergence(self.plan, probe, partial(self._trial, lambda: False))}")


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
