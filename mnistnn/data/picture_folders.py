"""A folder of pictures with one subfolder for each class, prepared as `predict` prepares them."""

from functools import partial
from pathlib import Path

import numpy as np

from mnistnn.core.errors import MnistnnError, listing, warn
from mnistnn.data.dataset import Dataset, Split, class_name
from mnistnn.handwriting.page import find_symbols
from mnistnn.handwriting.picture import open_picture, pictures_in
from mnistnn.handwriting.reading import critic_for
from mnistnn.model.image_stats import ImageStats

_TRAIN, _TEST = ("train", "training"), ("test", "testing")


def open_folder(path: Path, style: ImageStats) -> Dataset:
    """`path/CLASS/picture.png`, or the same under `path/train` and `path/test`."""
    pictures = [picture.relative_to(path) for picture in pictures_in(path)]
    # A folder of pictures alone is a class, even if it is a class of trains.
    parents = {picture.parts[0].lower(): picture.parts[0] for picture in pictures if len(picture.parts) > 2}
    train, test = (next((parents[name] for name in names if name in parents), None) for names in (_TRAIN, _TEST))
    if not (train or test):
        return Dataset(str(path), partial(_read, path, _by_class(path, pictures), style))

    def reader(name: str | None) -> "partial[Split] | None":
        if name is None:
            return None
        own = [picture.relative_to(name) for picture in pictures if picture.parts[0] == name]
        return partial(_read, path / name, _by_class(path / name, own), style)

    if others := sorted({picture.parts[0] for picture in pictures} - {train, test}):
        warn(f"{path}: only the train and test folders are used, not {listing(others, 5)}.")
    return Dataset(str(path), reader(train), reader(test))


def _by_class(folder: Path, pictures: list[Path]) -> list[Path]:
    sorted_away = [picture for picture in pictures if len(picture.parts) > 1]
    if not sorted_away:
        raise MnistnnError(
            f"{folder} holds no IDX files and no subfolders of pictures. "
            f"Put each class's pictures in a folder of its name, such as {folder / '7' / 'a.png'}."
        )
    if loose := [picture for picture in pictures if len(picture.parts) == 1]:
        warn(f"{folder}: left out {listing(loose, 5)}, which no subfolder gives a class.")
    return sorted_away


def _read(folder: Path, pictures: list[Path], style: ImageStats) -> Split:
    # Mixed, always in the same way: the book's rule learns in file order, and would forget all but the last class.
    pictures = [pictures[index] for index in np.random.default_rng(0).permutation(len(pictures))]
    images, blank = np.zeros((len(pictures), *style.shape), np.uint8), []
    classes = {class_name(picture.parts[0]) for picture in pictures}
    for image, picture in zip(images, pictures, strict=True):
        if lines := find_symbols(open_picture(folder / picture), style, critic_for(classes), single=True):
            image[...] = lines[0][0].image
        else:
            blank.append(picture)
    if blank:
        warn(f"{folder}: found nothing in {listing(sorted(blank), 5)}. Such pictures count as empty images.")
    return Split.from_names(images, np.array([picture.parts[0] for picture in pictures]), folder)
