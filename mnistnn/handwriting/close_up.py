"""A picture of one symbol. All its ink is then one line, which needs no detector to find it."""

import numpy as np

from mnistnn.handwriting.detection import BEYOND_DOUBT, Line
from mnistnn.handwriting.ink import Overview
from mnistnn.handwriting.page import Page
from mnistnn.handwriting.words import Word, read_words
from mnistnn.nn.layers import Layer

# Shares of a picture's height.
_SMALLEST = 1 / 16  # that its only symbol takes up
_FILLING = 0.85  # the most, unless the picture is plain
_SMALL_WRITING = 1 / 3  # beside sure writing this small, what fills the picture is a shadow or the desk

_THUMBNAIL = 128  # pixels. A larger picture may be a table, which from afar can pass for a digit
_LONE = 0.5  # of its longer side: the least that a lone digit's height takes up
_FLATTEST = 0.5  # a symbol's height, for a width of 1


def lone_digit(page: Page, recogniser: Layer) -> Word | None:
    """The one sure digit that fills a small picture. Such pictures come by the thousand, so it pays to look first."""
    if max(page.width, page.height) > _THUMBNAIL:
        return None
    overview = Overview(page)
    line = _as_line(overview)
    if not (line and _fills_a_thumbnail(line, page) and overview.is_plain):
        return None
    match read_words(page, [line], recogniser):
        case [word] if word.text.isdigit() and len(word.text) == 1 and word.guesses.probs.max() > BEYOND_DOUBT:
            return word
    return None


def with_close_up(lines: list[Line], page: Page) -> list[Line]:
    """If no line is sure, all the ink may be one symbol. Alone, a 1 can pass for a rule and a 0 for a ring."""
    not_filling = [line for line in lines if line.height < _FILLING * page.height]
    sure = [line for line in lines if line.probability > BEYOND_DOUBT]
    if any(line.height < _SMALL_WRITING * page.height for line in sure):
        return not_filling
    if sure or not (overview := Overview(page)).box:
        return lines
    if not overview.is_plain:
        return [_trusted(line) if _fills_a_thumbnail(line, page) else line for line in not_filling]
    return [*lines, whole] if (whole := _as_line(overview)) else lines


def _fills_a_thumbnail(line: Line, page: Page) -> bool:
    side = max(page.width, page.height)
    return side <= _THUMBNAIL and line.height >= _LONE * side


def _trusted(line: Line) -> Line:
    """The recogniser alone then decides."""
    return line._replace(probabilities=np.full(len(line.middles), BEYOND_DOUBT))


def _as_line(overview: Overview) -> Line | None:
    """None if the ink is too flat or too small for one symbol."""
    left, top, right, bottom = overview.box or (0, 0, 0, 0)
    height = bottom - top
    if height < max(_FLATTEST * (right - left), _SMALLEST * overview.page.height):
        return None
    middles = np.linspace(left, right, 3) + 0.5j * (top + bottom)
    line = Line(middles, np.ones(3), np.full(3, height), height, angle=0, slant=0, width=1, light=overview.light)
    return _trusted(line)
