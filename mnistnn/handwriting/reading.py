"""Reading a picture, with the packaged networks or with models of the user's own."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from mnistnn.handwriting.ink import Overview, ink_in, snapped
from mnistnn.handwriting.inputs import kept_whole
from mnistnn.handwriting.networks import packaged, packaged_model, parted_by_job
from mnistnn.handwriting.numbers import LETTER, Spelling, lines_of, spelling_of
from mnistnn.handwriting.objects import find_object
from mnistnn.handwriting.page import Page, enclosing
from mnistnn.handwriting.results import Number, Reading, Symbol, Table
from mnistnn.handwriting.table import as_table
from mnistnn.handwriting.writing import Writing
from mnistnn.images.changes import Changes
from mnistnn.images.glyph import to_glyph
from mnistnn.images.picture import Picture, PictureSource, open_picture
from mnistnn.images.pixels import PixelFormat, PixelRange, given_format
from mnistnn.images.stats import ImageStats
from mnistnn.nn.layers import Array
from mnistnn.parallel.threads import thread_pool
lazy from mnistnn.model.model import Model, mean_probabilities

Located = tuple[Array, list[int]]  # an image for a model, and its box in the picture

_ONE_SYMBOL = 1.4  # heights: the most that one symbol spans


def read_picture(
    source: PictureSource | Picture,
    model: Model | Sequence[Model] | None = None,
    threads: int | None = None,
    *,
    pixels: PixelRange | None = None,
) -> Reading:
    """Reads a file, a file's bytes or a Pillow image.

    The packaged networks find the symbols and read the signs. A model, if given, reads the digits;
    several give the mean of their probabilities. A taught reader takes the packaged one's place.
    With `pixels`, the whole picture is one image on that scale.
    """
    models = [] if model is None else list(model) if isinstance(model, Sequence) else [model]
    picture = source if isinstance(source, Picture) else open_picture(source)
    changes = Changes()
    reading = read_counting_changes(picture, models, given_format(pixels), changes, threads)
    changes.say("The picture", 1)
    return reading


def read_counting_changes(
    picture: Picture, models: Sequence[Model], given: PixelFormat | None, changes: Changes, threads: int | None
) -> Reading:
    taught, models = parted_by_job(models)
    stats = models[0].metadata.image_stats if models else ImageStats()
    (image,) = kept_whole([picture], stats, given, changes)
    if image is not None:
        return _one_symbol((image, [0, 0, *picture.size]), models or [packaged_model()])
    with thread_pool(threads) as pool:
        page = Page(picture, pool)
        if stats.solid:
            return _one_symbol(_object(page, stats), models)
        recogniser = taught.for_inference if taught else packaged("recogniser")
        # Which way up a page lies is told by its digits.
        writing = Writing.upright(page, recogniser) if stats.pixels.digits else Writing(page, recogniser)
        rows = [[spelling_of(word, writing.page, stats) for word in row] for row in writing.rows()]
        if models:
            symbols = [symbol for row in rows for word in row for symbol in word if _is_for_models(symbol, stats)]
            if not stats.pixels.digits and not _side_by_side(symbols):
                return _one_symbol(_all_ink(page, stats), models)
            rows = _read_again(rows, symbols, models)

    def make_table() -> Table:
        return as_table(rows, writing.page, writing.levelling)

    return Reading(*lines_of(rows), writing.is_illegible, 90 * writing.page.quarters, make_table)


def read_images(images: Array, models: Sequence[Model], boxes: Sequence[list[int]] = ()) -> list[Symbol]:
    """One answer for each image that is ready for the models, such as a table's rows."""
    boxes = boxes or [[0, 0, images.shape[2], images.shape[1]]] * len(images)
    return [
        Symbol.likeliest(probabilities, models[0].classes, box, image.view)
        for probabilities, box, image in zip(mean_probabilities(models, images), boxes, images, strict=True)
    ]


def cropped_image(page: Page, stats: ImageStats) -> Array | None:
    """For a picture that has one label: what `read_picture` gives the model, or None if it shows nothing.

    Where that would be several digits, they are taken together as one.
    """
    if stats.solid:
        found = _object(page, stats)
        return found[0] if found else None
    words = Writing(page, packaged("recogniser")).words if stats.pixels.digits else []
    words = [word for word in words if word.text.strip("_.,-")]
    if not words:
        found = _all_ink(page, stats)
        return found[0] if found else None
    digits = [symbol for word in words for symbol in spelling_of(word, page, stats) if not symbol.is_sign]
    if len(digits) == 1:
        return digits[0].image
    box = enclosing(np.array([word.box for word in words]))
    light = words[0].line.light
    return to_glyph(ink_in(page, snapped(page, box, light), light), stats)


def _object(page: Page, stats: ImageStats) -> Located | None:
    if not (found := find_object(page.picture.image, stats)):
        return None
    pixels, (rows, columns) = found
    return pixels, page.in_original((columns.start, rows.start, columns.stop, rows.stop))


def _all_ink(page: Page, stats: ImageStats) -> Located | None:
    overview = Overview(page)
    if not (box := overview.box):
        return None
    return to_glyph(ink_in(page, box, overview.light), stats), page.in_original(box)


def _one_symbol(found: Located | None, models: Sequence[Model]) -> Reading:
    return Reading([[Number(read_images(found[0][None], models, [found[1]]))]] if found else [])


def _side_by_side(symbols: list[Symbol]) -> bool:
    """Whether these are several symbols. The recogniser may take one that it does not know for two or three."""
    if len(symbols) < 2:
        return False
    boxes = np.array([symbol.box for symbol in symbols])
    return bool(max(np.ptp(boxes[:, ::2]), np.ptp(boxes[:, 1::2])) > _ONE_SYMBOL * (boxes[:, 3] - boxes[:, 1]).max())


def _is_for_models(symbol: Symbol, stats: ImageStats) -> bool:
    """A model of other symbols than digits gets the letters too."""
    return not symbol.is_sign or (symbol.label == LETTER and not stats.pixels.digits)


def _read_again(rows: list[list[Spelling]], symbols: list[Symbol], models: Sequence[Model]) -> list[list[Spelling]]:
    if not symbols:
        return rows
    answers = read_images(np.array([symbol.image for symbol in symbols]), models, [symbol.box for symbol in symbols])
    new = {old: replace(answer, place=old.place) for old, answer in zip(symbols, answers, strict=True)}
    return [[[new.get(symbol, symbol) for symbol in word] for word in row] for row in rows]
