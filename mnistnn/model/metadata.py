"""Everything about a model except its arrays. `docs/weights.md` describes how it is stored."""

from typing import Annotated

import msgspec
from msgspec import Meta, field

from mnistnn.core import limits
from mnistnn.model.image_stats import ImageStats
from mnistnn.model.recipe import Recipe


class Point(msgspec.Struct, frozen=True, omit_defaults=True):
    """One point of the learning curves. Loss and accuracy are running means since the point before."""

    samples: int
    epoch: float
    loss: float
    accuracy: float
    validation: float | None = None  # the accuracy on held-out images


class Metadata(msgspec.Struct, frozen=True, kw_only=True):
    recipe: Recipe
    classes: Annotated[tuple[str, ...], Meta(min_length=2, max_length=limits.CLASSES)]
    source: str
    image_stats: ImageStats = field(name="style")
    seed: Annotated[int, Meta(ge=0)] | None = None
    history: tuple[Point, ...] = ()
    temperature: Annotated[float, Meta(ge=1e-3, le=1e3)] = 1.0
    trained_on: tuple[int, ...] = ()  # the fingerprint of each training split that these weights have seen

    def held_out(self, fingerprint: int) -> tuple[tuple[str, ...], int] | None:
        """The classes and count that pick this model's validation images from a split; None if it has seen them."""
        *earlier, last = self.trained_on or [None]
        return (self.classes, self.recipe.data.validation) if last == fingerprint and last not in earlier else None
