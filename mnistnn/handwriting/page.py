"""The steps in order: ink, rules, marks, symbols, lines."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from mnistnn.handwriting.clutter import drop_clutter, thin_out
from mnistnn.handwriting.glyph import to_glyph
from mnistnn.handwriting.grouping import JUNK, SURE, join_strokes, part_digits
from mnistnn.handwriting.ink import find_ink, light_ink_odds
from mnistnn.handwriting.layout import in_lines, line_angle
from mnistnn.handwriting.marks import Component, is_tall, joined, usual
from mnistnn.handwriting.objects import already_prepared, find_object
from mnistnn.handwriting.picture import PIXELS, Picture, open_picture
from mnistnn.handwriting.rules import without_rules
from mnistnn.model.image_stats import ImageStats
from mnistnn.nn.layers import Array

_THUMBNAIL = 32  # pixels
_LEGIBLE = 20  # pixels; a shrunken picture with shorter writing is read again, larger


@dataclass(frozen=True)
class Symbol:
    image: Array  # as the network takes it
    box: list[int]  # left, top, right and bottom, in the upright original


class Critic(Protocol):
    """A network that knows what a single digit looks like."""

    style: ImageStats

    def sureness(self, images: Array) -> Array:
        """(images,): from 0 to 1."""


class _Judge:
    """Scores marks for `grouping`, each only once. Without a critic, shapes alone decide."""

    def __init__(self, critic: Critic | None, turn: float = 0) -> None:
        self.critic, self.turn = critic, turn
        self.scores: dict[Component, float] = {}
        self.glyphs: dict[tuple[Component, ImageStats], Array] = {}

    def glyph(self, mark: Component, style: ImageStats) -> Array:
        if (mark, style) not in self.glyphs:
            self.glyphs[mark, style] = to_glyph(mark.patch, style, self.turn)
        return self.glyphs[mark, style]

    def __call__(self, marks: Sequence[Component]) -> list[float]:
        if self.critic is None:
            return [-0.3 if mark.suspect or mark.width > 1.4 * mark.height else 0.0 for mark in marks]
        if new := [mark for mark in dict.fromkeys(marks) if mark not in self.scores]:
            sureness = self.critic.sureness(np.array([self.glyph(mark, self.critic.style) for mark in new]))
            # A network that has never seen such a tangle may well be sure of it.
            sureness = np.where([mark.length > 5 for mark in new], 0.1, sureness)
            self.scores.update(zip(new, np.log(sureness).tolist(), strict=True))
        return [self.scores[mark] for mark in marks]


@dataclass(frozen=True)
class _Writing:
    marks: list[Component]
    judge: _Judge
    clutter: int  # how many other marks there were
    shape: tuple[int, ...]  # of the image that the marks are in

    @property
    def score(self) -> float:
        return float(np.mean(self.judge(self.marks))) if self.marks else -math.inf


def find_symbols(
    picture: Picture, style: ImageStats, critic: Critic | None = None, *, single: bool = False
) -> list[list[Symbol]]:
    """The lines of symbols in reading order. With `single`, all the writing is taken for one symbol."""
    image = picture.image
    found = already_prepared(image, style) if image.size == picture.size else None
    if found or style.solid:
        if not (found := found or find_object(image, style)):
            return []
        pixels, (rows, columns) = found
        box = columns.start, rows.start, columns.stop, rows.stop
        return [[Symbol(pixels, _in_original(box, image.size[::-1], picture))]]

    writing = _find_writing(picture, critic)
    if critic and writing.score < SURE:
        writing = _from_afar(picture, critic) or writing
    lines = [[joined(writing.marks)]] if single and len(writing.marks) > 1 else in_lines(writing.marks)
    return [
        [Symbol(writing.judge.glyph(mark, style), _in_original(mark.box, writing.shape, picture)) for mark in line]
        for line in lines
    ]


def _find_writing(picture: Picture, critic: Critic | None, cut: bool = True) -> _Writing:
    odds = light_ink_odds(picture.image)
    writing = _read_as(picture, odds > 1, critic, cut)
    # Perhaps ink and paper are the other way round.
    if critic and odds and writing.score < (SURE if 1 / 8 < odds < 8 else JUNK):
        other = _read_as(picture, odds <= 1, critic, cut)
        telling = sum(not (mark.straight or mark.suspect) for mark in other.marks)
        if other.score > SURE and 3 * telling > other.clutter:
            return other
    return writing


def _from_afar(picture: Picture, critic: Critic) -> _Writing | None:
    """One large digit, if it shows clearly in a thumbnail. Blur and fine ruling vanish at that size."""
    if (shrink := max(picture.image.size) // _THUMBNAIL) < 3:
        return None
    small = picture.image.reduce(shrink)
    writing = _find_writing(Picture(small, small.size, small), critic, cut=False)
    if len(writing.marks) != 1 or writing.score < SURE:
        return None
    (mark,) = writing.marks
    return None if mark.straight or mark.height < 0.3 * writing.shape[0] else writing


def _read_as(picture: Picture, light: bool, critic: Critic | None, cut: bool) -> _Writing:
    ink, marks = without_rules(find_ink(picture.image, light))
    tall = [mark for mark in marks if is_tall(mark)]
    if picture.image.size != picture.size and tall and usual(tall).height < _LEGIBLE:
        ink, marks = without_rules(find_ink(open_picture(picture.source, 4 * PIXELS).image, light))
    judge = _judge_at_best_turn(marks, critic)
    marks = join_strokes(thin_out(marks, judge), judge)
    if cut:
        marks = part_digits(marks, judge, judge.turn)
    kept = drop_clutter(marks, judge)
    return _Writing(kept, judge, len(marks) - len(kept), ink.strength.shape)


def _judge_at_best_turn(marks: list[Component], critic: Critic | None) -> _Judge:
    """On a slanted line, some people's digits stay upright and others' lean with it."""
    level = _Judge(critic)
    if critic is None or len(marks := [mark for mark in marks if is_tall(mark) and not mark.suspect]) < 2:
        return level
    height = usual(marks).height
    marks = [mark for mark in marks if mark.height > 0.6 * height]
    if abs(angle := line_angle(marks)) < 9:
        return level
    judges = level, _Judge(critic, angle / 2), _Judge(critic, angle)
    # Two digits side by side say little about the line, so turning has a price.
    return max(judges, key=lambda judge: sum(judge(marks[:30])) - abs(judge.turn) / 100 / (len(marks) - 1) ** 2)


def _in_original(box: tuple[int, ...], shape: tuple[int, ...], picture: Picture) -> list[int]:
    (left, top, right, bottom), (width, height) = box, picture.size
    return [
        left * width // shape[1],
        top * height // shape[0],
        -(-right * width // shape[1]),
        -(-bottom * height // shape[0]),
    ]
