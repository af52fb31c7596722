"""Labelled images, whatever file they came from."""

import hashlib
import math
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from isal import isal_zlib

from mnistnn.core import limits
from mnistnn.core.errors import MnistnnError, listing
from mnistnn.nn.layers import Array


@dataclass(frozen=True, eq=False)
class Split:
    images: Array  # (count, height, width) of uint8; 0 is background and 255 is ink
    labels: Array  # (count,) of positions in `classes`
    classes: tuple[str, ...]

    @classmethod
    def from_names(cls, images: Array, names: Array, origin: object) -> "Split":
        """From one class name (or number) for each image."""
        if len(names) != len(images) or not len(images):
            raise MnistnnError(f"{origin} has {len(images):,} images and {len(names):,} labels. Check the files.")
        distinct = np.unique(names)
        if len(distinct) > limits.CLASSES:
            raise MnistnnError(f"{origin} has more than {limits.CLASSES:,} different labels. Are they classes?")
        spelt = [class_name(name) for name in distinct.tolist()]
        classes = tuple(sorted(set(spelt), key=natural_order))
        labels = renumber(np.searchsorted(distinct, names), spelt, classes)
        return cls(images, labels, classes)

    def __len__(self) -> int:
        return len(self.labels)

    @property
    def positions(self) -> Array:
        """(count,): each image's place in `classes`."""
        return self.labels

    @property
    def names(self) -> Array:
        """Each image's class name."""
        names: Array = np.array(self.classes)[self.labels]
        return names

    @property
    def fingerprint(self) -> int:
        """Tells these images from others, under whatever name or format they come."""
        return isal_zlib.crc32(np.ascontiguousarray(self.images).data)

    @cached_property
    def hashes(self) -> Array:
        """A 64-bit number for each image, which its copies share. Weights files store them: never change the method."""
        pixels = self.images.reshape(len(self), math.prod(self.images.shape[1:]))
        if pixels.shape[1] % 4:
            pixels = np.pad(pixels, ((0, 0), (0, -pixels.shape[1] % 4)))
        words = np.ascontiguousarray(pixels, np.uint8).view("<u4")
        multipliers = np.frombuffer(hashlib.shake_128(b"mnistnn").digest(8 * words.shape[1]), "<u8") | np.uint64(1)
        hashes: Array = np.einsum("ij,j->i", words, multipliers)  # sums of products, modulo 2**64
        return hashes

    def take(self, chosen: Array | slice) -> "Split":
        return Split(self.images[chosen], self.labels[chosen], self.classes)

    def matched_to(self, classes: Sequence[str]) -> "Split":
        """Only the images of `classes`, numbered in that order. Classes are matched by name."""
        labels = renumber(self.labels, self.classes, classes)
        matched = Split(self.images, labels, tuple(classes))
        return matched if labels.min() >= 0 else matched.take(labels >= 0)

    def first_per_class(self, count: int) -> "Split":
        firsts = [np.flatnonzero(self.labels == label)[:count] for label in range(len(self.classes))]
        return self.take(np.sort(np.concatenate(firsts)))

    def without(self, hashes: Array) -> "Split":
        return self.take(~np.isin(self.hashes, hashes))

    def hold_out(self, count: int) -> tuple["Split", "Split"]:
        """The rest, and `count` images set aside. No image in the rest is a copy of one set aside.

        They are scattered, because files are often sorted by class. They are the same for every
        seed, so that runs can be compared.
        """
        order = np.random.default_rng(0).permutation(len(self))
        _, first_places, copy_of = np.unique(self.hashes[order], return_index=True, return_inverse=True)
        aside = np.sort(order[np.argsort(first_places[copy_of], kind="stable")[:count]])  # copies come together
        return self.without(self.hashes[aside]), self.take(aside)

    def subsample(self, count: int) -> "Split":
        """At most `count` images from all over, the same each time."""
        return self.take(np.sort(np.random.default_rng(0).choice(len(self), min(count, len(self)), replace=False)))


@dataclass(eq=False)
class Dataset:
    """A source's splits, each read when it is first asked for."""

    source: str  # a name or a whole path, from which `load_data` finds it again
    read_train: Callable[[], Split] | None
    read_test: Callable[[], Split] | None = None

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
    def from_arrays(cls, images: Array, labels: Array) -> "Dataset":
        """From images of 0 to 255 (or floats of 0 to 1) and one label for each."""
        from mnistnn.core.pixels import as_images

        split = Split.from_names(as_images(np.asarray(images), "The array"), np.asarray(labels), "The data")
        return cls("(arrays)", lambda: split)


def renumber(labels: Array, old: Sequence[str], new: Sequence[str]) -> Array:
    """Positions in `old` become the same names' positions in `new`; -1 for a name that it lacks."""
    position = {name: index for index, name in enumerate(new)}
    renumbered: Array = np.array([position.get(name, -1) for name in old], np.int16)[labels]
    return renumbered


def class_name(label: object) -> str:
    """One spelling for a label: 5, 5.0, ' 5', '5,0' and '5e+00' are all '5', but '007' stays."""
    text = (label.decode(errors="replace") if isinstance(label, bytes) else str(label)).strip()
    if re.fullmatch(r"\d|\+?\d+[.,]\d+|\d([.,]\d+)?[eE][-+]?\d\d?", text):
        value = float(text.replace(",", "."))
        if value.is_integer() and value < 1e15:
            return str(int(value))
    return text


def natural_order(name: str) -> list[str]:
    """Sorts 2 before 10."""
    return [part.zfill(20) if part.isdigit() else part for part in re.split(r"(\d+)", name)]


def choose_classes(wanted: Sequence[str | int], known: Sequence[str], source: str) -> tuple[str, ...]:
    """The classes that the user named, spelt as the source spells them."""
    spellings = {name.casefold(): name for name in known} | {name: name for name in known}
    chosen = []
    for name in map(class_name, wanted):
        if (found := spellings.get(name) or spellings.get(name.casefold())) is None:
            raise MnistnnError(f"{source} has no class `{name}`. Choose --classes from: {listing(known)}.")
        chosen.append(found)
    return tuple(dict.fromkeys(chosen))
