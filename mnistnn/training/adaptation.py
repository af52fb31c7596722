"""Recipes are written for MNIST. These changes suit them to smaller images and to uneven classes."""

import math

import numpy as np
from msgspec.structs import replace

from mnistnn.core.errors import listing
from mnistnn.data.dataset import Split
from mnistnn.model.layer_specs import Conv, LayerSpec, MaxPool, Patches
from mnistnn.model.recipe import Recipe

_WRITTEN_FOR = 28  # pixels a side
_SMALL = 24  # below this, the built-in CNNs run out of pixels
_SMALLEST_MAP = 3
_RARE = 0.25  # of the size of the mean class


def shrunk_to_fit(recipe: Recipe, image_shape: tuple[int, ...]) -> Recipe:
    """For small images: convolutions are padded, pools leave at least 3×3, and patches and distortions shrink too."""
    side = min(image_shape)
    if not recipe.shrink_to_fit or side >= _SMALL:
        return recipe
    share = side / _WRITTEN_FOR
    augment = recipe.augment
    augment = replace(augment, **{key: getattr(augment, key) * share for key in ("shift", "elastic", "thicken")})
    layers: list[LayerSpec] = []
    for layer in recipe.layers:
        if isinstance(layer, Conv):
            layers.append(replace(layer, padding="same"))
        elif isinstance(layer, Patches):
            layers.append(replace(layer, size=math.ceil(layer.size * share)))
        elif isinstance(layer, MaxPool) and isinstance(layer.window, int):
            if (window := min(layer.window, side // _SMALLEST_MAP)) > 1:
                layers.append(MaxPool(window))
                side //= window
        else:
            layers.append(layer)
    if (layers, augment) == (recipe.layers, recipe.augment):
        return recipe
    return replace(recipe, layers=layers, augment=augment, shrink_to_fit=False)


def with_rare_classes_repeated(split: Split) -> tuple[Split, str | None]:
    """A class that is seldom shown is cheapest never to answer, so its images are shown more often."""
    counts = np.bincount(split.positions)
    repeats = (_RARE * counts[counts > 0].mean() // counts.clip(1)).clip(1).astype(int)
    if not len(rare := np.flatnonzero((repeats > 1) & (counts > 0))):
        return split, None
    told = listing((f"{split.classes[label]} ({counts[label]:,} images, {repeats[label]} times)" for label in rare), 5)
    repeated = split.take(np.arange(len(split)).repeat(repeats[split.positions]))
    return repeated, f"Rare classes are repeated in each epoch: {told}. More images of them would help most."
