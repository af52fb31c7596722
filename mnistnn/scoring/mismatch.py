"""A poor score may be the fault of the data's form, which only a trained model can notice."""

import numpy as np

from mnistnn.data.dataset import Split
from mnistnn.images.pixels import PixelFormat
from mnistnn.model.model import Model, class_values
from mnistnn.nn.layers import Array

_FAR_BETTER = 0.25  # so much must a score gain, which luck does not explain
_FEWEST = 10  # images
_TRIED = 200


def find_mismatch(model: Model, split: Split, answers: Array) -> str | None:
    """Says so if the `answers` would be far better, were the data in another form."""
    to_beat = float(np.mean(answers == split.positions)) + _FAR_BETTER
    if to_beat > 1 or len(split) < _FEWEST:
        return None
    return _shifted_labels(split, answers, to_beat) or _transposed_images(model, split, to_beat)


def _shifted_labels(split: Split, answers: Array, to_beat: float) -> str | None:
    numbers = class_values(split.classes)
    if numbers.dtype.kind != "i" or len(np.unique(split.positions)) <= 2:
        return None
    for shift in 1, -1:
        share = np.mean(numbers[answers] + shift == numbers[split.positions])
        if share > to_beat:
            return (
                f"The labels look shifted by one: {share:.0%} of them are the model's answer {shift:+}. "
                "Number the classes as the training data does."
            )
    return None


def _transposed_images(model: Model, split: Split, to_beat: float) -> str | None:
    some = split.subsample(_TRIED).matched_to(model.classes)
    height, width = some.images.shape[1:]
    if height != width:
        return None
    share = np.mean(model.positions(some.images.swapaxes(1, 2)) == some.positions)
    if share <= to_beat:
        return None
    pixels = split.stats.pixels if split.stats else PixelFormat()
    other_way = "" if pixels.transposed else ",transposed"
    return (
        f"The images look transposed: the other way, {share:.0%} are read right. Add --pixels {pixels.scale}{other_way}"
    )
