"""A sheet's writing in rows and columns. One ruled box is one cell."""

import math
from collections import Counter, defaultdict
from functools import cached_property, partial

import numpy as np

from mnistnn.handwriting.grid import Border, borders_through, dividing, lanes, nearest_piece, passed_over
from mnistnn.handwriting.ink import contrast_in, usual_contrast
from mnistnn.handwriting.levelling import Levelling, transposed
from mnistnn.handwriting.numbers import Spelling, has_value, numbers_in
from mnistnn.handwriting.page import Box, Page, enclosing
from mnistnn.handwriting.pieces import Piece, Row, crossing, is_writing, levelled, middle, share_cut, tables_in
from mnistnn.handwriting.results import Cell, Number, Table
from mnistnn.nn.layers import Array

_ON_SQUARES = 0.1  # of the digits. Lines that run through more than that are squared paper
_NUMBERS = 0.25  # of the words in a row of a table, at least
_SAME_ROW = 0.65  # of the usual step between rows,
_TALLEST_ROW = 1.5  # and at most so many heights of a digit
_USUAL_STEP = 0.25  # a quantile of the steps down the columns. Not the median: cells may be empty
_INSIDE = 0.25  # heights of a digit: so far from its lines, a box is searched for ink
_INKED = 0.45  # of the contrast that the digits have

Filled = dict[int, list[Piece]]  # a row's pieces, by column
Span = tuple[float, float]  # from, to
_ALL = -math.inf, math.inf


def as_table(words: list[list[Spelling]], page: Page, levelling: Levelling) -> Table:
    """Tables whose columns differ are set one under another, each from the first column on."""
    rows = [[levelled(word, levelling) for word in row if is_writing(word)] for row in words]
    rows = [row for row in rows if row]
    upright = borders_through(transposed(levelling(levelling.upright.points)), levelling.upright.probs)
    if share_cut(rows, upright) > _ON_SQUARES:
        upright = []
    level = borders_through(levelling(levelling.level.points), levelling.level.probs) if upright else []
    middles = [-math.inf, *map(middle, rows), math.inf]
    table: Table = []
    done = 0
    for block, borders in tables_in(rows, upright):
        room = middles[done], middles[done + len(block) + 1]
        table += _Block(block, borders, level, room, page, levelling).cells()
        done += len(block)
    width = max(map(len, table), default=0)
    return [row + [Cell()] * (width - len(row)) for row in table]


