"""Finds a data set among files of arrays: tables, IDX and .npy files, and the arrays in an .npz.

Content tells images from labels. The words in their names tell which belong together, and which are for testing.
"""

import hashlib
from collections.abc import Iterator
from functools import partial
from itertools import islice
from pathlib import Path, PurePath
from typing import NamedTuple

import numpy as np

from mnistnn.core.array_files import check_size, open_unzipped, pickled, read_npy_header
from mnistnn.core.errors import MnistnnError, listing, warn
from mnistnn.data.array_file import LABEL_WORDS, ArrayFile
from mnistnn.data.catalogue import CATALOGUE
from mnistnn.data.file_kinds import Listing, files_in_zip, kind_of, on_disk
from mnistnn.data.intake import Raw, Reader, Wanted
from mnistnn.data.names import words_of
from mnistnn.images.changes import Changes
from mnistnn.images.shapes import as_grey
from mnistnn.nn.layers import Array
lazy from mnistnn.data.parquet import ParquetFiles
lazy from mnistnn.data.tables import read_label_table

_TURNED_AT_ONCE = 4096  # images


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
        self._tell_of_faults(images)
        if self._is_one_file_for_each_class(images):
            return {"train": _by_class(images, source)}
        training = _of_split(images, "train") or _of_split(images, None)
        testing = _of_split(images, "test") or _of_split(images, "validation")
        readers = {}
        for split, candidates in ("train", training), ("test", testing):
            if not candidates:
                continue
            if reader := self._reader(candidates, source, published):
                readers[split] = reader
            elif not readers:
                raise self._unlabelled(candidates[0])
            elif candidates[0].kind != "text":  # Kaggle's test.csv is meant to have none
                warn(f"{candidates[0].file} has no labels, so it is no test split.")
        return readers

    def refuse_objects(self) -> None:
        for array in self.found:
            if array.kind == "npy":
                with open_unzipped(array.file) as stream:
                    if read_npy_header(stream, array.file).dtype.hasobject:
                        raise pickled(array.file)

    def _tell_of_faults(self, images: list[ArrayFile]) -> None:
        suffixes = {array.name.suffix for array in images}
        for name, fault in self.faults.items():
            if name.suffix in suffixes:
                warn(f"Left out: {fault}")

    def _is_one_file_for_each_class(self, images: list[ArrayFile]) -> bool:
        """Side by side, with no labels anywhere. One of the classes may well be `train`."""
        side_by_side = len({each.name.parent for each in images}) == 1
        if not side_by_side or all(each.split for each in images) or any(each.has_labels for each in self.found):
            return False
        return _are_named_for_classes(images) and not any(self._with_labels(images))

    def _reader(self, candidates: list[ArrayFile], source: object, published: str | None) -> Reader | None:
        labelled = list(islice(self._with_labels(candidates), 2))
        if len(labelled) > 1:
            raise MnistnnError(
                f"{source} holds several data sets ({listing(each.name for each in candidates)}). Give --data one "
                "file or folder, or the start that one set's names share. In an .npz, use x_train and x_test."
            )
        if not labelled:
            files = [each for each in _of_split(self.found, candidates[0].split) if each.has_images]
            return _by_class(files, source) if _are_named_for_classes(files) else None
        images, labels = labelled[0]
        if images.kind == "parquet":
            shards = [each.file for each in self.found if each.words == images.words]
            return Reader(ParquetFiles(shards).read, shards)
        files_read = [images.file, (labels or images).file]
        return Reader(partial(_read, images, labels, published), files_read, is_standard=bool(published))

    def _with_labels(self, candidates: list[ArrayFile]) -> Iterator[tuple[ArrayFile, ArrayFile | None]]:
        everyones = _one_copy([array for array in self.found if array.has_labels])
        for images in candidates:
            if images.holds_its_labels:
                yield images, None
                continue
            labels = _of_split(everyones, images.split)
            own = [each for each in labels if each.subject == images.subject]
            own = own or [each for each in labels if _go_together(images, each)]
            if len(own) == 1:
                yield images, own[0]

    def _unlabelled(self, images: ArrayFile) -> MnistnnError:
        faults = (fault for name, fault in self.faults.items() if LABEL_WORDS & set(words_of(name)))
        return next(faults, None) or MnistnnError(
            f"{images.file} has images but no labels, so there is nothing to learn from or to score against. "
            "Keep them beside it under the same name, with `labels` for `images` or `y` for `x`; or give a folder "
            "with one file for each class. To read images without labels, use: mnistnn predict"
        )


