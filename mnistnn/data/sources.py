"""Finds the data set that a `--data` argument stands for."""

import math
import os
from collections.abc import Sequence
from pathlib import Path, PurePath

import numpy as np

from mnistnn.core.data_choice import DataChoice, Labelling
from mnistnn.core.errors import MnistnnError, listing, suggestion, warn
from mnistnn.data.array_file import ArrayFile
from mnistnn.data.array_sets import Arrays, labels_beside
from mnistnn.data.catalogue import CATALOGUE, DEBIAN_FASHION, PACKAGED_MNIST, cache_folder
from mnistnn.data.dataset import Dataset
from mnistnn.data.file_kinds import Listing, files_in_folder, files_in_zip, kind_of
from mnistnn.data.intake import Reader, Wanted, take_in
from mnistnn.images.pixels import PixelRange, given_format
from mnistnn.images.stats import ImageStats
from mnistnn.nn.layers import Array
lazy from mnistnn.data.picture_labels import refuse_list_of_pictures
lazy from mnistnn.data.picture_layout import picture_readers, without_pictures

_TABLES = ".csv", ".tsv", ".tab", ".txt", ".gz", ".xlsx", ".xls", ".arff", ".mat", ".parquet", ".npz"


def open_data(choice: DataChoice, stats: ImageStats | None = None) -> Dataset:
    source = choice.source
    labelling = choice.labelling
    assert source is not None
    wanted = Wanted(stats, given_format(choice.pixels))
    path = Path(os.path.expanduser(source))  # noqa: PTH111 (pathlib would refuse a file named ~x.csv)
    name = source.lower() if isinstance(source, str) else ""
    if name in CATALOGUE and (name == source or not path.exists()) and not labelling:
        return Dataset.from_readers(name, _published(name), wanted, labelling)
    readers = _readers_at(path, labelling)
    tables = tuple(str(Path(table).resolve()) for table in labelling.tables)
    return Dataset.from_readers(str(path.resolve()), readers, wanted, Labelling(tables, labelling.pattern))


def load_data(
    source: str | Path = "mnist",
    stats: ImageStats | None = None,
    *,
    pixels: PixelRange | None = None,
    labels: str | Path | Sequence[str | Path] = (),
    label_pattern: str | None = None,
) -> Dataset:
    """A data set by name, or from a file, folder or zip of tables, arrays or pictures.

    With a model's `stats`, the images are read as that model reads them. `pixels` gives their background and full
    ink. Pictures that lie in no folder of their class get their labels from tables, or from a part of their names.
    """
    tables = [labels] if isinstance(labels, str | Path) else labels
    return open_data(DataChoice(source, pixels, Labelling(tuple(map(str, tables)), label_pattern)), stats)


def holds_rows(path: Path) -> bool:
    """Whether `read_unlabelled` is the one to read this file, or to say what is wrong with it."""
    try:
        return kind_of(path) != "text" or path.suffix.lower() in _TABLES or ArrayFile(path, path, "text").has_images
    except MnistnnError:
        return path.suffix.lower() in _TABLES


def read_unlabelled(path: Path, stats: ImageStats, pixels: PixelRange | None = None) -> tuple[Array, list[str] | None]:
    """For a model to answer: the images in a table or a file of one array, and the table's own ids for them."""
    arrays = _arrays_in(path)
    found = arrays.images or [
        array for array in arrays.found if array.shape in (stats.shape, (math.prod(stats.shape),))
    ]
    if len(found) != 1:
        held = f"several arrays of images ({listing(each.name.stem for each in found)})" if found else "no images"
        raise MnistnnError(f"{path} holds {held}. Give a file with just one.")
    wanted = Wanted(stats, given_format(pixels))
    raw = found[0].read(wanted)
    if np.shape(raw.values) in (stats.shape, (math.prod(stats.shape),)):  # one image alone
        raw = raw._replace(values=np.asarray(raw.values)[np.newaxis])
    return take_in(raw, wanted)[0], raw.ids


