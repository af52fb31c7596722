"""Everything about a model except its arrays. `docs/weights.md` describes how it is stored."""

from typing import Annotated, Literal

import msgspec
from msgspec import Meta, field

from mnistnn.core import limits
from mnistnn.core.data_choice import Labelling
from mnistnn.core.wording import counted, file_name
from mnistnn.images.stats import ImageStats
from mnistnn.model.recipe import Recipe


class Point(msgspec.Struct, frozen=True, omit_defaults=True):
    """One point of the learning curves. Loss and accuracy are running means since the point before."""

    samples: int
    epoch: float
    loss: float
    accuracy: float
    validation: float | None = None  # the accuracy on held-out images
    validation_loss: float | None = None


class Run(msgspec.Struct, frozen=True, kw_only=True):
    """What one run of training really did, which may be less than its recipe asked for."""

    recipe: Recipe  # after any adaptation to small data
    source: str
    labelling: Labelling = field(default_factory=Labelling)
    classes: tuple[str, ...]  # that it had images of
    images: int  # trained on
    validation: int  # held out
    validation_was_seen: bool = False  # in an earlier run
    test_splits_seen: tuple[int, ...] = ()  # the fingerprints of published ones that were mostly among the images
    samples: int  # presented; with `separate-maps`, each map is one
    epochs: float
    updates: int
    seed: int | None
    ending: Literal["finished", "all right", "stopped early"]
    notes: tuple[str, ...] = ()  # how it departed from the recipe that was asked for
    findings: tuple[str, ...] = ()  # the diagnosis of a run that went badly
    own_loss: str | None = None  # as in `Metadata`
    own_optimizer: str | None = None

    def data(self) -> str:
        """Such as "1,000 images of mnist and 2,000 drawn digits"."""
        drawn = self.recipe.data.drawn
        real = f"{counted(self.images - drawn, 'image')} of {file_name(self.source)}"
        return f"{real} and {counted(drawn, 'drawn digit')}" if drawn else real


class Metadata(msgspec.Struct, frozen=True, kw_only=True):
    recipe: Recipe
    classes: Annotated[tuple[str, ...], Meta(min_length=2, max_length=limits.CLASSES)]
    source: str
    labelling: Labelling = field(default_factory=Labelling)
    image_stats: ImageStats = field(name="style")
    seed: Annotated[int, Meta(ge=0)] | None = None
    history: tuple[Point, ...] = ()
    runs: tuple[Run, ...] = ()  # oldest first; none for imported weights, and none from before format 2
    own_loss: str | None = None  # the names of a user's own classes, which replaced the recipe's
    own_optimizer: str | None = None
    own_scores: bool = False  # whether the model cannot answer without that loss
    temperature: Annotated[float, Meta(ge=1e-3, le=1e3)] = 1.0
    trained_on: tuple[int, ...] = ()  # the fingerprint of each training split that these weights have seen

    @property
    def unrecorded_samples(self) -> int:
        """Of training in format 1, which left only its learning curves."""
        return max(0, self.history[-1].samples - sum(run.samples for run in self.runs)) if self.history else 0

    def training(self) -> str:
        """What the weights were trained on, in a few words."""
        told = [f"{run.data()} for {counted(run.epochs, 'epoch')}" for run in self.runs]
        if self.unrecorded_samples:
            told.insert(
                0, f"{counted(self.unrecorded_samples, 'sample')}{f' of {file_name(self.source)}' * (not told)}"
            )
        return ", then ".join(told) or "no record of training"

    def held_out(self, fingerprint: int) -> tuple[tuple[str, ...], int] | None:
        """The classes and count that pick this model's validation images from a split; None if it has seen them."""
        *earlier, last = self.trained_on or [None]
        return (self.classes, self.recipe.data.validation) if last == fingerprint and last not in earlier else None