class _Block:
    """Rows that share their columns. A row's storey is the number of ruled lines above it."""

    def __init__(
        self, rows: list[Row], upright: list[Border], level: list[Border], room: Span, page: Page, levelling: Levelling
    ) -> None:
        """`room` reaches from the row above the block to the row below it."""
        self.page = page
        self.levelling = levelling
        self.upright = dividing(upright, middle(rows[0]) - 1, middle(rows[-1]) + 1)
        self.rows = [[part for piece in row for part in self._parted(piece)] for row in rows]
        self.level = self._level_lines(level, room) if len(self.upright) > 1 else []

    def _sides(self, y: float) -> Array:
        return np.array([nearest_piece(pieces, y).at(y) for pieces in self.upright])

    def _floors(self, x: float) -> Array:
        return np.array([nearest_piece(pieces, x).at(x) for pieces in self.level])

    def _parted(self, piece: Piece) -> list[Piece]:
        lines = crossing([nearest_piece(pieces, piece.y) for pieces in self.upright], piece.y)
        return piece.without_lines(lines).parted_at(lines)

    def _level_lines(self, level: list[Border], room: Span) -> list[list[Border]]:
        top = np.median([min(piece.start for piece in pieces) for pieces in self.upright])
        bottom = np.median([max(piece.stop for piece in pieces) for pieces in self.upright])
        left, *_, right = self._sides(float(top + bottom) / 2)
        top, bottom = np.clip([top - 1, bottom + 1], *room)
        return dividing([each for each in level if top < each.at((left + right) / 2) < bottom], left, right)

    def cells(self) -> Table:
        filled, boxes = self._in_columns()
        rows = self._in_rows([row for row in filled if row])
        # Where a box holds several columns or rows, a cell is only the part of it in line with the other writing.
        storeys = Counter(storey for storey, _ in rows)
        widths = [
            _usual_span([piece for _, row in rows for piece in row.get(column, [])]) if boxes.count(box) > 1 else _ALL
            for column, box in enumerate(boxes)
        ]
        heights = [_band(row) if row and storeys[storey] > 1 else _ALL for storey, row in rows]
        return [
            [
                self._cell(row[column]) if column in row else self._searched(storey, box, width, height)
                for column, (box, width) in enumerate(zip(boxes, widths, strict=True))
            ]
            for (storey, row), height in zip(rows, heights, strict=True)
        ]

    def _in_columns(self) -> tuple[list[Filled], list[int]]:
        """The rows, and for each column the number of ruled lines to its left."""
        in_box = defaultdict(list)
        for number, row in enumerate(self.rows):
            for piece in row:
                in_box[int(np.count_nonzero(self._sides(piece.y) < piece.x))].append((number, piece))
        filled: list[Filled] = [defaultdict(list) for _ in self.rows]
        boxes: list[int] = []
        has_inner_lines = len(self.upright) > 2  # two lines alone may be a frame, or the page's edges
        for box in range(len(self.upright) + 1):
            is_ruled = 0 < box < len(self.upright)
            placed = _unruled_columns(in_box[box], is_ruled and has_inner_lines) if in_box[box] else []
            for number, column, piece in placed:
                filled[number][len(boxes) + column].append(piece)
            boxes += [box] * max((column + 1 for _, column, _ in placed), default=is_ruled and self._is_column(box))
        return filled, boxes

    def _is_column(self, box: int) -> bool:
        """Of a box without writing. The first and the last may only be the margins, up to the page's edges."""
        if 1 < box < len(self.upright) - 1:
            return True
        x = float(self._sides(middle(self.rows[0]))[box - 1 : box + 1].mean())
        return 2 * sum(nearest_piece(pieces, x).passes(x) for pieces in self.level) > len(self.level)

    def _in_rows(self, rows: list[Filled]) -> list[tuple[int, Filled]]:
        """With the empty ones, and each with its storey."""
        placed: list[tuple[int, Filled]] = []
        middles: list[float] = []
        pieces = [_pieces_in(row) for row in rows]
        usual = _usual_step(rows)
        for row, own in zip(rows, pieces, strict=True):
            storey = int(np.median([np.count_nonzero(self._floors(piece.x) < piece.y) for piece in own]))
            last_storey, last = placed[-1] if placed else (-1, {})
            is_near = storey == last_storey and middle(own) - middles[-1] < min(_SAME_ROW * usual, _TALLEST_ROW)
            if is_near and 2 * len(row.keys() & last.keys()) < max(len(row), len(last)):
                for column, cell in row.items():
                    last[column] += cell
            else:
                placed.append((storey, row))
                middles.append(middle(own))
        if len(self.level) < 2:
            gaps = passed_over(middles)
            return [each for gap, row in zip(gaps, placed, strict=True) for each in [*[(0, {})] * gap, row]]
        empty = set(range(1, len(self.level))) - {storey for storey, _ in placed}
        placed += [(storey, {}) for storey in empty]
        return sorted(placed, key=lambda row: row[0])

    def _cell(self, pieces: list[Piece]) -> Cell:
        words = [piece.symbols for piece in pieces]
        box = enclosing(np.array([symbol.place for word in words for symbol in word]))
        numbers = [number for word in words for number in numbers_in(word)]
        if not any(has_value(number.symbols) for number in numbers):
            return self._inked(box)
        # Two numbers in one cell may as well be two cells, and a word beside a number may change its meaning.
        parts = max(sum(not _is_sign(word) for word in words), 1)
        complete = math.prod(number.complete for number in numbers) / parts
        return self._inked(box, Number([symbol for number in numbers for symbol in number.symbols], complete))

    def _inked(self, box: Box, number: Number | None = None) -> Cell:
        return Cell(number, self.page.in_original(box), partial(self.page.close_up, box, self.levelling.height))

    def _searched(self, storey: int, box: int, width: Span, height: Span) -> Cell:
        """A box in which nothing was read is empty only if it holds no ink."""
        if not (0 < box < len(self.upright) and 0 < storey < len(self.level)):
            return Cell()
        left, right = self._sides(float(self._floors(0)[storey - 1 : storey + 1].mean()))[box - 1 : box + 1]
        top, bottom = self._floors((left + right) / 2)[storey - 1 : storey + 1]
        left, right = np.clip(width, left + _INSIDE, right - _INSIDE)
        top, bottom = np.clip(height, top + _INSIDE, bottom - _INSIDE)
        inside = self._inner_box(left, top, right, bottom)
        return self._inked(inside) if inside and contrast_in(self.page, inside) > _INKED * self._contrast else Cell()

    @cached_property
    def _contrast(self) -> float:
        """Of the writing."""
        return usual_contrast(self.page, [each.place for row in self.rows for piece in row for each in piece.symbols])

    def _inner_box(self, left: float, top: float, right: float, bottom: float) -> Box | None:
        """The largest upright box on the page that lies within a levelled one."""
        corners = self.levelling.on_page(np.array([left, right]) + 1j * np.array([[top], [bottom]]))
        x = corners.real
        y = corners.imag
        box = x[:, 0].max(), y[0].max(), x[:, 1].min(), y[1].min()
        return box if box[0] < box[2] and box[1] < box[3] else None


