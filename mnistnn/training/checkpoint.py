"""A run that can be finished later, to the very weights that it would have reached.

A checkpoint is a weights file with more entries. To resume, we make the same plan again from the same seed and data,
put back the weights and what the optimizer remembers, and pass over the batches that are done.
"""

import json
import os
import time
import zlib
from dataclasses import replace
from pathlib import Path

import msgspec
import numpy as np

from mnistnn.core.array_files import Npz
from mnistnn.core.data_choice import DataChoice
from mnistnn.core.errors import MnistnnError, warn
from mnistnn.core.files import check_room
from mnistnn.core.outputs import write_output
from mnistnn.core.version import __version__
from mnistnn.model import weights
from mnistnn.model.metadata import Point
from mnistnn.model.model import model_in
from mnistnn.model.recipe import Recipe
from mnistnn.nn.layers import Array
from mnistnn.training.history import Goal, Tally
from mnistnn.training.run import Training
from mnistnn.training.state import RuleState

SECONDS_APART = 60
_ENTRY = "resume"
_START = "start"  # the whole file of the model that the run went on from
_OPTIMIZER_COPIES = 2  # of the weights, at most


class Saved(msgspec.Struct, kw_only=True):
    """The JSON entry."""

    version: str  # of mnistnn; another may compute other weights
    run: str  # tells this run's checkpoints from another's
    output: str  # the name of the finished file
    replaces: bool  # whether the user chose that name
    recipe: Recipe
    seed: int
    pixels: str | tuple[float, float] | None
    data: int  # a checksum of all the images and labels
    samples: int
    updates: int
    steps: int
    seconds: float
    noise: str  # JSON, since its numbers have 128 bits
    points: list[Point]
    tally: Tally
    goal: Goal


class Checkpoints:
    """Those of one run, each replacing the last."""

    def __init__(self, training: Training, output: Path, replaces: bool) -> None:
        self.training = training
        self.output = output
        self.replaces = replaces
        self.path = output.with_name(f"{output.name.removesuffix('.npz')}.partial.npz")
        self._run = os.urandom(8).hex()
        self._saved_at = time.monotonic()

    @classmethod
    def resume(cls, path: Path, data: DataChoice, threads: int | None) -> Checkpoints:
        archive = weights.open_weights(path)
        model = model_in(archive)
        progress = _read_progress(archive)
        start = model_in(Npz(path, archive.read(_START).tobytes())) if _START in archive.names else None
        source = replace(data.or_else(model.metadata.source, model.metadata.labelling), pixels=progress.pixels)
        training = Training.prepare(progress.recipe, source, seed=progress.seed, start=start, threads=threads)
        if _checksum(training) != progress.data:
            raise MnistnnError(
                f"{training.plan.dataset.source} is not the data that {path} was trained on, so that run cannot be "
                f"finished. To train those weights further on this data, use --from {path}"
            )
        weights.read_arrays(archive, training.model.network.arrays)
        memory = {name: archive.read(name) for name in archive.names if name.startswith("optimizer.")}
        training.state = RuleState(progress.steps, json.loads(progress.noise), memory)
        training.samples = progress.samples
        training.updates = progress.updates
        training.seconds = progress.seconds
        training.points = progress.points
        training.tally = progress.tally
        training.goal = progress.goal

        checkpoints = cls(training, path.with_name(Path(progress.output).name), progress.replaces)
        checkpoints.path = path
        checkpoints._run = progress.run
        return checkpoints

    def check_room(self) -> None:
        """For the finished file, and for a checkpoint. A full disk must not show only after the training."""
        size = sum(array.nbytes for array in self.training.model.network.arrays.values())
        check_room(self.output, (2 + _OPTIMIZER_COPIES) * size)

    def save_if_due(self) -> None:
        if time.monotonic() - self._saved_at >= SECONDS_APART:
            self.training.record()
            try:
                self.save()
            except MnistnnError as error:
                warn(f"Training goes on without a checkpoint. {error}")

    def save(self) -> None:
        self._saved_at = time.monotonic()
        write_output(self.path, self.contents(self.path), keep_earlier=not self._is_ours())

    def discard(self) -> None:
        if self._is_ours():
            self.path.unlink()

    def contents(self, path: Path) -> bytes:
        training = self.training
        training.state.refresh()
        entries: dict[str, Array] = training.model.network.arrays | training.state.memory
        entries[_ENTRY] = np.array(msgspec.json.encode(self._progress()).decode())
        if start := training.plan.start:
            entries[_START] = np.frombuffer(weights.pack(path, start.metadata, start.network.arrays), np.uint8)
        return weights.pack(path, training.model.metadata, entries)

    def _progress(self) -> Saved:
        training = self.training
        assert training.origin
        return Saved(
            version=__version__,
            run=self._run,
            output=self.output.name,
            replaces=self.replaces,
            recipe=training.origin.recipe.changed({"source": ""}),  # the description has the way to it
            seed=training.origin.seed,
            pixels=training.origin.pixels,
            data=_checksum(training),
            samples=training.samples,
            updates=training.updates,
            steps=training.state.steps,
            seconds=training.seconds,
            noise=json.dumps(training.state.noise),
            points=training.points,
            tally=training.tally,
            goal=training.goal,
        )

    def _is_ours(self) -> bool:
        try:
            return _read_progress(Npz(self.path)).run == self._run
        except MnistnnError:
            return False


def _read_progress(archive: Npz) -> Saved:
    instead = f"To train those weights further, use --from {archive.path}"
    if _ENTRY not in archive.names:
        raise MnistnnError(f"{archive.path} holds no unfinished run. {instead}")
    try:
        table = msgspec.json.decode(str(archive.read(_ENTRY)), type=dict[str, object])
        if table.get("version") != __version__:
            raise MnistnnError(f"{archive.path} can be finished only by mnistnn {table.get('version')}. {instead}")
        return msgspec.convert(table, Saved)
    except msgspec.DecodeError as error:
        raise weights.damaged(archive.path, error) from None


def _checksum(training: Training) -> int:
    whole = training.plan.dataset.train
    return zlib.crc32(whole.positions.astype("<i2").tobytes() + repr(whole.classes).encode(), whole.fingerprint)
