"""A sheet's words in its levelled frame, and which of its rows belong to one table."""

from dataclasses import replace
from itertools import groupby
from typing import NamedTuple

import numpy as np

from mnistnn.handwriting.detection import LIKELY
from mnistnn.handwriting.grid import Border
from mnistnn.handwriting.levelling import Levelling
from mnistnn.handwriting.numbers import LETTER, NOTHING, Spelling
from mnistnn.nn.layers import Array

_THROUGH = 0.17  # heights of a digit: a line that passes so near its middle runs through it
_LIKE_A_LINE = (*"1:/()", LETTER)
_SAME_LINE = 0.5  # heights of a digit, across
_SAME_TABLE = 0.7  # the share of a row's lines that it has in common with the rows above


class Piece(NamedTuple):
    """A word, or the part of it that lies in one box. Its places are levelled."""

    symbols: Spelling
    left: Array  # of each symbol
    right: Array
    y: float

    @property
    def middles(self) -> Array:
        return np.asarray((self.left + self.right) / 2)

    @property
    def shown(self) -> list[bool]:
        """Which of its places hold something; or all, if it could not be read."""
        is_shown = [symbol.label != NOTHING for symbol in self.symbols]
        return is_shown if any(is_shown) else [True] * len(is_shown)

    @property
    def span(self) -> tuple[float, float]:
        return self.left[self.shown].min(), self.right[self.shown].max()

    @property
    def x(self) -> float:
        return float(np.median(self.middles[self.shown]))

    @property
    def digit_places(self) -> list[bool]:
        return [not symbol.is_sign for symbol in self.symbols]

    def parted_at(self, borders: Array) -> list[Piece]:
        sides = np.searchsorted(np.sort(borders), self.middles).tolist()
        runs = [list(places) for _, places in groupby(range(len(sides)), sides.__getitem__)]
        parts = [Piece([self.symbols[n] for n in run], self.left[run], self.right[run], self.y) for run in runs]
        return [part for part in parts if is_writing(part.symbols)]

    def without_lines(self, borders: Array) -> Piece:
        """A ruled line can pass for a thin symbol. It may as well be one, so its number stays doubtful."""
        symbols = list(self.symbols)
        for place in np.flatnonzero(self.cut_by(borders)):
            if symbols[place].label in _LIKE_A_LINE:
                symbols[place] = replace(symbols[place], label=NOTHING, confidence=LIKELY, is_sign=True)
        return self._replace(symbols=symbols)

    def cut_by(self, borders: Array) -> Array:
        """Which of its places a line runs through."""
        distances = np.abs(np.subtract.outer(self.middles, borders))
        return np.asarray(distances.min(axis=1, initial=np.inf) < _THROUGH)


Row = list[Piece]


def is_writing(word: Spelling) -> bool:
    return any(symbol.label != NOTHING or symbol.confidence < LIKELY for symbol in word)


def levelled(word: Spelling, levelling: Levelling) -> Piece:
    left, top, right, bottom = np.array([symbol.place for symbol in word]).T
    middles = levelling((left + right + 1j * (top + bottom)) / 2)
    reach = (right - left) / 2 / levelling.height
    y = float(np.average(middles.imag, weights=bottom - top))
    return Piece(word, middles.real - reach, middles.real + reach, y)


def middle(pieces: list[Piece]) -> float:
    return float(np.median([piece.y for piece in pieces]))


def crossing(borders: list[Border], y: float) -> Array:
    return np.array([border.at(y) for border in borders if border.passes(y)])


def share_cut(rows: list[Row], borders: list[Border]) -> float:
    """Of the digits, those that a line runs through. A 1 does not count: it may be the line itself."""
    is_cut = []
    for row in rows:
        lines = crossing(borders, middle(row))
        for piece in row:
            counts = [not symbol.is_sign and symbol.label not in _LIKE_A_LINE for symbol in piece.symbols]
            is_cut += piece.cut_by(lines)[counts].tolist()
    return (sum(is_cut) - 1) / max(len(is_cut), 1)  # one digit may stray anywhere


def tables_in(rows: list[Row], borders: list[Border]) -> list[tuple[list[Row], list[Border]]]:
    """Runs of rows that the same lines pass through, each with those lines. Unruled rows are a run too."""
    places = [piece.x for row in rows for piece in row]
    left = min(places, default=0)
    right = max(places, default=0)

    def inner(lines: list[Border], y: float) -> list[float]:
        """A line with all the writing on one side may be the page's edge, which comes and goes."""
        return [x for line in lines if left < (x := line.at(y)) < right]

    tables: list[tuple[list[Row], list[Border]]] = []
    for row in rows:
        y = middle(row)
        own = [border for border in borders if border.passes(y)]
        if not tables or not _are_alike(inner(own, y), inner(tables[-1][1], y)):
            tables.append(([], []))
        table, known = tables[-1]
        table.append(row)
        known += [border for border in own if not any(border is other for other in known)]
    return tables


def _are_alike(lines: list[float], others: list[float]) -> bool:
    """A heading or a total may span several columns, so one may lack lines that the other has."""
    fewer, more = sorted([lines, others], key=len)
    if len(fewer) < 2:
        return len(more) < 2  # one line may be the page's margin
    shared = sum(any(abs(line - other) < _SAME_LINE for other in more) for line in fewer)
    return shared > _SAME_TABLE * len(fewer)
