"""MNIST's own format, and the ways in which folders of it are laid out.

An IDX file is two zero bytes, a type code, the number of dimensions, each dimension's size as a
big-endian 32-bit number, and then the values.
"""

import hashlib
import re
import struct
from functools import partial
from pathlib import Path

import numpy as np

from mnistnn.core.array_files import open_unzipped, read_values
from mnistnn.core.errors import MnistnnError, listing
from mnistnn.core.pixels import as_images
from mnistnn.data.catalogue import CATALOGUE
from mnistnn.data.dataset import Dataset, Split
from mnistnn.nn.layers import Array

_TYPES = {0x08: "u1", 0x09: "i1", 0x0B: ">i2", 0x0C: ">i4", 0x0D: ">f4", 0x0E: ">f8"}
_NAME = re.compile(r"(.*?)-?(train|t10k|test)[-_](images|labels)[-._]idx\d[-._]\w+(\.gz)?")
# The folder itself, torchvision's NAME/raw, our cache's NAME, and archives that wrap each file in a folder.
_PLACES = "*[iI][dD][xX]*", "raw/*idx*", "gzip/*idx*", "*/raw/*idx*", "*/*-idx?-ubyte*", "*idx*/*idx*"

Files = dict[tuple[str, str], Path]  # (train or test, images or labels) -> file


def read_idx(path: Path) -> Array:
    with open_unzipped(path) as stream:
        magic = stream.read(4)
        if len(magic) < 4 or magic[:2] != b"\0\0" or magic[2] not in _TYPES or not 1 <= magic[3] <= 4:
            raise MnistnnError(f"{path} is {describe(magic + stream.read(60))}, not IDX data. Download it again.")
        sizes = stream.read(4 * magic[3])
        if len(sizes) < 4 * magic[3]:
            raise MnistnnError(f"{path} is cut short within its header. Download it again.")
        return read_values(stream, struct.unpack(f">{magic[3]}I", sizes), np.dtype(_TYPES[magic[2]]), path)


def describe(start: bytes) -> str:
    """What has arrived in place of data, judging by its first bytes."""
    if start.lstrip(b"\xef\xbb\xbf \t\r\n").startswith(b"<"):
        return "an HTML page"
    if start.startswith(b"version https://git-lfs"):
        return "a Git LFS pointer"
    return "some other content" if start else "empty"


def find_files(folder: Path, prefix: str | None = None) -> Files:
    """The one set of IDX files in or just below the folder; empty if there is none."""
    for place in _PLACES:
        sets: dict[Path, Files] = {}
        for path in sorted(folder.glob(place), reverse=True):  # so an unzipped file replaces its .gz
            if (found := _NAME.fullmatch(path.name.lower())) and path.is_file() and prefix in (None, found[1]):
                home = folder if "idx" in path.parent.name else path.parent
                sets.setdefault(home / found[1], {})["train" if found[2] == "train" else "test", found[3]] = path
        if len(sets) > 1:
            names = listing(sorted(str(name.relative_to(folder)) for name in sets))
            raise MnistnnError(f"{folder} holds several data sets ({names}). Give --data a folder with just one.")
        if sets:
            return sets.popitem()[1]
    return {}


def open_files(files: Files, source: str, name: str | None = None) -> Dataset:
    """`name` is the catalogue's name for these files, if the caller knows it."""
    readers = {}
    for split in sorted({split for split, _ in files}):
        images, labels = files.get((split, "images")), files.get((split, "labels"))
        if not (images and labels):
            missing = "labels" if images else "images"
            raise MnistnnError(f"{images or labels} has no file of {missing} beside it. Add that file.")
        readers[split] = partial(_read_split, images, labels, name)
    return Dataset(source, readers.get("train"), readers.get("test"))


def _read_split(images_path: Path, labels_path: Path, name: str | None) -> Split:
    images, labels = as_images(read_idx(images_path), images_path), read_idx(labels_path)
    if labels.ndim == 2 and labels.size:
        labels = labels[:, 0]  # QMNIST keeps the class in the first of several columns
    if labels.ndim != 1:
        raise MnistnnError(f"{labels_path} holds an array of {labels.shape}, not labels. Check its name.")
    split = Split.from_names(images, labels, images_path)
    if (name := name or _recognise(labels_path)) is None:
        return split
    entry = CATALOGUE[name]
    numbered = split.matched_to([str(entry.first_label + label) for label in range(len(entry.classes))])
    if len(numbered) < len(split):
        raise MnistnnError(f"{labels_path} has labels that {name} does not have. Download it again.")
    if entry.folder == "emnist":
        for start in range(0, len(images), 4096):  # stored on their side; set upright piece by piece
            images[start : start + 4096] = images[start : start + 4096].swapaxes(1, 2)
    return Split(images, numbered.labels, entry.classes)


def _recognise(labels_path: Path) -> str | None:
    """MNIST, Fashion and KMNIST share their file names, so the labels' hash tells them apart."""
    digest = hashlib.sha256(labels_path.read_bytes()).hexdigest()
    with open_unzipped(labels_path) as stream:
        unzipped_digest = hashlib.sha256(stream.read()).hexdigest()
    for name, entry in CATALOGUE.items():
        if entry.folder == "emnist" and labels_path.name.lower().startswith(f"{name}-"):
            return name
        if any(digest == file.sha256 or unzipped_digest == file.unzipped_sha256 for file in entry.archives):
            return name
    # KMNIST has no published hash once it is unzipped, as torchvision keeps it.
    return "kmnist" if "kmnist" in (part.lower() for part in labels_path.resolve().parts[-3:-1]) else None
