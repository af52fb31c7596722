"""Reads labelled pictures. A model says how; for a training set, some pictures of each class decide."""

import math
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from itertools import batched, count, islice
from pathlib import Path, PurePath
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace
from PIL import ImageFilter

from mnistnn.core.array_files import File, check_size, read_whole
from mnistnn.core.errors import MnistnnError, listing, warn
from mnistnn.data.intake import Raw, Wanted
from mnistnn.data.labels import class_name
from mnistnn.handwriting.inputs import count_colour, kept_whole, whole_values
from mnistnn.handwriting.page import Page
from mnistnn.handwriting.reading import cropped_image
from mnistnn.images.changes import Changes
from mnistnn.images.picture import Picture, open_picture, page_frames
from mnistnn.images.pixels import PixelFormat
from mnistnn.images.shapes import median, scattered
from mnistnn.images.stats import ImageStats
from mnistnn.nn.layers import Array
from mnistnn.parallel.threads import ThreadPool, thread_pool

_LOOKED_AT = 30  # pictures, or at least this many of each class:
_LOOKED_AT_IN_A_CLASS = 3
_LARGEST_KEPT = 128  # pixels on a side; larger pictures are shrunk
_SHRUNK = 64, 64
_ONE_SIZE = 0.9  # the share of the pictures that must have it
_WORTH_A_THREAD = 200_000  # pixels; a smaller picture is mostly Python's own work, which threads only queue for
_TOGETHER = 32  # smaller pictures
_PURE = 3  # of 255, from black or from white


class LabelledPicture(NamedTuple):
    name: PurePath
    file: File | bytes
    label: str


type Prepare = Callable[[Sequence[Picture], Changes, ThreadPool], list[Array | None]]  # None for what shows nothing


@dataclass
class _Outcome:
    """Of one file, which may have several pages."""

    pages: list[Array | None] = field(default_factory=list)
    fault: MnistnnError | None = None


def read_pictures(source: object, pictures: Sequence[LabelledPicture], wanted: Wanted) -> Raw:
    if wanted.stats:
        stats = wanted.stats
        raw = _read_all(source, pictures, partial(_as_the_model_does, stats, wanted.given), stats.shape)
        if wanted.given:
            stats = replace(stats, pixels=replace(wanted.given, pictures="whole", grounds=None, faintest=0))
        elif stats.pixels.flat or stats.pixels.pictures == "writing":  # only rows are transposed
            stats = replace(stats, pixels=replace(stats.pixels, transposed=False))
        return raw._replace(stats=stats, pictures="writing" if raw.changes and raw.changes.cropped else None)

    samples = _samples(pictures)
    size = _one_small_size([picture for some in samples.values() for picture in some])
    if not wanted.given and _are_to_be_cropped(samples, size):
        stats = ImageStats(pixels=PixelFormat(digits=all(class_name(each.label).isdigit() for each in pictures)))
        return read_pictures(source, pictures, Wanted(stats))

    shape = size or _SHRUNK
    raw = _read_all(source, pictures, partial(_as_they_are, shape), shape)
    return raw._replace(pictures="whole" if raw.changes and raw.changes.resized else "same size")


def _as_they_are(
    shape: tuple[int, int], pictures: Sequence[Picture], changes: Changes, pool: ThreadPool
) -> list[Array | None]:
    return [whole_values(picture, shape, changes) for picture in pictures]


def _as_the_model_does(
    stats: ImageStats, given: PixelFormat | None, pictures: Sequence[Picture], changes: Changes, pool: ThreadPool
) -> list[Array | None]:
    def cropped(picture: Picture) -> Array | None:
        if (image := cropped_image(Page(picture, pool), stats)) is not None:
            changes.cropped += 1
            count_colour(picture, changes)
        return image

    images = kept_whole(pictures, stats, given, changes)
    return [cropped(picture) if image is None else image for picture, image in zip(pictures, images, strict=True)]


def _read_all(source: object, pictures: Sequence[LabelledPicture], prepare: Prepare, shape: tuple[int, int]) -> Raw:
    """Large pictures are shared among the cores, and small ones are prepared some at a time."""
    outcomes = [_Outcome() for _ in pictures]
    page_numbers = count(1)
    first = next(_pages(pictures[0], _Outcome()), None)
    are_large = first and math.prod(first.size) > _WORTH_A_THREAD
    together = 1 if are_large else _TOGETHER

    def pages_of(numbers: Sequence[int]) -> Iterator[tuple[_Outcome, Picture]]:
        for number in numbers:
            for picture in _pages(pictures[number], outcomes[number]):
                check_size(source, max(len(pictures), next(page_numbers)) * math.prod(shape))
                yield outcomes[number], picture

    def read(numbers: Sequence[int]) -> Changes:
        changes = Changes()
        for pages in batched(pages_of(numbers), together, strict=False):
            images = prepare([picture for _, picture in pages], changes, pool)
            for (outcome, _), image in zip(pages, images, strict=True):
                outcome.pages.append(image)
        return changes

    total = Changes()
    with thread_pool(None if are_large else 1) as pool:
        for changes in pool.map(read, list(batched(range(len(pictures)), together, strict=False))):
            total += changes
    return _gathered(source, pictures, outcomes)._replace(changes=total)


