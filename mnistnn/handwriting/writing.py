"""All the writing on a page, the right way up and in rows."""

from functools import cached_property

import numpy as np

from mnistnn.handwriting.close_up import lone_digit, with_close_up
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
_MISTAKE = 1.5  # each one that the recogniser expects to make cancels so many such digits
_CLEARLY = 2  # such digits: what a page must gain by being turned
_SUSPICIOUS = 2  # doubtful symbols more than such digits, before a page is tried upside down


class Writing:
    def __init__(self, page: Page, recogniser: Layer) -> None:
        """As the page lies."""
        self.page = page
        digit = lone_digit(page, recogniser)
        self.findings = Findings(page, search=not digit)
        if digit:
            self.words = [digit]
        else:
            lines = with_close_up(self.findings.lines, page)
            self.words = non_maximum_suppression(read_words(page, lines, recogniser))

    @classmethod
    def upright(cls, page: Page, recogniser: Layer) -> Writing:
        """A page that may lie another way is read that way too, and is turned if it then reads clearly better."""
        best = cls(page, recogniser)
        turns = [1, 3] if best.findings.sideways > _MAYBE_SIDEWAYS else [2] if best.may_be_upside_down else []
        needed = best.evidence + _CLEARLY
        for quarters in turns:
            other = cls(Page(page.picture, page.pool, quarters), recogniser)
            if other.telling_digits and other.evidence > needed:
                best = other
                needed = other.evidence
        return best

    @property
    def telling_digits(self) -> int:
        """The sure digits that would be none if turned."""
        return sum(int(np.count_nonzero(word.guesses.probs[:, _TELLING] > SURELY)) for word in self.words)

    @property
    def evidence(self) -> float:
        """That this is the right way up. Turned words can show digits too, but only among many doubts."""
        return self.telling_digits - _MISTAKE * sum(word.expected_mistakes for word in self.words)

    @property
    def may_be_upside_down(self) -> bool:
        """Then the digits that tell would be taken for letters, or be doubtful."""
        doubtful = sum(word.length - np.count_nonzero(word.guesses.probs[:, 1:-1] > SURELY) for word in self.words)
        return bool(doubtful > self.telling_digits + _SUSPICIOUS)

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
