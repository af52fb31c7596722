"""Finds a data set among files of arrays: tables, IDX and .npy files, and the arrays in an .npz.

Content tells images from labels. The words in their names tell which belong together, and which are for testing.
"""

import hashlib
import math
import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import islice
from pathlib import Path, PurePath
from typing import NamedTuple

import numpy as np

from mnistnn.core.array_files import File, check_size, open_unzipped, read_npy, read_npy_header
from mnistnn.core.errors import MnistnnError, listing, warn
from mnistnn.data.catalogue import CATALOGUE
from mnistnn.data.file_kinds import Kind, Listing, files_in_zip, kind_of, on_disk, start_of
from mnistnn.data.idx import read_idx, read_idx_header
from mnistnn.data.intake import Raw, Reader
from mnistnn.images.pixels import PixelFormat, as_grey
from mnistnn.nn.layers import Array
lazy from mnistnn.data.tables import TableFile, read_label_table

SPLIT_WORDS = {
    **dict.fromkeys(("train", "training", "tra", "trn"), "train"),
    **dict.fromkeys(("test", "testing", "t10k", "tes", "tst"), "test"),
    **dict.fromkeys(("val", "valid", "validation"), "validation"),
}
_LABEL_WORDS = {"y", "label", "labels", "lbl", "lbls", "target", "targets"}
_IMAGE_WORDS = {"x", "image", "images", "img", "imgs", "data", "features", "inputs", "pixels"}
_FORMAT_WORD = re.compile(r"idx\d|ubyte|int|gz|gzip|zip|np[yz]|[ct]sv|txt|raw|set")
_ROW_OF_NUMBERS = rb'(?<![\d.])(?:[-+\d.eE"]++[,;|\t ]++){%d}'


@dataclass(eq=False)
class ArrayFile:
    name: PurePath  # within the source
    file: File
    kind: Kind

    @cached_property
    def words(self) -> list[str]:
        return _words(self.name)

    @cached_property
    def split(self) -> str | None:
        return next((SPLIT_WORDS[word] for word in reversed(self.words) if word in SPLIT_WORDS), None)

    @cached_property
    def subject(self) -> frozenset[str]:
        """The words that it shares with the other files of its data set."""
        rest = set(self.words) - SPLIT_WORDS.keys() - _LABEL_WORDS - _IMAGE_WORDS
        return frozenset(word for word in rest if word.isdigit() or not _FORMAT_WORD.fullmatch(word))

    @cached_property
    def shape(self) -> tuple[int, ...]:
        if self.kind == "text":
            return ()
        with open_unzipped(self.file) as stream:
            return (read_idx_header if self.kind == "idx" else read_npy_header)(stream, self.file)[0]

    @cached_property
    def has_images(self) -> bool:
        if self.kind == "text":
            fewest = 63 if self.named_as_labels else 15  # one-hot labels make rows of numbers too
            return bool(re.search(_ROW_OF_NUMBERS % fewest, start_of(self.file).replace(b"\0", b"")))
        width = self.shape[1] if len(self.shape) == 2 and not self.named_as_labels else 0
        return len(self.shape) > 2 or width > 100 or (width > 10 and math.isqrt(width) ** 2 == width)

    @cached_property
    def has_labels(self) -> bool:
        return not self.has_images and (self.named_as_labels or len(self.shape) in (1, 2))

    @cached_property
    def named_as_labels(self) -> bool:
        return next((word in _LABEL_WORDS for word in self.words[::-1] if word in _LABEL_WORDS | _IMAGE_WORDS), False)

    @cached_property
    def table(self) -> TableFile:
        return TableFile(self.file)

    def read(self) -> Raw:
        """Its images, and for a table what stands beside them."""
        if self.kind == "text":
            raw = self.table.read()
            del self.table  # its lines take more memory than its images
        else:
            raw = Raw(str(self.file), self.array())
        return raw._replace(on_their_side="emnist" in self.words)

    def array(self) -> Array:
        if self.kind == "idx":
            return read_idx(self.file)
        with open_unzipped(self.file) as stream:
            return read_npy(stream, self.file)


