"""Finds the data set that a `--data` argument stands for."""

import os
from pathlib import Path, PurePath

from mnistnn.core.errors import MnistnnError, listing, suggestion
from mnistnn.data.array_sets import ArrayFile, Arrays, labels_beside
from mnistnn.data.catalogue import CATALOGUE, DEBIAN_FASHION, PACKAGED_MNIST, cache_folder
from mnistnn.data.dataset import Dataset
from mnistnn.data.file_kinds import Listing, files_in_folder, files_in_zip, kind_of
from mnistnn.data.intake import Reader, convert
from mnistnn.images.pixels import PixelRange, given_format
from mnistnn.images.stats import ImageStats
from mnistnn.nn.layers import Array
lazy from mnistnn.data.picture_folders import picture_readers, without_pictures

_TABLES = ".csv", ".tsv", ".tab", ".txt", ".gz", ".xlsx", ".xls", ".arff", ".mat", ".parquet", ".npz"


def load_data(
    source: str | Path = "mnist", stats: ImageStats | None = None, *, pixels: PixelRange | None = None
) -> Dataset:
    """A data set by name, or from a file, folder or zip of tables, arrays or pictures.

    With a model's `stats`, the images are read as its own were. `pixels` gives their background and full ink.
    """
    path = Path(os.path.expanduser(source))  # noqa: PTH111 (pathlib would refuse a file named ~x.csv)
    if isinstance(source, str) and (source in CATALOGUE or (source.lower() in CATALOGUE and not path.exists())):
        return Dataset.from_readers(source.lower(), _published(source.lower()), pixels, stats)
    files = _files_at(path)
    readers = _in_file(path) if files is None else _in_folder(path, files, stats, keep=pixels is not None)
    # Weights files remember their source and get passed on, so the user's own name stays out of it.
    whole = path.resolve()
    home = Path.home().resolve()
    name = "~" / whole.relative_to(home) if home.name and whole.is_relative_to(home) else whole
    return Dataset.from_readers(str(name), readers, pixels, stats)


def holds_rows(path: Path) -> bool:
    """Whether `read_unlabelled` is the one to read this file, or to say what is wrong with it."""
    try:
        return kind_of(path) != "text" or path.suffix.lower() in _TABLES or ArrayFile(path, path, "text").has_images
    except MnistnnError:
        return path.suffix.lower() in _TABLES


def read_unlabelled(path: Path, stats: ImageStats, pixels: PixelRange | None = None) -> tuple[Array, list[str] | None]:
    """For a model to answer: the images in a table or a file of one array, and the table's own ids for them."""
    found = _arrays_in(path).images
    if len(found) != 1:
        held = f"several arrays of images ({listing(each.name.stem for each in found)})" if found else "no images"
        raise MnistnnError(f"{path} holds {held}. Give a file with just one.")
    raw = found[0].read()
    return convert(raw, None if pixels is None else given_format(pixels), stats)[0], raw.ids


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
    """Those in a folder or zip, or those whose names start so (`EMNIST/raw/emnist-letters`). None for one file."""
    if path.is_file():
        if kind_of(path) != "zip":
            return None
        members = files_in_zip(path)
        return None if {name.suffix for name in members} == {".npy"} else members
    if path.is_dir():
        return files_in_folder(path)
    beside = sorted(path.parent.iterdir()) if path.parent.is_dir() else []
    starts = tuple(path.name + mark for mark in "-_")
    files: Listing = {PurePath(each.name): each for each in beside if each.name.startswith(starts) and each.is_file()}
    if len(files) < 2:
        hint = suggestion(str(path), CATALOGUE) or " Check --data."
        raise MnistnnError(f"{path} is not a file, a folder or the name of a data set.{hint}")
    return files


def _in_folder(path: Path, files: Listing, stats: ImageStats | None, keep: bool) -> dict[str, Reader]:
    arrays = Arrays.among(others := without_pictures(files))
    classes = {name.parent for name in files.keys() - others if len(name.parts) > 1}
    by_pictures = not arrays.images or (len(classes) > 1 and all(each.kind != "idx" for each in arrays.images))
    if readers := (by_pictures and picture_readers(path, files, stats, keep)) or arrays.readers(path):
        return readers
    hint = "".join(f" {fault}" for fault in list(arrays.faults.values())[:1])
    raise MnistnnError(
        f"{path} holds no tables or arrays of images, and no subfolders of pictures.{hint}"
        + f" Put each class's pictures in a folder of its name, such as {path / '7' / 'a.png'}." * (not hint)
    )


def _in_file(path: Path) -> dict[str, Reader]:
    arrays = _arrays_in(path)
    if not arrays.images:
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
            array.has_images = True
    return arrays
