"""Training the finder and the reader, on examples that are each generated afresh and seen once."""

from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from mnistnn.core.files import write_whole
from mnistnn.core.threads import one_blas_thread
from mnistnn.data.pages.glyphs import Alphabet
from mnistnn.data.pages.patches import Patch, random_patches
from mnistnn.data.pages.strips import Strip, random_strips
from mnistnn.handwriting.networks import build_finder, build_reader
from mnistnn.model.recipe import Optimizer
from mnistnn.nn.batchnorm import EPSILON
from mnistnn.nn.layers import Array, Rng
from mnistnn.nn.losses import Loss
from mnistnn.nn.sequential import Sequential
from mnistnn.training.accumulation import Accumulated
from mnistnn.training.loop import Batch, Step, compute_gradients, train_loop
from mnistnn.training.optimizer import NetworkOptimizer
from mnistnn.training.pages.losses import FinderLoss, ReaderLoss

_BATCH, _MICRO_BATCH = 48, 16


class Lesson(NamedTuple):
    build: Callable[[Rng], Sequential]
    generate: Callable[[int, Alphabet, np.random.Generator], Sequence[Strip | Patch]]
    loss: Loss
    examples: int
    lr: float = 0.02
    optimizer: Optimizer = Optimizer(type="muon", momentum=0.9, decay=0.02, adam_lr=0.003)


LESSONS = {
    "finder": Lesson(build_finder, random_patches, FinderLoss(), 240_000),
    "reader": Lesson(build_reader, random_strips, ReaderLoss(), 720_000),
}
# Each shape of patch has batch statistics of its own, which the finder comes to lean on. So it is
# trained a little more once they have been folded into one set.
AFTER_FOLDING = {
    "finder": LESSONS["finder"]._replace(
        examples=24_000, lr=0.003, optimizer=Optimizer(type="muon", momentum=0.9, adam_lr=0.0005)
    )
}


def train_network(network: Sequential, lesson: Lesson, alphabet: Alphabet, rng: np.random.Generator) -> Iterator[Step]:
    def batches() -> Iterator[Batch]:
        for _ in range(lesson.examples // _BATCH):
            examples = lesson.generate(_BATCH, alphabet, rng)
            yield Batch(np.array([example.pixels for example in examples]), np.fromiter(examples, object), 1 / _BATCH)

    def schedule(seen: float) -> float:
        return min(seen / (50 * _BATCH), 1 - seen / lesson.examples)

    with one_blas_thread():
        optimizer = NetworkOptimizer.of(network, lesson.optimizer, lesson.lr)
        gradients = Accumulated(compute_gradients, _MICRO_BATCH)
        yield from train_loop(network, lesson.loss, optimizer, batches(), schedule, rng, gradients)


def folded(arrays: dict[str, Array]) -> dict[str, Array]:
    """Trained batch normalisation only scales and shifts each map, which its filter and a bias can do as well."""
    result = {key: array for key, array in arrays.items() if ".norm." not in key}
    for name in [key.removesuffix(".norm.mean") for key in arrays if key.endswith(".norm.mean")]:
        weight, bias, mean, variance = (arrays[f"{name}.norm.{key}"] for key in ("weight", "bias", "mean", "variance"))
        gain = weight / np.sqrt(variance + EPSILON)
        result[f"{name}.weight"] = arrays[f"{name}.weight"] * gain[:, None, None, None]
        result[f"{name}.bias"] = bias - mean * gain
    return result


def save_network(network: Sequential, path: Path) -> None:
    """In half precision, which halves the file."""
    arrays: dict[str, Any] = {key: array.astype(np.float16) for key, array in folded(network.arrays).items()}
    with write_whole(path) as file:
        np.savez(file, **arrays)
