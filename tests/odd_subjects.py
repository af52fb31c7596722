"""Untrained models of unusual shapes and names, with data to match."""

import numpy as np

from mnistnn.data.dataset import Dataset, Split
from mnistnn.model import Info, Model
from mnistnn.recipe import load_recipe
from mnistnn.style import Style
from mnistnn.views.subject import Subject

AWKWARD = ("$\\oops$", "</script><b id=injected>'\"&", "ひらがな", "a very long name " * 20)


def odd_subject(recipe="dense", classes=AWKWARD, shape=(28, 28), count=120, all_right=False, **settings):
    rng = np.random.default_rng(0)
    info = Info(recipe=load_recipe(recipe, **settings), classes=classes, source="odd", style=Style(shape))
    model = Model(info, rng)
    images = rng.integers(0, 256, (count, *shape), np.uint8)
    labels = model.labels(images) if all_right else rng.integers(0, len(classes), count, np.int16)
    return Subject(model, "$odd<i>.npz", Dataset("odd", None, lambda: Split(images, labels, classes)))


def many(count):
    return (*AWKWARD, *(f"class {number}" for number in range(count - len(AWKWARD))))