def _pieces_in(row: Filled) -> list[Piece]:
    return [piece for cell in row.values() for piece in cell]


def _usual_step(rows: list[Filled]) -> float:
    """From one row to the next. It is measured down the columns, since a row may have been found in two parts."""
    heights = defaultdict(list)
    for row in rows:
        for column, pieces in row.items():
            heights[column].append(middle(pieces))
    steps = [step for each in heights.values() for step in np.diff(each)]
    return float(np.quantile(steps, _USUAL_STEP)) if steps else math.inf


def _usual_span(column: list[Piece]) -> Span:
    """From left to right. A column that holds nothing has no width."""
    left, right = np.median([piece.span for piece in column] or [(0, 0)], axis=0)
    return left, right


def _band(row: Filled) -> Span:
    """The middle of a row's writing, from top to bottom."""
    y = middle(_pieces_in(row))
    return y - _INSIDE, y + _INSIDE


def _is_sign(word: Spelling) -> bool:
    """Such as a minus that stands apart from its number."""
    return all(symbol.is_sign and len(symbol.label) == 1 for symbol in word)


def _unruled_columns(pieces: list[tuple[int, Piece]], in_a_box: bool) -> list[tuple[int, int, Piece]]:
    """From pieces with their rows, to pieces with their rows and columns. A number that spans a lane is parted."""
    rows = np.array([row for row, _ in pieces])
    spans = np.array([piece.span for _, piece in pieces])
    is_tabular = _tabular([piece for _, piece in pieces], rows, spans)
    left, right = spans[is_tabular].T
    borders = np.array(lanes(left, right, rows[is_tabular], in_a_box))
    parts = [
        (row, part)
        for row, piece in pieces
        for part in (piece.parted_at(borders) if any(piece.digit_places) else [piece])
    ]
    places = np.array([part.x for _, part in parts])
    found = np.unique(np.searchsorted(borders, places), return_inverse=True)[1]
    gaps = _empty_columns([[parts[n][1] for n in np.flatnonzero(found == column)] for column in range(found.max() + 1)])
    columns = found + np.cumsum(gaps)[found]
    return [(row, column, part) for (row, part), column in zip(parts, columns.tolist(), strict=True)]


def _tabular(pieces: list[Piece], rows: Array, spans: Array) -> Array:
    """Which pieces have a say in where the columns are: not a sentence, nor a sign with nothing above or below it."""
    numbers = np.bincount(rows, [any(piece.digit_places) for piece in pieces])
    is_tabular: Array = (numbers >= _NUMBERS * np.bincount(rows))[rows]
    left, right = spans.T
    for place, piece in enumerate(pieces):
        if _is_sign(piece.symbols):
            in_line = is_tabular & (left < piece.x) & (piece.x < right)  # itself among them
            is_tabular[place] &= np.count_nonzero(in_line) > 1
    is_tabular |= not is_tabular.any()
    return is_tabular


def _empty_columns(columns: list[list[Piece]]) -> list[int]:
    """How many lie before each of these. A long step may only lead to a wider column, so there must be room too."""
    left, right = np.array([_usual_span(column) for column in columns]).T
    room = np.append(0, left[1:] - right[:-1])
    is_wide = room > np.median(right - left) + max(room[1:].min(initial=np.inf), 0)
    return list(is_wide * passed_over([float(np.median([piece.x for piece in column])) for column in columns]))
