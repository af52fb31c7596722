"""Untrained models of unusual shapes and names, with data to match."""

import numpy as np

from mnistnn.data.dataset import Dataset, Split
from mnistnn.images.stats import ImageStats
from mnistnn.model.metadata import Metadata
from mnistnn.model.model import Model
from mnistnn.model.recipe import load_recipe
from mnistnn.views.context import ViewContext

AWKWARD = ("$\\oops$", "</script><b id=injected>'\"&", "ひらがな", "a very long name " * 20)


def odd_context(recipe="dense", classes=AWKWARD, shape=(28, 28), count=120, all_right=False, **settings):
    rng = np.random.default_rng(0)
    metadata = Metadata(
        recipe=load_recipe(recipe, **settings), classes=classes, source="odd", image_stats=ImageStats(shape)
    )
    model = Model(metadata, rng)
    images = rng.integers(0, 256, (count, *shape), np.uint8)
    labels = model.positions(images) if all_right else rng.integers(0, len(classes), count, np.int16)
    return ViewContext(model, "$odd<i>.npz", Dataset("odd", None, lambda: Split(images, labels, classes)))


def many(count):
    return (*AWKWARD, *(f"class {number}" for number in range(count - len(AWKWARD))))
