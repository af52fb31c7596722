"""Reading a picture, with the packaged networks or with models of the user's own."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from mnistnn.core.errors import MnistnnError
from mnistnn.handwriting.ink import all_ink, image_of, snapped
from mnistnn.handwriting.networks import packaged_model
from mnistnn.handwriting.numbers import read_numbers
from mnistnn.handwriting.objects import already_prepared, find_object
from mnistnn.handwriting.page import Page
from mnistnn.handwriting.results import Number, Reading, Symbol
from mnistnn.handwriting.words import find_words
from mnistnn.images.picture import Picture, PictureSource, open_picture
from mnistnn.images.stats import ImageStats
from mnistnn.nn.layers import Array
from mnistnn.parallel.threads import thread_pool
lazy from mnistnn.model.model import PREPARED, Model

Located = tuple[Array, list[int]]  # an image for a model, and its box in the picture


def read_picture(
    source: PictureSource | Picture, model: Model | Sequence[Model] | None = None, threads: int | None = None
) -> Reading:
    """Reads a file, a file's bytes or a Pillow image.

    The packaged networks find the symbols and read the signs. A model, if given, reads the digits;
    several give the mean of their probabilities.
    """
    models = [] if model is None else list(model) if isinstance(model, Sequence) else [model]
    with thread_pool(threads) as pool:
        return _read(Page(source if isinstance(source, Picture) else open_picture(source), pool), models)


def _read(page: Page, models: list[Model]) -> Reading:
    stats = models[0].metadata.image_stats if models else ImageStats()
    if models and (kept := stats.as_trained(page.picture.image)) is not None:
        return _one_symbol((kept, [0, 0, *page.picture.size]), models)
    if (whole := _as_a_whole(page, stats)) or stats.solid:
        return _one_symbol(whole, models or [packaged_model()])
    if not models:
        return read_numbers(page, stats)
    digits_only = all(name.isdigit() for name in models[0].classes)
    reading = read_numbers(page, stats, letters=not digits_only)
    if not digits_only and not _side_by_side(reading.digits):
        return _one_symbol(_all_ink(page, stats), models)
    return _read_again(reading, models)


def read_images(images: Array, models: Sequence[Model], boxes: Sequence[list[int]] = ()) -> list[Symbol]:
    """One answer for each image that is ready for the models, such as a table's rows."""
    classes = check_alike(models)
    columns = [[model.classes.index(name) for name in classes] for model in models]
    each = [model.probabilities(images, pixels=PREPARED)[:, own] for model, own in zip(models, columns, strict=True)]
    boxes = boxes or [[0, 0, images.shape[2], images.shape[1]]] * len(images)
    return [
        Symbol.likeliest(probabilities, classes, box, image.view)
        for probabilities, box, image in zip(np.mean(each, axis=0), boxes, images, strict=True)
    ]


def single_image(page: Page, stats: ImageStats, digits: bool = True) -> Array | None:
    """All the writing in a picture as one symbol, or None if there is none. Digits can be told from clutter."""
    if (found := _as_a_whole(page, stats)) or stats.solid:
        return found[0] if found else None
    words = [word for row in find_words(page)[0] for word in row if word.text.strip("_.,-")] if digits else []
    if not words:
        return found[0] if (found := _all_ink(page, stats)) else None
    boxes = np.array([word.box for word in words])
    light = words[0].line.light
    box = *boxes[:, :2].min(axis=0).tolist(), *boxes[:, 2:].max(axis=0).tolist()
    return image_of(page, snapped(page, box, light), light, stats)


def check_alike(models: Sequence[Model]) -> tuple[str, ...]:
    """The classes of models that are to answer together."""
    if len({(frozenset(model.classes), model.metadata.image_stats.shape) for model in models}) > 1:
        raise MnistnnError("Models that answer together need the same classes and image size. Leave out the others.")
    return models[0].classes


def _as_a_whole(page: Page, stats: ImageStats) -> Located | None:
    """For a picture that is no page of writing: a data set's own image, or a photo of one thing."""
    image = page.picture.image
    found = already_prepared(image, stats) if image.size == page.picture.size else None
    if not (found := found or (find_object(image, stats) if stats.solid else None)):
        return None
    pixels, (rows, columns) = found
    return pixels, page.in_original((columns.start, rows.start, columns.stop, rows.stop))


def _all_ink(page: Page, stats: ImageStats) -> Located | None:
    return (image_of(page, *found, stats), page.in_original(found[0])) if (found := all_ink(page)) else None


def _one_symbol(found: Located | None, models: Sequence[Model]) -> Reading:
    return Reading([[Number(read_images(found[0][None], models, [found[1]]))]] if found else [])


def _side_by_side(symbols: list[Symbol]) -> bool:
    """Whether these are several symbols. The recogniser may take one that it does not know for two or three."""
    if len(symbols) < 2:
        return False
    boxes = np.array([symbol.box for symbol in symbols])
    return bool(max(np.ptp(boxes[:, ::2]), np.ptp(boxes[:, 1::2])) > 1.4 * (boxes[:, 3] - boxes[:, 1]).max())


def _read_again(reading: Reading, models: Sequence[Model]) -> Reading:
    if not (digits := reading.digits):
        return reading
    answers = read_images(np.array([digit.image for digit in digits]), models, [digit.box for digit in digits])
    new = dict(zip(digits, answers, strict=True))
    lines = [
        [replace(number, symbols=[new.get(symbol, symbol) for symbol in number.symbols]) for number in line]
        for line in reading.lines
    ]
    return replace(reading, lines=lines)
