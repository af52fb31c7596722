"""A poor score may be the fault of the data's form, which only a trained model can notice."""

import numpy as np

from mnistnn.data.dataset import Split
from mnistnn.model.model import Model, class_values
from mnistnn.nn.layers import Array

# Scores.
_POOR = 0.5
_FAR_BETTER = 0.7


def find_mismatch(model: Model, split: Split, answers: Array) -> str | None:
    """Says so if the `answers` are mostly wrong, but would be mostly right were the data in another form."""
    if np.mean(answers == split.positions) >= _POOR or len(split) < 10:
        return None
    numbers = class_values(split.classes)
    for shift in (1, -1) if numbers.dtype.kind == "i" and np.count_nonzero(np.bincount(split.positions)) > 2 else ():
        if (share := np.mean(numbers[answers] + shift == numbers[split.positions])) > _FAR_BETTER:
            return (
                f"The labels look shifted by one: {share:.0%} of them are the model's answer {shift:+}. "
                "Number the classes as the training data does."
            )
    some = split.subsample(200).matched_to(model.classes)
    if some.images.shape[1] == some.images.shape[2]:
        share = np.mean(model.positions(some.images.swapaxes(1, 2)) == some.positions)
        if share > _FAR_BETTER:
            other_way = "" if split.pixels.transposed else ",transposed"
            pixels = f"{split.pixels.background:g}..{split.pixels.ink:g}{other_way}"
            return f"The images look transposed: the other way, {share:.0%} are read right. Add --pixels {pixels}"
    return None