def _readers_at(path: Path, labelling: Labelling) -> dict[str, Reader]:
    files = _files_at(path)
    if labelling:
        if files is None or not (readers := picture_readers(path, files, labelling)):
            raise MnistnnError(f"--labels and --label-pattern are for a folder or zip of pictures, and {path} is none.")
        return readers
    return _in_file(path) if files is None else _in_folder(path, files)


def _published(name: str) -> dict[str, Reader]:
    if name == "mnist":  # it comes with the package, so no state of the cache can get in the way of the main job
        folders = [PACKAGED_MNIST]
    else:  # ours, torchvision's and Debian's
        cache = cache_folder()
        ours = CATALOGUE[name].folder
        theirs = "FashionMNIST" if name == "fashion" else ours.upper()
        folders = [cache / ours, cache / theirs / "raw", *[DEBIAN_FASHION] * (name == "fashion")]
    for folder in folders:
        found = folder.glob(f"{name}-*-ubyte*" if name.startswith("emnist") else "*-ubyte*")
        arrays = Arrays.among({PurePath(path.name): path for path in sorted(found)})
        if len(arrays.found) >= 4 and len(readers := arrays.readers(folder, name)) == 2:
            return readers
    raise MnistnnError(f"{name} is not in {folders[0]} yet. Fetch it with: mnistnn download {name}")


def _files_at(path: Path) -> Listing | None:
    """Those in a folder or zip. None for one file."""
    if path.is_dir():
        return files_in_folder(path)
    if not path.is_file():
        return _files_that_start_so(path)
    if kind_of(path) != "zip":
        return None
    members = files_in_zip(path)
    is_npz = {name.suffix for name in members} == {".npy"}
    return None if is_npz else members


def _files_that_start_so(path: Path) -> Listing:
    """Such as `EMNIST/raw/emnist-letters`."""
    beside = sorted(path.parent.iterdir()) if path.parent.is_dir() else []
    starts = (f"{path.name}-", f"{path.name}_")
    files: Listing = {PurePath(each.name): each for each in beside if each.name.startswith(starts) and each.is_file()}
    if len(files) < 2:
        hint = suggestion(str(path), CATALOGUE) or " Check --data."
        raise MnistnnError(f"{path} is not a file, a folder or the name of a data set.{hint}")
    return files


def _in_folder(path: Path, files: Listing) -> dict[str, Reader]:
    """Where there are both pictures and arrays of images, the arrays win if they are named for a split."""
    others = without_pictures(files)
    arrays = Arrays.among(others)
    folders = sorted({name.parent for name in files.keys() - others if len(name.parts) > 1})
    if arrays.images and (len(folders) < 2 or any(each.split or each.kind == "idx" for each in arrays.images)):
        if len(folders) > 1:
            warn(f"{path}: read {arrays.images[0].name}, and not the pictures in {listing(folders, 5)}.")
        return arrays.readers(path)
    if readers := picture_readers(path, files, Labelling()):
        if arrays.images:
            warn(f"{path}: read the pictures, and not {arrays.images[0].name}. To read that, name it with --data.")
        return readers
    hint = next(iter(arrays.faults.values()), None)
    example = path / "7" / "a.png"
    raise MnistnnError(
        f"{path} holds no tables or arrays of images, and no pictures. "
        + (str(hint) if hint else f"Put each class's pictures in a folder of its name, such as {example}.")
    )


def _in_file(path: Path) -> dict[str, Reader]:
    arrays = _arrays_in(path)
    if not arrays.images:
        arrays.refuse_objects()
        held = listing((f"{each.name.stem} {each.shape}" for each in arrays.found), 5) or "weights"
        raise MnistnnError(f"{path} holds {held}, but no images. Name their file, or save x_train and y_train.")
    if len(arrays.found) == 1:
        arrays.found.extend(labels_beside(path))
        return {"train": arrays.readers(path).popitem()[1]}  # all of it, even if its name says test
    return arrays.readers(path)


def _arrays_in(path: Path) -> Arrays:
    arrays = Arrays.among({PurePath(path.name): path})
    for fault in arrays.faults.values():
        raise fault
    for array in arrays.found:
        if array.kind == "text":  # named by the user, so its faults as a table are to be told
            if not array.has_images:
                refuse_list_of_pictures(path)
            array.has_images = True
    return arrays
