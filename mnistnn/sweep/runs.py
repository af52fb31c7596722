"""Trains every combination of some settings with several seeds, and scores them on a validation split."""

import hashlib
import math
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing
from itertools import product
from pathlib import Path
from typing import Any, NamedTuple

import msgspec
import numpy as np

from mnistnn.core import limits
from mnistnn.core.errors import MnistnnError
from mnistnn.core.files import check_writable, write_bytes
from mnistnn.core.version import __version__
from mnistnn.data.dataset import Dataset, Split
from mnistnn.model.model import Model, build_network
from mnistnn.model.recipe import Recipe
from mnistnn.parallel.jobs import run_locally, run_on_dask
from mnistnn.sweep.verdicts import Row
from mnistnn.training.adaptation import shrunk_to_fit
from mnistnn.training.plan import select_classes
from mnistnn.training.run import Diverged, Training


class Outcome(msgspec.Struct):
    """One run, as it is kept on disk."""

    mistakes: list[int] | None  # positions among the validation images; None if the run diverged
    seconds: float


class Job(NamedTuple):
    number: int  # among the waiting runs
    recipe: Recipe
    seed: int
    threads: int


class Sweep:
    """Each finished run is kept in `folder/runs` under a hash of all that it depends on."""

    def __init__(
        self, base: Recipe, dataset: Dataset, grid: Mapping[str, Sequence[Any]], seeds: int, folder: Path
    ) -> None:
        if math.prod(map(len, grid.values())) * seeds > limits.SWEEP_RUNS:
            raise MnistnnError(f"That is past the limit of {limits.SWEEP_RUNS:,} runs. Use fewer values or --seeds.")
        self.dataset = dataset
        self.seeds = seeds
        self.folder = folder / "runs"
        base = base.changed({"source": dataset.source})
        self.settings = [dict(zip(grid, values, strict=True)) for values in product(*grid.values())]
        self.recipes = [base.changed(setting) for setting in self.settings]
        shared = {(each.data.source, str(each.data.classes), each.data.validation) for each in (base, *self.recipes)}
        if len(shared) > 1:
            raise MnistnnError(
                "Settings must be scored on the same images. Use --data, --classes or --validation, not --set."
            )

        classes = select_classes(base, dataset)
        available = len(dataset.train.matched_to(classes))
        self.validation = base.data.validation or max(1, min(10_000, available // 6))
        for recipe in self.recipes:  # a layer that doesn't fit should show now, not an hour in
            shape = dataset.train.images.shape[1:]
            build_network(shrunk_to_fit(recipe, shape), shape, len(classes))
        self._data_key = f"{__version__} {self.validation} {dataset.train.fingerprint} {dataset.train.classes}".encode()
        self._data_key += hashlib.sha256(dataset.train.positions.tobytes()).digest()
        self.folder.mkdir(parents=True, exist_ok=True)
        check_writable(self.folder / "probe")
        self.waiting = [run for run in product(self.recipes, range(seeds)) if self._recall(*run) is None]

    def run(self, cores: int, dask: str | None = None) -> Iterator[None]:
        """Does the runs that are still to do, and yields after each."""
        if not self.waiting:
            return
        split = self.dataset.train
        labelling = self.dataset.labelling
        runs = self.waiting
        threads = 1 if dask else max(1, cores // len(runs))
        jobs = [
            Job(number, recipe.changed({"validation": self.validation}), seed, threads)
            for number, (recipe, seed) in enumerate(runs)
        ]
        processes = min(cores, len(jobs))
        remedy = "Finished runs are kept: repeat the command, with fewer --jobs."
        results = (
            run_on_dask(_run_one, split, jobs, dask) if dask else run_locally(_run_one, split, jobs, processes, remedy)
        )
        with closing(results):  # stops the workers, if a result cannot be saved
            for index, outcome, model in results:
                if model:
                    model.metadata = msgspec.structs.replace(model.metadata, labelling=labelling)
                    model.save(self.weights(runs[index][0]))
                write_bytes(self._path(*runs[index]), msgspec.json.encode(outcome))
                yield

    def rows(self) -> list[Row]:
        """The settings in the order given. Call it once `run` has ended."""
        rows = []
        for setting, recipe in zip(self.settings, self.recipes, strict=True):
            outcomes = [
                msgspec.json.decode(self._path(recipe, seed).read_bytes(), type=Outcome) for seed in range(self.seeds)
            ]
            right = [
                None if each.mistakes is None else ~np.isin(np.arange(self.validation), each.mistakes)
                for each in outcomes
            ]
            rows.append(Row(setting, recipe, right, float(np.mean([each.seconds for each in outcomes]))))
        return rows

    def weights(self, recipe: Recipe) -> Path:
        """Where the model of a setting's first seed is kept."""
        return self._path(recipe, 0).with_suffix(".npz")

    def _path(self, recipe: Recipe, seed: int) -> Path:
        digest = hashlib.sha256(self._data_key + msgspec.json.encode(recipe)).hexdigest()
        return self.folder / f"{digest[:16]}-seed{seed}.json"

    def _recall(self, recipe: Recipe, seed: int) -> Outcome | None:
        try:
            outcome = msgspec.json.decode(self._path(recipe, seed).read_bytes(), type=Outcome)
        except OSError, msgspec.DecodeError:
            return None
        return outcome if seed or outcome.mistakes is None or self.weights(recipe).is_file() else None


def _run_one(split: Split, job: Job) -> tuple[int, Outcome, Model | None]:
    dataset = Dataset(job.recipe.data.source, lambda: split)
    training = Training.prepare(job.recipe, dataset, seed=job.seed, threads=job.threads)
    try:
        for _ in training.run():
            pass
        training.finish(tries_cures=False)
    except Diverged:
        return job.number, Outcome(None, training.seconds), None
    held_out = training.plan.validation
    assert held_out is not None
    mistakes = np.flatnonzero(training.model.positions(held_out.images, job.threads) != held_out.positions)
    return job.number, Outcome(mistakes.tolist(), training.seconds), None if job.seed else training.model