class Arrays(NamedTuple):
    found: list[ArrayFile]
    faults: dict[PurePath, MnistnnError]  # what is wrong with each other file

    @classmethod
    def among(cls, files: Listing, depth: int = 2) -> Arrays:
        """With each zip or .npz opened, and any within those."""
        arrays = cls([], {})
        for name, file in files.items():
            try:
                if (kind := kind_of(file)) != "zip":
                    arrays.found.append(ArrayFile(name, file, kind))
                elif depth and PurePath("mnistnn.npy") not in (members := files_in_zip(file)):  # not weights
                    inner = cls.among({name / member: each for member, each in members.items()}, depth - 1)
                    arrays.found.extend(inner.found)
                    arrays.faults.update(inner.faults)
            except MnistnnError as error:
                arrays.faults[name] = error
        return arrays

    @property
    def images(self) -> list[ArrayFile]:
        """One copy of each: folders often hold a file beside its .gz, and IDX files beside the same as tables."""
        return _one_copy([array for array in self.found if array.has_images])

    def readers(self, source: object, published: str | None = None) -> dict[str, Reader]:
        """For "train" and "test", as far as they are there. `published` is the set's name, if the caller knows it."""
        images = [array for array in self.images if array.kind == "idx"] or self.images
        readers = {}
        for split, other in ("train", None), ("test", "validation"):
            candidates = [each for each in images if each.split == split] or [e for e in images if e.split == other]
            if reader := self._reader(candidates, source, published):
                readers[split] = reader
            elif candidates and not readers:
                raise self._unlabelled(candidates[0])
            elif candidates and candidates[0].kind != "text":  # Kaggle's test.csv is meant to have none
                warn(f"{candidates[0].file} has no labels, so it is no test split.")
        suffixes = {array.name.suffix for array in images}
        for name, fault in self.faults.items():
            if name.suffix in suffixes:
                warn(f"Left out: {fault}")
        return readers

    def _reader(self, candidates: list[ArrayFile], source: object, published: str | None) -> Reader | None:
        labelled = list(islice(self._with_labels(candidates), 2))
        if len(labelled) > 1:
            raise MnistnnError(
                f"{source} holds several data sets ({listing(each.name for each in candidates)}). Give --data one "
                "file or folder, or the start that one set's names share. In an .npz, use x_train and x_test."
            )
        if labelled:
            images, labels = labelled[0]
            return Reader(partial(_read, images, labels, published), [images.file, (labels or images).file])
        files = [each for each in self.found if each.has_images and candidates and each.split == candidates[0].split]
        if len(files) > 1 and not any(set(_words(each.name.name)) & {"images", "imgs", "arr"} for each in files):
            return Reader(partial(_read_by_class, files, source), [each.file for each in files])
        return None

    def _with_labels(self, candidates: list[ArrayFile]) -> Iterator[tuple[ArrayFile, ArrayFile | None]]:
        everyones = _one_copy([array for array in self.found if array.has_labels])
        for images in candidates:
            if images.kind == "text" and images.table.layout.label:
                yield images, None
                continue
            labels = [each for each in everyones if each.split == images.split]
            own = [each for each in labels if each.subject == images.subject]
            own = own or [each for each in labels if _go_together(images, each)]
            if len(own) == 1:
                yield images, own[0]

    def _unlabelled(self, images: ArrayFile) -> MnistnnError:
        faults = (fault for name, fault in self.faults.items() if _LABEL_WORDS & set(_words(name)))
        return next(faults, None) or MnistnnError(
            f"{images.file} has images but no labels, so there is nothing to learn from or to score against. "
            "Keep them beside it under the same name, with `labels` for `images` or `y` for `x`; or give a folder "
            "with one file for each class. To read images without labels, use: mnistnn predict"
        )


