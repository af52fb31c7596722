"""Labelled images, whatever file they came from."""

import hashlib
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import cache, cached_property
from pathlib import Path

import msgspec
import numpy as np
from numpy.typing import ArrayLike

from mnistnn.core.array_files import File, crc32
from mnistnn.core.data_choice import Labelling
from mnistnn.core.errors import MnistnnError, listing
from mnistnn.data.file_kinds import on_disk
from mnistnn.data.intake import Raw, Reader, Wanted, take_in
from mnistnn.data.labels import class_name, find_classes, unpadded
from mnistnn.images.pixels import PixelRange, given_format
from mnistnn.images.stats import ImageStats
from mnistnn.model.model import class_values
from mnistnn.nn.layers import Array


@dataclass(frozen=True, eq=False)
class Split:
    images: Array  # (count, height, width) of uint8; 0 is background and 255 is ink
    positions: Array  # (count,): each image's place in `classes`
    classes: tuple[str, ...]
    stats: ImageStats | None = None  # of the whole split as it was read, with its source's format
    places: Array | None = None  # each image's file name, or its number in the source
    unit: str = "index"  # what those numbers count
    description: str = ""  # what was found in its source, in one line

    @classmethod
    def read(cls, raw: Raw, wanted: Wanted) -> Split:
        images, stats = take_in(raw, wanted)
        positions, classes = _classes_of(raw, len(images))
        if not (wanted.stats or raw.stats):
            digits = all(name.isdigit() for name in classes)
            stats = msgspec.structs.replace(stats, pixels=msgspec.structs.replace(stats.pixels, digits=digits))
        file = Path(raw.origin)
        name = f"{file.parent.name} ({file.stem})" if file.parent.suffix == ".npz" else file.name
        size = "x".join(map(str, images.shape[1:]))
        found = "photos of writing, each cropped and centred" if raw.pictures == "writing" else stats.pixels
        description = (
            f"Read {len(images):,} images of {size} in {len(classes):,} classes from {name}: {found}. "
            f"Classes: {listing(classes)}"
        )
        if raw.places is None:
            return cls(images, positions, classes, stats, np.arange(len(images)), "index", description)
        return cls(images, positions, classes, stats, raw.places, "line", description)

    def place(self, image: int) -> str:
        """Where the user finds an image: such as `7/a.png`, `line 12` or `index 107`."""
        place = image if self.places is None else self.places[image]
        return str(place) if isinstance(place, str) else f"{self.unit} {place}"

    def __len__(self) -> int:
        return len(self.positions)

    @cached_property
    def labels(self) -> Array:
        """For users: each image's class as a number. That is the class itself if all are numbers, else its position."""
        values = class_values(self.classes)
        return values[self.positions] if values.dtype.kind == "i" else self.positions

    @property
    def names(self) -> Array:
        """Each image's class name."""
        names: Array = np.array(self.classes)[self.positions]
        return names

    @property
    def fingerprint(self) -> int:
        """Tells these images from others, under whatever name or format they come."""
        return crc32(np.ascontiguousarray(self.images).data)

    @cached_property
    def hashes(self) -> Array:
        """A 64-bit number for each image, which its copies share."""
        pixels = self.images.reshape(len(self), math.prod(self.images.shape[1:]))
        if pixels.shape[1] % 4:
            pixels = np.pad(pixels, ((0, 0), (0, -pixels.shape[1] % 4)))
        words = np.ascontiguousarray(pixels, np.uint8).view("<u4")
        multipliers = np.frombuffer(hashlib.shake_128(b"mnistnn").digest(8 * words.shape[1]), "<u8") | np.uint64(1)
        hashes: Array = np.einsum("ij,j->i", words, multipliers)  # sums of products, modulo 2**64
        return hashes

    def take(self, chosen: Array | slice) -> Split:
        places = None if self.places is None else self.places[chosen]
        return replace(self, images=self.images[chosen], positions=self.positions[chosen], places=places)

    def matched_to(self, classes: Sequence[str]) -> Split:
        """Only the images of `classes`, numbered in that order. Classes are matched by name."""
        positions = renumber(self.positions, self.classes, classes)
        matched = replace(self, positions=positions, classes=tuple(classes))
        return matched if positions.min() >= 0 else matched.take(positions >= 0)

    def first_per_class(self, count: int) -> Split:
        firsts = [np.flatnonzero(self.positions == label)[:count] for label in range(len(self.classes))]
        return self.take(np.sort(np.concatenate(firsts)))

    def is_among(self, hashes: Array) -> Array:
        """For each image. `np.isin` takes ten times as long."""
        hashes = np.sort(hashes)
        return np.asarray(hashes.searchsorted(self.hashes) < hashes.searchsorted(self.hashes, "right"))

    def without(self, hashes: Array) -> Split:
        return self.take(~self.is_among(hashes))

    def hold_out(self, count: int) -> tuple[Split, Split]:
        """The rest, and `count` images set aside. No image in the rest is a copy of one set aside.

        They are scattered, because files are often sorted by class. They are the same for every
        seed, so that runs can be compared.
        """
        order = np.random.default_rng(0).permutation(len(self))
        _, first_places, copy_of = np.unique(self.hashes[order], return_index=True, return_inverse=True)
        aside = np.sort(order[np.argsort(first_places[copy_of], kind="stable")[:count]])  # copies come together
        return self.without(self.hashes[aside]), self.take(aside)

    def subsample(self, count: int) -> Split:
        """At most `count` images from all over, the same each time."""
        return self.take(np.sort(np.random.default_rng(0).choice(len(self), min(count, len(self)), replace=False)))


