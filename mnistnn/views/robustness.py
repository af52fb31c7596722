"""How accuracy falls when the images are shifted, turned or made noisy."""

from typing import NamedTuple

import numpy as np

from mnistnn.data.augmentation import affine_maps, warp
from mnistnn.data.dataset import Split
from mnistnn.model.model import Model
from mnistnn.nn.layers import Array
from mnistnn.scoring.metrics import wilson_interval

_MOST_IMAGES = 1000
_FEWEST_IMAGES = 100
# Between those two, large networks and large images get fewer, so that the work stays about the same.
_MULTIPLICATIONS = 1e9
_PIXELS = 1e6


class Perturbation(NamedTuple):
    """One kind of disturbance at rising amounts, the first of them none."""

    name: str
    unit: str
    amounts: list[int]
    accuracies: list[float]
    intervals: list[tuple[float, float]]
    examples: list[Array]  # one image at each amount


def affordable_images(model: Model, split: Split) -> int:
    affordable = min(_MULTIPLICATIONS / model.size.multiplications, _PIXELS / split.images[0].size)
    return min(len(split), max(_FEWEST_IMAGES, min(_MOST_IMAGES, int(affordable) // 100 * 100)))


def measure_robustness(model: Model, split: Split, count: int | None = None) -> tuple[list[Perturbation], int]:
    """The results, and the number of images behind each. They are the same images for every amount."""
    count = count or affordable_images(model, split)
    sample = split.hold_out(count)[1].matched_to(model.classes)
    pixel = max(1, round(max(split.images.shape[1:]) / 28))

    def correct(images: Array) -> int:
        return int((model.positions(images) == sample.positions).sum())

    results = []
    undisturbed = correct(sample.images)
    for name, unit, disturb, step in (
        ("Shift", "pixels", shift, pixel),
        ("Rotation", "degrees", rotate, 10),
        ("Noise", "deviation, of 255", add_noise, 25),
    ):
        amounts = [step * n for n in range(5)]
        counts = [undisturbed]
        examples = [sample.images[0]]
        for amount in amounts[1:]:
            images = np.rint(disturb(sample.images, amount)).clip(0, 255).astype(np.uint8)
            counts.append(correct(images))
            examples.append(images[0].copy())
        intervals = [wilson_interval(right, count) for right in counts]
        results.append(Perturbation(name, unit, amounts, [right / count for right in counts], intervals, examples))
    return results, count


def shift(images: Array, pixels: int) -> Array:
    """Right, left, down and up, in turn."""
    height, width = images.shape[1:]
    framed = np.pad(images, ((0, 0), (pixels, pixels), (pixels, pixels)))
    shifted = np.empty_like(images)
    for turn, (top, left) in enumerate(np.array([(1, 0), (1, 2), (0, 1), (2, 1)]) * pixels):
        shifted[turn::4] = framed[turn::4, top : top + height, left : left + width]
    return shifted


def rotate(images: Array, degrees: int) -> Array:
    """One way and the other, in turn."""
    one = np.ones(len(images))
    zero = np.zeros(len(images))
    return warp(images, affine_maps(np.resize([degrees, -degrees], len(images)), (one, one), zero, (zero, zero)))


def add_noise(images: Array, deviation: int) -> Array:
    noisy: Array = images + deviation * np.random.default_rng(0).standard_normal(images.shape, np.float32)
    return noisy