def labels_beside(path: Path) -> list[ArrayFile]:
    """In the files beside it that are named as labels, as `y_train.npy` is beside `x_train.npy`."""
    beside = [each for each in sorted(path.parent.iterdir()) if _LABEL_WORDS & set(_words(each.name)) and each != path]
    arrays = Arrays.among({PurePath(each.name): each for each in beside if each.is_file() and each.name[0] != "."})
    return [array for array in arrays.found if array.has_labels]


def _words(name: object) -> list[str]:
    """Of `Xtrain/trainLabels.npy`: x, train, train, labels, npy."""
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", str(name)).lower()
    return re.findall(r"[^\W_]+", re.sub(r"(?<![a-z])([xy]?)(train|test)([xy]?)(?![a-z])", r"\1 \2 \3 ", spaced))


def _one_copy(arrays: list[ArrayFile]) -> list[ArrayFile]:
    """Of those that differ only in their format, the one of the shortest name."""
    longest_first = sorted(arrays, key=lambda array: -len(str(array.name)))
    copies = {(each.split, each.subject, each.kind): each for each in longest_first}
    return [array for array in arrays if array in copies.values()]


def _go_together(images: ArrayFile, labels: ArrayFile) -> bool:
    """Though their names differ: in numbers only (`train 60k x 784`), or at will within one .npz."""
    if images.name.parent == labels.name.parent and images.name.parent.suffix.lower() == ".npz":
        return images.shape[0] == labels.shape[0]
    return all(word[0].isdigit() for word in images.subject ^ labels.subject) and labels.named_as_labels


def _read(images: ArrayFile, labels: ArrayFile | None, published: str | None) -> Raw:
    raw = images.read()
    if labels and labels.kind == "text":
        raw = raw._replace(labels=read_label_table(labels.file, len(np.asarray(raw.values))))
    elif labels:
        array = labels.array()
        qmnist = labels.kind == "idx" and array.shape[1:] == (8,)  # it has the class in the first of its columns
        raw = raw._replace(labels=array[:, 0] if qmnist else array)
    if not (name := published or _recognise(images, labels)):
        return raw
    if images.kind != "idx":
        return raw._replace(published=CATALOGUE[name])
    values = as_grey(raw.values, raw.origin)
    if name.startswith("emnist"):
        for start in range(0, len(values), 4096):  # stored on their side; set upright piece by piece
            values[start : start + 4096] = values[start : start + 4096].swapaxes(1, 2)
    return raw._replace(published=CATALOGUE[name], pixels=PixelFormat())


def _recognise(images: ArrayFile, labels: ArrayFile | None) -> str | None:
    """EMNIST by its files' names. MNIST, Fashion and KMNIST share theirs, so the labels' hash tells them apart."""
    emnist = (name for name in CATALOGUE if name.startswith("emnist") and name in "-".join(images.words))
    if (name := next(emnist, None)) or not labels or labels.kind != "idx":
        return name
    with open_unzipped(labels.file) as stream:
        digests = {hashlib.sha256(content).hexdigest() for content in (labels.file.read_bytes(), stream.read())}
    for name, entry in CATALOGUE.items():
        if any(digests & {file.sha256, file.unzipped_sha256} for file in entry.archives):
            return name
    # KMNIST has no published hash once it is unzipped, as torchvision keeps it.
    return "kmnist" if "kmnist" in map(str.lower, on_disk(labels.file).resolve().parts[-3:-1]) else None


def _read_by_class(files: list[ArrayFile], source: object) -> Raw:
    """One file for each class, as Quick, Draw! has them."""
    parts: list[Array] = []
    for file in files:
        parts.append(as_grey(file.read().values, file.file))
        check_size(source, sum(part.nbytes for part in parts))
        if parts[-1].shape[1:] != parts[0].shape[1:]:
            raise MnistnnError(f"{file.file} and {files[0].file} have images of different sizes. Remove one.")
    names = [each.name.stem.removeprefix("full_numpy_bitmap_") for each in files]
    return Raw(str(source), np.concatenate(parts), np.repeat(names, [len(part) for part in parts]), named_by_user=True)