@dataclass(eq=False)
class Dataset:
    """A source's splits, each read when it is first asked for."""

    source: str  # a name or a whole path, from which `load_data` finds it again
    read_train: Callable[[], Split] | None
    read_test: Callable[[], Split] | None = None
    inputs: Sequence[File] = field(default=(), repr=False)
    labelling: Labelling = field(default_factory=Labelling, repr=False)

    @cached_property
    def files(self) -> list[Path]:
        """Every file on the disk that it reads, so that no output need overwrite one."""
        return list(dict.fromkeys(map(on_disk, self.inputs)))

    @cached_property
    def train(self) -> Split:
        """The training split; for a source without splits, all of its images."""
        if self.read_train is None:
            raise MnistnnError(f"{self.source} holds test images only. Add the training files, or use other --data.")
        return self.read_train()

    @cached_property
    def test(self) -> Split | None:
        return self.read_test() if self.read_test else None

    @classmethod
    def from_arrays(cls, images: ArrayLike, labels: ArrayLike, *, pixels: PixelRange | None = None) -> Dataset:
        """From images and one label for each. `pixels` gives their background and full ink, if need be."""
        split = Split.read(Raw("The array", images, labels), Wanted(given=given_format(pixels)))
        return cls("(arrays)", lambda: split)

    @classmethod
    def from_readers(cls, source: str, readers: dict[str, Reader], wanted: Wanted, labelling: Labelling) -> Dataset:
        @cache
        def train() -> Split:
            return Split.read(readers["train"].read(wanted), wanted)

        def test() -> Split:
            """It is read as a model of the training split will read it."""
            reader = readers["test"]
            if reader.is_standard or "train" not in readers:
                return Split.read(reader.read(wanted), wanted)
            like_training = wanted._replace(stats=wanted.stats or train().stats)
            split = Split.read(reader.read(like_training), like_training)
            if wanted.stats or not set(split.classes) < set(train().classes):
                return split
            return split.matched_to(train().classes)  # a class has one position in both splits

        inputs = [file for reader in readers.values() for file in reader.files]
        inputs += map(Path, labelling.tables)
        return cls(
            source, train if "train" in readers else None, test if "test" in readers else None, inputs, labelling
        )


def _classes_of(raw: Raw, count: int) -> tuple[Array, tuple[str, ...]]:
    """As `find_classes`. The numbers of a published data set become its names for them."""
    positions, classes = find_classes(np.asarray(raw.labels), count, raw.origin, raw.label_place, raw.named_by_user)
    if entry := raw.published:
        numbers = [str(entry.first_label + place) for place in range(len(entry.classes))]
        if set(classes) <= set(numbers):
            return renumber(positions, classes, numbers), entry.classes
        if raw.is_standard:
            raise MnistnnError(f"{raw.origin} has labels that its data set does not have. Download it again.")
    return positions, classes


def renumber(labels: Array, old: Sequence[str], new: Sequence[str]) -> Array:
    """Positions in `old` become the same names' positions in `new`; -1 for a name that it lacks."""
    position = {unpadded(name): index for index, name in enumerate(new)}  # 07 is 7
    renumbered: Array = np.array([position.get(unpadded(name), -1) for name in old], np.int16)[labels]
    return renumbered


def choose_classes(wanted: Sequence[str | int], known: Sequence[str], source: str) -> tuple[str, ...]:
    """The classes that the user named, spelt as the source spells them."""
    spellings = {name.casefold(): name for name in known} | {name: name for name in known}
    chosen = []
    for name in map(class_name, wanted):
        if (found := spellings.get(name) or spellings.get(name.casefold())) is None:
            raise MnistnnError(f"{source} has no class `{name}`. Choose --classes from: {listing(known)}.")
        chosen.append(found)
    return tuple(dict.fromkeys(chosen))
