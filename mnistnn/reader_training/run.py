"""Training the detector and the recogniser, on examples that are each generated afresh and seen once."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np

from mnistnn.core.errors import MnistnnError
from mnistnn.core.outputs import write_output
from mnistnn.handwriting.networks import DETECTOR_OUTPUTS, RECOGNISER_OUTPUTS
from mnistnn.images.stats import ImageStats
from mnistnn.model import weights
from mnistnn.model.metadata import Metadata
from mnistnn.model.model import Model, model_in
from mnistnn.model.recipe import Recipe
from mnistnn.nn.descent import NetworkOptimizer
from mnistnn.nn.layers import Array
from mnistnn.nn.losses import Loss
from mnistnn.nn.schedules import lr_factor
from mnistnn.parallel.threads import thread_pool
from mnistnn.reader_training.draws import Rng
from mnistnn.reader_training.glyphs import Alphabet
from mnistnn.reader_training.losses import DetectorLoss, RecogniserLoss
from mnistnn.reader_training.patches import PATCH, Patch, random_patch
from mnistnn.reader_training.strips import STRIP, LabelledStrip, random_strip
from mnistnn.training.accumulation import add_up
from mnistnn.training.loop import Batch, Step, compute_gradients
from mnistnn.training.optimizer import recipe_optimizer
from mnistnn.training.state import memory_of
from mnistnn.training.subnormals import flush_subnormals
lazy from mnistnn.parallel.jobs import prefetched  # teaching needs no joblib

_SHARDS = 2  # of a batch, which are learned from side by side
_SEED = 0
_UPDATES = "updates"  # a checkpoint's count of them


class Task(NamedTuple):
    outputs: tuple[str, ...]
    shape: tuple[int, int]  # of an example
    example: Callable[[Alphabet, Rng], LabelledStrip | Patch]
    loss: Loss


TASKS = {
    "detector": Task(DETECTOR_OUTPUTS, PATCH, random_patch, DetectorLoss()),
    "recogniser": Task(RECOGNISER_OUTPUTS, STRIP, random_strip, RecogniserLoss()),
}


class GeneratedTraining:
    """One network's run. Each update has a seed of its own, so a run that is resumed ends with the same weights."""

    def __init__(self, recipe: Recipe, checkpoint: Path) -> None:
        self.task = TASKS[recipe.name]
        self.checkpoint = checkpoint
        stats = ImageStats(self.task.shape)
        metadata = Metadata(recipe=recipe, classes=self.task.outputs, source="generated", image_stats=stats, seed=_SEED)
        self.model = Model(metadata, np.random.default_rng(_SEED))
        self.optimizer = recipe_optimizer(self.model.network, recipe.optimizer, recipe.lr)
        self.updates = np.zeros((), int)
        if checkpoint.exists():
            archive = weights.open_weights(checkpoint)
            if model_in(archive).metadata.recipe != recipe:
                raise MnistnnError(f"{checkpoint} is from another recipe. Delete it to start afresh.")
            weights.read_arrays(archive, self._state())

    def run(self, alphabet: Alphabet, threads: int | None = None) -> Iterator[Step]:
        recipe = self.model.metadata.recipe
        done = int(self.updates)
        make_batch = partial(_random_shards, self.task, alphabet, recipe.batch_size)
        # The generator makes many small calls. On our threads, they would queue for the interpreter lock.
        batches = prefetched(make_batch, range(done, updates_in(recipe)))
        # The `rng` only says that this is training: these networks draw nothing from it.
        learn = partial(compute_gradients, self.model.network, self.task.loss, rng=np.random.default_rng(0))
        for step in descend(batches, learn, self.optimizer, recipe, threads, done):
            self.updates += 1
            yield step

    def save_checkpoint(self) -> None:
        write_output(self.checkpoint, weights.pack(self.checkpoint, self.model.metadata, self._state()))

    def _state(self) -> dict[str, Array]:
        return self.model.network.arrays | memory_of(self.optimizer.parts) | {_UPDATES: self.updates}


def _random_shards(task: Task, alphabet: Alphabet, batch_size: int, update: int) -> list[Batch]:
    size = batch_size // _SHARDS
    rngs = [np.random.default_rng([_SEED, update, shard]) for shard in range(_SHARDS)]
    return [as_batch([task.example(alphabet, rng) for _ in range(size)], batch_size) for rng in rngs]


def updates_in(recipe: Recipe) -> int:
    assert recipe.samples
    return recipe.samples // recipe.batch_size


def descend(
    batches: Iterable[list[Batch]],
    learn: Callable[[Batch], Step],
    optimizer: NetworkOptimizer,
    recipe: Recipe,
    threads: int | None,
    done: int = 0,
) -> Iterator[Step]:
    """Yields after every update. The result is the same for any number of threads."""
    with thread_pool(threads) as pool:
        for update, shards in enumerate(batches, done):
            step = add_up(pool.map(learn, shards))
            progress = (update + 0.5) / updates_in(recipe)
            optimizer.step(step.gradients, lr_factor(progress, recipe.schedule.type, recipe.schedule.warmup))
            flush_subnormals(optimizer.parts, update)
            yield step


def as_batch(examples: Sequence[LabelledStrip | Patch], batch_size: int) -> Batch:
    """Narrower examples get more paper on their right."""
    height, width = max(example.pixels.shape for example in examples)
    pixels = np.zeros((len(examples), height, width), np.float32)
    for place, example in zip(pixels, examples, strict=True):
        place[:, : example.pixels.shape[1]] = example.pixels
    return Batch(pixels, np.fromiter(examples, object), 1 / batch_size)
