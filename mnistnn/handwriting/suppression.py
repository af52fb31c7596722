"""Non-maximum suppression: where two lines have read the same ink, such as a 6 and its loop, only one word stays."""

import numpy as np

from mnistnn.handwriting.networks import DIGITS
from mnistnn.handwriting.page import distances_to
from mnistnn.handwriting.words import Word
from mnistnn.nn.layers import Array

_SHARED = 0.3  # of its area; a word that shares more with another is its ink, read again
_NO_DIGIT = 0.2  # the evidence of a sign or a part of a letter, where a digit's is 1


def non_maximum_suppression(words: list[Word]) -> list[Word]:
    """A word drives out those that repeat it, if it has more evidence than all of them together.

    So the weakest come first. Seen from afar, a whole table can pass for one word, which outweighs any single cell.
    """
    if len({id(word.line) for word in words}) < 2:
        return words
    boxes = np.array([word.box for word in words])
    lines = np.array([id(word.line) for word in words])
    kept = np.zeros(len(words), bool)
    evidence = np.array([_evidence(word) for word in words])
    for n in evidence.argsort().tolist():
        rivals = kept & (lines != lines[n])
        rivals &= _shared_areas(boxes[n : n + 1], boxes)[0] > 0
        repeats = [rival for rival in rivals.nonzero()[0].tolist() if _is_read_again(words[rival], words[n])]
        if evidence[n] >= evidence[repeats].sum():
            kept[repeats] = False
            kept[n] = True
    return [word for word, is_kept in zip(words, kept, strict=True) if is_kept]


def _is_read_again(word: Word, other: Word) -> bool:
    """Whether much of it lies on the other's symbols, or it has swallowed one."""
    own = _boxes_of(word)
    theirs = _boxes_of(other)
    shared = _shared_areas(own, theirs)
    swallowed = shared.max(axis=0) > (1 - _SHARED) * _areas(theirs)
    return bool(shared.sum() > _SHARED * _areas(own).sum() or swallowed.any())


def _boxes_of(word: Word) -> Array:
    return word.shown.boxes if word.length else word.box[None]


def _areas(boxes: Array) -> Array:
    sizes = boxes[:, 2:] - boxes[:, :2]
    return np.asarray(sizes.prod(axis=1))


def _shared_areas(boxes: Array, others: Array) -> Array:
    """(boxes, others)."""
    starts = np.maximum(boxes[:, None, :2], others[:, :2])
    stops = np.minimum(boxes[:, None, 2:], others[:, 2:])
    return np.asarray((stops - starts).clip(0).prod(axis=2))


def _evidence(word: Word) -> float:
    """Its length on the page, as far as both networks are sure of it."""
    near = distances_to(word.box[None], word.line.middles) < word.line.height / 3
    found = word.line.probabilities[near].max(initial=0)
    digits = word.guesses.probs[:, DIGITS].max(axis=1)
    others = word.guesses.probs[:, DIGITS.stop :].max(axis=1)
    return float((digits @ digits + _NO_DIGIT * others.sum()) * found**4 * word.line.height)