def _gathered(source: object, pictures: Sequence[LabelledPicture], outcomes: list[_Outcome]) -> Raw:
    images = []
    labels = []
    places = []
    blank = []
    for picture, outcome in zip(pictures, outcomes, strict=True):
        for page, image in enumerate(outcome.pages, 1):
            place = picture.name.as_posix() + (f", page {page}" if len(outcome.pages) > 1 else "")
            if image is None:
                blank.append(place)
            else:
                images.append(image)
                labels.append(picture.label)
                places.append(place)
    _tell_what_is_left_out(source, [outcome.fault for outcome in outcomes if outcome.fault], blank, bool(images))
    _refuse_mixed_depths(source, images, places)
    return Raw(
        str(source),
        np.array(images),
        np.array(labels),
        places=np.array(places, object),
        pixel_place=lambda image, pixel: f"{source}, {places[image]}",
        named_by_user=True,
    )


def _tell_what_is_left_out(source: object, faults: list[MnistnnError], blank: list[str], any_left: bool) -> None:
    if not any_left:
        raise faults[0] if faults else MnistnnError(f"{source}: found no writing in any picture. Check them.")
    for fault in faults[:5]:
        warn(f"Left out: {fault}")
    if faults[5:]:
        warn(f"{source}: left out {len(faults):,} pictures in all that cannot be read.")
    if blank:
        warn(f"{source}: left out {len(blank):,} pictures in which no writing was found: {listing(blank, 5)}.")


def _refuse_mixed_depths(source: object, images: list[Array], places: list[str]) -> None:
    examples = {image.dtype == np.uint8: place for image, place in zip(images, places, strict=True)}
    if len(examples) > 1:
        raise MnistnnError(
            f"{source} has pictures of 8 bits, such as {examples[True]}, and deeper ones, such as {examples[False]}. "
            "Their values cannot be compared. Save them all at one depth."
        )


def _pages(labelled: LabelledPicture, outcome: _Outcome) -> Iterator[Picture]:
    file = labelled.file
    try:
        source = file if isinstance(file, Path | bytes) else read_whole(file)
        for frame in page_frames(source, labelled.name.suffix):
            yield open_picture(source, frame=frame)
    except MnistnnError as error:
        name = labelled.name if isinstance(file, bytes) else file
        outcome.fault = MnistnnError(str(error).replace("The file", str(name), 1))


def _samples(pictures: Sequence[LabelledPicture]) -> dict[str, list[Picture]]:
    """Some pictures that are not blank, by class. Of many classes, some."""
    by_class: dict[str, list[int]] = {}
    for number, picture in enumerate(pictures):
        by_class.setdefault(picture.label, []).append(number)
    each = max(_LOOKED_AT_IN_A_CLASS, _LOOKED_AT // len(by_class))
    samples = {}
    for label in scattered(np.array(list(by_class)), _LOOKED_AT).tolist():
        chosen = scattered(np.array(by_class[label]), each)
        opened = islice((page for number in chosen for page in _pages(pictures[number], _Outcome())), each)
        samples[label] = [_thumbnail(page) for page in opened if np.ptp(page.image.convert("L").getextrema())]
    return samples


def _thumbnail(picture: Picture) -> Picture:
    return Picture(picture.image.convert("L").resize((48, 48)), picture.size, picture.source)


def _one_small_size(pictures: list[Picture]) -> tuple[int, int] | None:
    """The height and width that nearly all have, if a network can take it as it is."""
    for (width, height), times in Counter(picture.size for picture in pictures).most_common(1):
        if times > _ONE_SIZE * len(pictures) and max(width, height) <= _LARGEST_KEPT:
            return height, width
    return None


def _are_to_be_cropped(samples: dict[str, list[Picture]], size: tuple[int, int] | None) -> bool:
    """Cropping throws away all but the strokes, so every class must be writing."""
    classes = [some for some in samples.values() if some]
    if not classes:
        return False
    if size:
        are_characters = all(len(class_name(label)) == 1 for label in samples)
        if not are_characters or _lie_on_black_or_white([picture for some in classes for picture in some]):
            return False
    writing = [[_is_writing(picture) for picture in some] for some in classes]
    return all(map(any, writing)) and sum(map(sum, writing)) > sum(map(len, writing)) / 2


def _is_writing(thumbnail: Picture) -> bool:
    """Whether it shows thin strokes on paper, rather than solid shapes or the texture of a scene."""
    paper = np.asarray(thumbnail.image.filter(ImageFilter.MedianFilter(15)), float)  # without the thin strokes
    strokes = np.asarray(thumbnail.image) - paper
    strongest = np.quantile(np.abs(strokes), 0.995)
    rare = strongest > 12 * (np.median(np.abs(strokes)) + 1)
    one_ink = abs((strokes**3).sum()) > 0.75 * np.abs(strokes**3).sum()  # all darker than the paper, or all lighter
    down = paper[4:] - paper[:-4]
    across = paper[:, 4:] - paper[:, :-4]
    sharpest_edge = max(float(np.abs(down).max()), float(np.abs(across).max()))
    return bool(rare and one_ink and strongest > 1.1 * sharpest_edge)


def _lie_on_black_or_white(thumbnails: list[Picture]) -> bool:
    """Which paper in a photo never is."""
    level = median(np.array([median(np.asarray(picture.image).ravel()) for picture in thumbnails]))
    return bool(level < _PURE or level > 255 - _PURE)
