"""Pictures with one subfolder for each class.

Photos of handwriting are prepared as `predict` prepares them. Any other pictures are a data set
already, and are kept as they are. A few of them decide that for all.
"""

import math
from collections.abc import Callable, Iterator
from functools import cache, partial
from itertools import count, islice
from pathlib import Path, PurePath
from typing import NamedTuple

import numpy as np
from PIL import ImageFilter

from mnistnn.core.array_files import File, check_size, read_whole
from mnistnn.core.errors import MnistnnError, listing, warn
from mnistnn.data.array_sets import SPLIT_WORDS
from mnistnn.data.file_kinds import Listing
from mnistnn.data.intake import Raw, Reader
from mnistnn.data.labels import class_name
from mnistnn.handwriting.page import Page
from mnistnn.handwriting.reading import single_image
from mnistnn.images.picture import Picture, is_picture, open_picture, page_frames
from mnistnn.images.pixels import PixelFormat, median
from mnistnn.images.stats import ImageStats, shrunk
from mnistnn.nn.layers import Array
from mnistnn.parallel.threads import thread_pool

_LOOKED_AT = 15  # pictures
_LARGEST_KEPT = 128  # pixels on a side; larger pictures are shrunk
_SHRUNK = 64, 64
_WORTH_A_THREAD = 200_000  # pixels; a smaller picture is mostly Python's own work, which threads only queue for
_NOTES = ".txt", ".md", ".csv", ".json", ".xml", ".npz"  # what stands beside pictures, and is not missed


class _Treatment(NamedTuple):
    shape: tuple[int, int]
    large: bool  # whether the pictures are worth a thread each
    kept: bool
    shrunk: bool = False


def picture_readers(source: object, files: Listing, stats: ImageStats | None, keep: bool) -> dict[str, Reader]:
    """For `CLASS/picture.png`, or the same under `train` and `test`. Empty if there are no such pictures.

    With `keep`, even photos of handwriting are kept as they are.
    """
    splits = _by_split(source, files)
    if not splits:
        return {}
    treatment = cache(partial(_choose_treatment, next(iter(splits.values())), stats, keep))
    return {
        name: Reader(partial(_read, source, pictures, treatment, stats), list(pictures.values()))
        for name, pictures in splits.items()
    }


def without_pictures(files: Listing) -> Listing:
    return {name: file for name, file in files.items() if not is_picture(Path(name.name))}


def _by_split(source: object, files: Listing) -> dict[str, Listing]:
    """Each split's pictures, by names that start with their class. Tells of the files that are left out."""
    pictures = files.keys() - without_pictures(files)
    tops = {name.parts[0] for name in pictures}
    # A folder of pictures alone is a class, even if it is a class of trains.
    parents = sorted({name.parts[0] for name in pictures if len(name.parts) > 2})
    found = {SPLIT_WORDS[name.lower()]: name for name in parents if name.lower() in SPLIT_WORDS}
    if not found and len(tops) == len(parents) == 1:  # one folder around it all, as zips have
        return _by_split(source, _within(files, parents[0]))
    folders = {"train": found.get("train"), "test": found.get("test") or found.get("validation")}
    if found and (others := sorted(tops - set(folders.values()))):
        warn(f"{source}: only the train and test folders are used, not {listing(others, 5)}.")
    splits = (
        {split: _within(files, folder) for split, folder in folders.items() if folder} if found else {"train": files}
    )
    return {split: usable for split, own in splits.items() if (usable := _in_classes(source, own))}


def _within(files: Listing, folder: str) -> Listing:
    return {PurePath(*name.parts[1:]): file for name, file in files.items() if name.parts[0] == folder}


def _in_classes(source: object, files: Listing) -> Listing:
    pictures = files.keys() - without_pictures(files)
    usable = {name: file for name, file in files.items() if name in pictures and len(name.parts) > 1}
    if usable and (loose := sorted(pictures - usable.keys())):
        warn(f"{source}: left out {listing(loose, 5)}, which no subfolder gives a class.")
    classes = {name.parts[0] for name in usable}
    others = [name for name in files if len(name.parts) > 1 and name not in pictures]
    if usable and (missed := [name for name in others if name.suffix not in _NOTES or name.parts[0] not in classes]):
        lost = sorted({name.parts[0] for name in missed} - classes)
        warn(
            f"{source}: left out {len(missed):,} files that are not pictures of a kind that can be read: "
            f"{listing(missed, 5)}." + f" So there is no class {listing(lost)}." * bool(lost)
        )
    return usable


