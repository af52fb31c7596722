"""All the writing on a page, the right way up and in rows."""

from functools import cached_property

import numpy as np

from mnistnn.handwriting.detection import SURELY, Findings
from mnistnn.handwriting.layout import Spot, chains
from mnistnn.handwriting.levelling import Levelling
from mnistnn.handwriting.networks import SYMBOLS
from mnistnn.handwriting.page import Page, distances_to
from mnistnn.handwriting.suppression import non_maximum_suppression
from mnistnn.handwriting.words import Word, read_words
from mnistnn.nn.layers import Layer

_ROW_FOLLOW = 0.7  # how quickly a row may bend
_FEWEST_ILLEGIBLE = 6  # cells; fewer are a smudge

# Turned, a 6 is a 9, and 0, 1 and 8 stay as they are. Only these tell which way up a page lies.
_TELLING = [SYMBOLS.index(digit) for digit in "23457"]
_MAYBE_SIDEWAYS = 0.2  # the detector's probability. It has learned that most pages are upright
_A_NUMBER = 0.3  # they count only in a word that is so likely to be read right, as a number
_CLEARLY = 1.5  # a page is turned if it then shows this many times as many such digits, and this many more
_BY_CHANCE = 0.1  # of its symbols: a page of turned words may show so many


class Writing:
    def __init__(self, page: Page, recogniser: Layer) -> None:
        """As the page lies."""
        self.page = page
        self.findings = Findings(page)
        self.words = non_maximum_suppression(read_words(page, self.findings.lines, recogniser))

    @classmethod
    def upright(cls, page: Page, recogniser: Layer) -> Writing:
        """A page that may lie another way is read that way too, and must then show clearly more digits."""
        best = cls(page, recogniser)
        turns = [1, 3] if best.findings.sideways > _MAYBE_SIDEWAYS else [2] if best.may_be_upside_down else []
        needed = _CLEARLY * (best.evidence + 1)
        for quarters in turns:
            other = cls(Page(page.picture, page.pool, quarters), recogniser)
            if other.evidence > max(needed, _BY_CHANCE * sum(word.length for word in other.words)):
                best = other
                needed = other.evidence
        return best

    @property
    def evidence(self) -> float:
        """That this is the right way up: the number of sure digits that would be none if turned."""
        numbers = [word for word in self.words if word.guesses.probs[:, :-1].max(axis=1).prod() > _A_NUMBER]
        return sum(int(np.count_nonzero(word.guesses.probs[:, _TELLING] > SURELY)) for word in numbers)

    @property
    def may_be_upside_down(self) -> bool:
        """Then the digits that tell would be taken for letters, or be doubtful."""
        doubtful = sum(word.length - np.count_nonzero(word.guesses.probs[:, 1:-1] > SURELY) for word in self.words)
        return bool(doubtful > _CLEARLY * (self.evidence + 1))

    @property
    def is_illegible(self) -> bool:
        """Whether there is writing too small or too crowded, apart from what was read."""
        places = self.findings.illegible
        for word in self.words if len(places) else []:
            if word.guesses.probs[:, 1:].max(initial=0) > SURELY:
                places = places[distances_to(word.box[None], places) > word.line.height]
        return len(places) >= _FEWEST_ILLEGIBLE

    @cached_property
    def levelling(self) -> Levelling:
        numbers = [word for word in self.words if word.has_digits]
        height = float(np.median([word.line.height for word in numbers or self.words]))
        middles = np.array([word.middle for word in self.words])
        return Levelling(middles, *self.findings.rules(height), self.findings.angle, height)

    def rows(self) -> list[list[Word]]:
        """From top to bottom, and each from left to right."""
        if len({id(word.line) for word in self.words}) < 2:
            return [self.words] if self.words else []
        unit = self.levelling.height
        middles = self.levelling.along_rows(self.levelling.middles)
        spots = []
        for word, middle in zip(self.words, middles.tolist(), strict=True):
            reach = float(word.box[2] - word.box[0]) / 2 / unit
            spots.append(Spot(middle.real - reach, middle.real + reach, middle.imag, word.line.height / unit))
        rows = sorted(chains(spots, _ROW_FOLLOW), key=lambda row: middles[row].imag.mean())
        return [[self.words[n] for n in row] for row in rows]
