"""Trains every combination of some settings with several seeds, and scores them on a validation split."""

import hashlib
import math
import signal
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import product
from pathlib import Path
from typing import Any

import joblib
import msgspec
import numpy as np

from mnistnn import __version__
from mnistnn.core import limits
from mnistnn.core.errors import MnistnnError
from mnistnn.core.files import check_output, write_bytes
from mnistnn.core.pixels import PixelFormat
from mnistnn.data.dataset import Dataset, Split
from mnistnn.model.model import Model, build_network
from mnistnn.model.recipe import Recipe
from mnistnn.nn.layers import Array
from mnistnn.training.adaptation import shrunk_to_fit
from mnistnn.training.metrics import SIGNIFICANCE, seeds_test
from mnistnn.training.plan import select_classes
from mnistnn.training.run import Diverged, Training


class Outcome(msgspec.Struct):
    """One run, as it is kept on disk."""

    mistakes: list[int] | None  # positions among the validation images; None if the run diverged
    seconds: float


@dataclass(frozen=True)
class Row:
    setting: dict[str, Any]
    recipe: Recipe
    right: list[Array | None]  # for each seed, which validation images were right
    seconds: float  # for one run

    @property
    def name(self) -> str:
        return " ".join(f"{key}={spell(value)}" for key, value in self.setting.items())

    @property
    def scores(self) -> list[float | None]:
        return [None if right is None else float(right.mean()) for right in self.right]

    @property
    def finished(self) -> list[float]:
        return [score for score in self.scores if score is not None]

    @property
    def mean(self) -> float | None:
        """None if any seed diverged: the lucky ones alone would flatter the setting."""
        return float(np.mean(self.finished)) if len(self.finished) == len(self.right) else None

    @property
    def spread(self) -> float | None:
        """The standard deviation over seeds."""
        return float(np.std(self.finished, ddof=1)) if self.mean is not None and len(self.right) > 1 else None


class Sweep:
    """Each finished run is kept in `folder/runs` under a hash of all that it depends on."""

    def __init__(
        self, base: Recipe, dataset: Dataset, grid: Mapping[str, Sequence[Any]], seeds: int, folder: Path
    ) -> None:
        if math.prod(map(len, grid.values())) * seeds > limits.SWEEP_RUNS:
            raise MnistnnError(f"That is past the limit of {limits.SWEEP_RUNS:,} runs. Use fewer values or --seeds.")
        self.dataset, self.seeds, self.folder = dataset, seeds, folder / "runs"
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
        check_output(self.folder / "probe")
        self.waiting = [run for run in product(self.recipes, range(seeds)) if self._recall(*run) is None]

    def run(self, jobs: int, dask: str | None = None) -> Iterator[None]:
        """Does the runs that are still to do, and yields after each."""
        if not self.waiting:
            return
        split, runs = self.dataset.train, self.waiting
        threads = 1 if dask else max(1, jobs // len(runs))
        tasks = (
            joblib.delayed(_run_one)(
                index,
                recipe.changed({"validation": self.validation}),
                seed,
                split.images,
                split.positions,
                split.classes,
                split.pixels,
                threads,
            )
            for index, (recipe, seed) in enumerate(runs)
        )
        with _workers(min(jobs, len(runs)), dask, split.images):
            for index, outcome, model in joblib.Parallel(return_as="generator_unordered", batch_size=1)(tasks):
                if model:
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
        except (OSError, msgspec.DecodeError):
            return None
        return outcome if seed or outcome.mistakes is None or self.weights(recipe).is_file() else None


def winner(rows: Sequence[Row]) -> Row | None:
    return max((row for row in rows if row.mean is not None), key=lambda row: row.mean or 0, default=None)


def verdicts(rows: Sequence[Row]) -> list[str]:
    """For each row: best, worse, noise (not told apart from the best), unknown (one seed), or diverged."""
    best = winner(rows)

    def judge(row: Row) -> str:
        if best is None or row.mean is None:
            return "diverged"
        if row is best:
            return "best"
        if len(row.right) == 1:
            return "unknown"
        # The more settings, the more chances for one to look worse by luck (Bonferroni).
        return (
            "worse"
            if seeds_test(np.array(best.right), np.array(row.right)) < SIGNIFICANCE / (len(rows) - 1)
            else "noise"
        )

    return [judge(row) for row in rows]


def spell(value: Any) -> str:
    """A setting's value as it is typed."""
    return (
        "x".join(map(str, value))
        if isinstance(value, list)
        else str(value).lower()
        if isinstance(value, bool)
        else str(value)
    )


def _run_one(
    index: int,
    recipe: Recipe,
    seed: int,
    images: Array,
    labels: Array,
    classes: tuple[str, ...],
    pixels: PixelFormat,
    threads: int,
) -> tuple[int, Outcome, Model | None]:
    dataset = Dataset(recipe.data.source, lambda: Split(np.asarray(images), np.asarray(labels), classes, pixels))
    training = Training.prepare(recipe, dataset, seed=seed, threads=threads)
    try:
        for _ in training.run():
            pass
        training.finish()
    except Diverged:
        return index, Outcome(None, training.seconds), None
    held_out = training.plan.validation
    assert held_out is not None
    mistakes = np.flatnonzero(training.model.labels(held_out.images, threads) != held_out.positions)
    return index, Outcome(mistakes.tolist(), training.seconds), None if seed else training.model


@contextmanager
def _workers(jobs: int, dask: str | None, images: Array) -> Iterator[None]:
    if dask is None:
        # Ctrl-C reaches every process of the terminal. Only this one should answer it.
        ignoring = {"initializer": signal.signal, "initargs": (signal.SIGINT, signal.SIG_IGN)}
        with joblib.parallel_config("loky", n_jobs=jobs, inner_max_num_threads=1, **ignoring):
            yield
        return
    try:
        from distributed import Client
    except ImportError:
        raise MnistnnError('--dask needs the dask extra. In the clone of mnistnn, run: pip install ".[dask]"') from None
    connect: Any = Client
    try:
        client = connect(dask, timeout=10)
        client.wait_for_workers(1, timeout=30)
    except (OSError, ValueError) as error:
        raise MnistnnError(
            f"--dask {dask}: {str(error).splitlines()[0]}. Check that the scheduler and its workers run."
        ) from None
    with client, joblib.parallel_config("dask", n_jobs=-1, client=client, scatter=[images]):
        yield
