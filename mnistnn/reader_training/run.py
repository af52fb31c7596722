"""Training the detector and the recogniser, on examples that are each generated afresh and seen once."""

from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from mnistnn.core.files import write_whole
from mnistnn.handwriting.networks import build_detector, build_recogniser
from mnistnn.model.recipe import Optimizer
from mnistnn.nn.batchnorm import EPSILON
from mnistnn.nn.layers import Array, Rng
from mnistnn.nn.losses import Loss
from mnistnn.nn.sequential import Sequential
from mnistnn.parallel.threads import one_blas_thread
from mnistnn.reader_training.glyphs import Alphabet
from mnistnn.reader_training.losses import DetectorLoss, RecogniserLoss
from mnistnn.reader_training.patches import Patch, random_patches
from mnistnn.reader_training.strips import LabelledStrip, random_strips
from mnistnn.training.accumulation import Accumulated
from mnistnn.training.loop import Batch, Step, compute_gradients, train_loop
from mnistnn.training.optimizer import recipe_optimizer

_BATCH = 48
_MICRO_BATCH = 16


class TrainingConfig(NamedTuple):
    build: Callable[[Rng], Sequential]
    generate: Callable[[int, Alphabet, np.random.Generator], Sequence[LabelledStrip | Patch]]
    loss: Loss
    examples: int
    lr: float = 0.02
    optimizer: Optimizer = Optimizer(type="muon", momentum=0.9, decay=0.02, adam_lr=0.003)


CONFIGS = {
    "detector": TrainingConfig(build_detector, random_patches, DetectorLoss(), 240_000),
    "recogniser": TrainingConfig(build_recogniser, random_strips, RecogniserLoss(), 720_000),
}
# Each shape of patch has batch statistics of its own, which the detector comes to lean on. So it is
# trained a little more once they have been folded into one set.
AFTER_FOLDING = {
    "detector": CONFIGS["detector"]._replace(
        examples=24_000, lr=0.003, optimizer=Optimizer(type="muon", momentum=0.9, adam_lr=0.0005)
    )
}


def train_network(
    network: Sequential, config: TrainingConfig, alphabet: Alphabet, rng: np.random.Generator
) -> Iterator[Step]:
    def batches() -> Iterator[Batch]:
        for _ in range(config.examples // _BATCH):
            examples = config.generate(_BATCH, alphabet, rng)
            yield Batch(np.array([example.pixels for example in examples]), np.fromiter(examples, object), 1 / _BATCH)

    def schedule(seen: float) -> float:
        return min(seen / (50 * _BATCH), 1 - seen / config.examples)

    with one_blas_thread:
        optimizer = recipe_optimizer(network, config.optimizer, config.lr)
        gradients = Accumulated(compute_gradients, _MICRO_BATCH)
        yield from train_loop(network, config.loss, optimizer, batches(), schedule, rng, gradients)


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