def _read(source: object, files: Listing, choose: Callable[[], _Treatment], stats: ImageStats | None) -> Raw:
    treatment = choose()
    faults = list[MnistnnError]()
    blank = list[PurePath]()
    digits = all(class_name(name.parts[0]).isdecimal() for name in files)
    images = list[Array]()
    names = []
    page_numbers = count(1)

    def prepare(picture: Picture) -> Array | None:
        check_size(source, max(len(files), next(page_numbers)) * math.prod(treatment.shape))
        if treatment.kept:
            return shrunk(picture.image, treatment.shape)
        return single_image(Page(picture, pool), stats or ImageStats(), digits)

    with thread_pool(None if treatment.large else 1) as pool:
        prepared = pool.map(lambda name: list(map(prepare, _opened(name, files[name], faults))), list(files))
    for name, pages in zip(files, prepared, strict=True):
        images += (found := [image for image in pages if image is not None])
        names += [name.parts[0]] * len(found)
        blank += [name] * (len(pages) - len(found))
    faults.sort(key=str)
    if not images:
        raise faults[0] if faults else MnistnnError(f"{source}: found no writing in any picture. Check them.")
    for fault in faults[:5]:
        warn(f"Left out: {fault}")
    if faults[5:]:
        warn(f"{source}: left out {len(faults):,} pictures in all that cannot be read.")
    if blank:
        warn(f"{source}: left out {len(blank):,} pictures in which no writing was found: {listing(blank, 5)}.")
    raw = Raw(str(source), np.array(images), np.array(names), named_by_user=True)
    if treatment.kept:
        return raw._replace(pictures="whole" if treatment.shrunk else "same size")
    return raw._replace(pixels=PixelFormat(), pictures="writing")


def _opened(name: PurePath, file: File, faults: list[MnistnnError]) -> Iterator[Picture]:
    try:
        source = file if isinstance(file, Path) else read_whole(file)
        for frame in page_frames(source, name.suffix):
            yield open_picture(source, frame=frame)
    except MnistnnError as error:
        faults.append(MnistnnError(str(error).replace("The file", str(file), 1)))


def _choose_treatment(files: Listing, stats: ImageStats | None, keep: bool) -> _Treatment:
    """With a model's `stats`, pictures are treated as `predict` would treat them for that model."""
    names = list(files)
    some = np.random.default_rng(0).permutation(len(names))[:_LOOKED_AT]
    opened = islice((picture for n in some for picture in _opened(names[n], files[names[n]], [])), _LOOKED_AT)
    pictures = [picture for picture in opened if np.ptp(picture.image.convert("L").getextrema())]  # not blank
    sizes = [picture.size[::-1] for picture in pictures] or [_SHRUNK]
    size = max(sizes, key=sizes.count)
    one_size = sizes.count(size) > 0.9 * len(sizes) and bool(pictures) and max(size) <= _LARGEST_KEPT
    writing = not keep and sum(map(_is_writing, pictures)) > len(pictures) / 2
    ground = _pure_ground(pictures) if one_size else None
    large = math.prod(size) > _WORTH_A_THREAD
    if stats is None:
        if writing and ground is None:
            return _Treatment(ImageStats().shape, large, kept=False)
        return _Treatment(size if one_size else _SHRUNK, large, kept=True, shrunk=not one_size)
    known = stats.pixel_format
    its_own = one_size and size == stats.shape and (known.pictures == "same size" or not writing or ground == 0)
    return _Treatment(stats.shape, large, kept=keep or its_own or known.pictures == "whole")


def _is_writing(picture: Picture) -> bool:
    """Whether it shows thin strokes on paper, rather than solid shapes or the texture of a scene."""
    small = picture.image.convert("L").resize((48, 48))
    paper = np.asarray(small.filter(ImageFilter.MedianFilter(15)), float)  # what is left without thin strokes
    strokes = np.asarray(small) - paper
    strongest = np.quantile(np.abs(strokes), 0.995)
    rare = strongest > 12 * (np.median(np.abs(strokes)) + 1)
    one_ink = abs((strokes**3).sum()) > 0.75 * np.abs(strokes**3).sum()  # all darker than the paper, or all lighter
    sharpest_edge = max(np.abs(side[4:] - side[:-4]).max() for side in (paper, paper.T))
    return bool(rare and one_ink and strongest > 1.1 * sharpest_edge)


def _pure_ground(pictures: list[Picture]) -> int | None:
    """0 or 255 if most lie on pure black or white, which paper in a photo never is."""
    level = int(median(np.array([median(np.asarray(picture.image.convert("L")).ravel()) for picture in pictures])))
    return 0 if level < 3 else 255 if level > 252 else None