def labels_beside(path: Path) -> list[ArrayFile]:
    """In the files beside it that are named as labels, as `y_train.npy` is beside `x_train.npy`."""
    beside = [each for each in sorted(path.parent.iterdir()) if LABEL_WORDS & set(words_of(each.name)) and each != path]
    arrays = Arrays.among({PurePath(each.name): each for each in beside if each.is_file() and each.name[0] != "."})
    return [array for array in arrays.found if array.has_labels]


def _of_split(arrays: list[ArrayFile], split: str | None) -> list[ArrayFile]:
    return [array for array in arrays if array.split == split]


def _are_named_for_classes(files: list[ArrayFile]) -> bool:
    named_as_images = any({"images", "imgs", "arr"} & set(words_of(each.name.name)) for each in files)
    return len(files) > 1 and not named_as_images


def _by_class(files: list[ArrayFile], source: object) -> Reader:
    return Reader(partial(_read_by_class, files, source), [each.file for each in files])


def _one_copy(arrays: list[ArrayFile]) -> list[ArrayFile]:
    """Of those that differ only in their format, the one of the shortest name."""
    longest_first = sorted(arrays, key=lambda array: -len(str(array.name)))
    copies = {(each.split, each.subject, each.kind): each for each in longest_first}
    return [array for array in arrays if array in copies.values()]


def _go_together(images: ArrayFile, labels: ArrayFile) -> bool:
    """Though their names differ: in numbers only (`train 60k x 784`), or at will within one .npz."""
    if images.name.parent == labels.name.parent and images.name.parent.suffix.lower() == ".npz":
        return images.shape[0] == labels.shape[0] or images.shape[-1] in labels.shape
    return all(word[0].isdigit() for word in images.subject ^ labels.subject) and labels.named_as_labels


def _read(images: ArrayFile, labels: ArrayFile | None, published: str | None, wanted: Wanted) -> Raw:
    raw = images.read(wanted)
    if labels:
        raw = raw._replace(labels=_read_labels(labels, len(np.asarray(raw.values))))
    name = published or images.emnist_set or _known_by_hash(labels)
    if not name:
        return raw
    if images.kind != "idx":
        return raw._replace(published=CATALOGUE[name])
    values = np.asarray(raw.values)
    if raw.on_their_side and values.ndim == 3:
        for start in range(0, len(values), _TURNED_AT_ONCE):  # in place, since EMNIST is large
            piece = values[start : start + _TURNED_AT_ONCE]
            piece[...] = piece.swapaxes(1, 2)
    return raw._replace(published=CATALOGUE[name], is_standard=values.dtype == np.uint8, on_their_side=False)


def _read_labels(labels: ArrayFile, count: int) -> Array:
    if labels.kind == "text":
        return read_label_table(labels.file, count)
    array = labels.array()
    is_qmnist = labels.kind == "idx" and array.shape[1:] == (8,)  # it has the class in the first of its columns
    return array[:, 0] if is_qmnist else array


def _known_by_hash(labels: ArrayFile | None) -> str | None:
    """MNIST, Fashion and KMNIST share their files' names, so the labels' hash tells them apart."""
    if not labels or labels.kind != "idx":
        return None
    with open_unzipped(labels.file) as stream:
        digests = {hashlib.sha256(content).hexdigest() for content in (labels.file.read_bytes(), stream.read())}
    for name, entry in CATALOGUE.items():
        if any(digests & {file.sha256, file.unzipped_sha256} for file in entry.archives):
            return name
    # KMNIST has no published hash once it is unzipped, as torchvision keeps it.
    return "kmnist" if "kmnist" in map(str.lower, on_disk(labels.file).resolve().parts[-3:-1]) else None


def _read_by_class(files: list[ArrayFile], source: object, wanted: Wanted) -> Raw:
    """One file for each class, as Quick, Draw! has them."""
    parts: list[Array] = []
    changes = Changes()
    for file in files:
        parts.append(as_grey(np.asarray(file.read(wanted).values), file.file, changes))
        check_size(source, sum(part.nbytes for part in parts))
        if parts[-1].shape[1:] != parts[0].shape[1:]:
            raise MnistnnError(f"{file.file} and {files[0].file} have images of different sizes. Remove one.")
    names = [each.name.stem.removeprefix("full_numpy_bitmap_") for each in files]
    labels = np.repeat(names, [len(part) for part in parts])
    return Raw(str(source), np.concatenate(parts), labels, changes=changes, named_by_user=True)
