"""What the two page networks are asked for. A batch's labels are its examples from `patches` and `strips`."""

from itertools import groupby

import numpy as np

from mnistnn.handwriting.networks import (
    DIGIT_HEIGHT,
    EDGES,
    FOUND_SCORES,
    FRAME,
    MEASURES,
    OTHER,
    QUESTIONS,
    SPACE_SCORE,
    STRIP_HEIGHT,
    SYMBOL_SCORES,
    SYMBOLS,
)
from mnistnn.nn.ctc import ctc
from mnistnn.nn.layers import Array, sigmoid
from mnistnn.nn.losses import Loss, log_softmax, softmax
from mnistnn.reader_training.patches import UNGRADED

_NEAR = 1.8 * FRAME  # a symbol may be named only this close to its middle, so that its box can be told too
_KNEE = 0.1  # an error below this counts by its square
_QUESTION_WEIGHTS = 1, 0.4, 0.4, 0.2  # finding the writing matters most
_MEASURE_WEIGHTS = np.array([1, 1.5, 0.7, 0.5, 0.4, 0.2, 0.1], np.float32)[:, None, None]
_SPACE_WEIGHT = 0.5


class RecogniserLoss(Loss):
    """CTC for the text, and the errors of each symbol's box and space. Outputs are (1, channels, frames, batch)."""

    def loss_and_grad(self, outputs: Array, labels: Array) -> tuple[Array, Array]:
        frames = outputs[0].transpose(1, 2, 0)  # (frames, batch, channels)
        x = (np.arange(len(frames)) + 0.5)[:, None, None] * FRAME
        lengths, states, marks, letters = _padded(labels, len(frames))
        is_word = states[:, 1::2] == SYMBOLS.index(OTHER)

        probabilities = softmax(frames[..., SYMBOL_SCORES], axis=2)
        probs = np.take_along_axis(probabilities, states[None], axis=2) + 1e-12
        losses, shares = ctc(probs * _allowed(x, marks, is_word), states, lengths)
        wanted = (shares.swapaxes(0, 1) @ np.eye(len(SYMBOLS))[states]).swapaxes(0, 1)
        gradient = np.empty_like(frames)
        gradient[..., SYMBOL_SCORES] = probabilities * wanted.sum(axis=2, keepdims=True) - wanted

        # Which frame names which symbol is now taken as fixed: the boxes follow the text, not the other way.
        named = shares[..., 1::2] * ~np.isnan(marks[..., 0])  # (frames, batch, symbols)
        targets = np.where(is_word[..., None], letters[:, :, None], marks)
        targets = np.nan_to_num(targets)
        targets[..., 0:4:2] -= x[..., None]
        targets[..., 1:4:2] -= STRIP_HEIGHT / 2
        errors, d_errors = _huber(frames[:, :, None, EDGES] - targets[..., :4] / DIGIT_HEIGHT)
        gradient[..., EDGES] = (named[..., None] * d_errors).sum(axis=2)
        losses += (named[..., None] * errors).sum(axis=(0, 2, 3))

        errors, d_errors = _logistic(frames[..., SPACE_SCORE, None], targets[..., 4])
        gradient[..., SPACE_SCORE] = _SPACE_WEIGHT * (named * d_errors).sum(axis=2)
        losses += _SPACE_WEIGHT * (named * errors).sum(axis=(0, 2))
        return losses, np.ascontiguousarray(gradient.transpose(2, 0, 1)[None])

    def is_right(self, outputs: Array, labels: Array) -> Array:
        paths = outputs[0, SYMBOL_SCORES].argmax(axis=0).T.tolist()
        texts = [[symbol for symbol, _ in groupby(path) if symbol] for path in paths]
        return np.array([text == strip.classes for text, strip in zip(texts, labels, strict=True)])


def _padded(strips: Array, frames: int) -> tuple[Array, Array, Array, Array]:
    """The strips' numbers of symbols, their states for `ctc`, their marks and their letters; nan where unknown."""
    lengths = np.array([len(strip.classes) for strip in strips])
    states = np.zeros((len(strips), 2 * lengths.max() + 1), int)
    marks = np.full((len(strips), lengths.max(), 5), np.nan)
    letters = np.zeros((frames, len(strips), 5))
    for index, strip in enumerate(strips):
        states[index, 1 : 2 * lengths[index] : 2] = strip.classes
        if strip.marks is not None:
            marks[index, : lengths[index]] = strip.marks
            letters[: len(strip.letters), index] = strip.letters
    return lengths, states, marks, letters


def _allowed(x: Array, marks: Array, is_word: Array) -> Array:
    """(frames, batch, states). A symbol is named near its middle, and a word at every frame along it."""
    off_middle = np.abs(x - (marks[..., 0] + marks[..., 2]) / 2)  # comparisons with nan are false
    half_width = (marks[..., 2] - marks[..., 0]) / 2
    allowed = np.empty((*off_middle.shape[:2], 2 * marks.shape[1] + 1), bool)
    allowed[..., 1::2] = ~(off_middle > np.where(is_word, np.maximum(half_width, _NEAR), _NEAR))
    allowed[..., 0::2] = ~(is_word & (off_middle < half_width - FRAME)).any(axis=2, keepdims=True)
    return allowed


class DetectorLoss(Loss):
    """Each cell's cross-entropies, and the errors of its measures. Outputs are (rows, channels, columns, batch)."""

    def loss_and_grad(self, outputs: Array, labels: Array) -> tuple[Array, Array]:
        answers = np.stack([patch.answers for patch in labels], axis=-1)  # (questions, rows, columns, batch)
        measures = np.stack([patch.measures for patch in labels], axis=-1).swapaxes(0, 1)
        errors, d_errors = _huber(np.nan_to_num(outputs[:, MEASURES] - measures))
        gradient = np.empty_like(outputs)
        gradient[:, MEASURES] = _MEASURE_WEIGHTS * d_errors
        losses = (_MEASURE_WEIGHTS * errors).sum(axis=(0, 1, 2))
        for scores, answer, weight in zip(QUESTIONS, answers[:, :, None], _QUESTION_WEIGHTS, strict=True):
            log_probabilities = log_softmax(outputs[:, scores], axis=1)
            wanted = answer == np.arange(scores.stop - scores.start)[:, None, None]
            gradient[:, scores] = weight * (np.exp(log_probabilities) - wanted) * (answer != UNGRADED)
            losses -= weight * (wanted * log_probabilities).sum(axis=(0, 1, 2))
        return losses, gradient

    def is_right(self, outputs: Array, labels: Array) -> Array:
        found = np.stack([patch.answers[0] for patch in labels], axis=-1)
        right = (outputs[:, FOUND_SCORES].argmax(axis=1) == found) | (found == UNGRADED)
        return np.asarray(right.all(axis=(0, 1)))


def _huber(error: Array) -> tuple[Array, Array]:
    """The absolute error with its corner rounded, and its derivative."""
    slope = np.clip(error / _KNEE, -1, 1)
    return slope * (error - _KNEE / 2 * slope), slope


def _logistic(score: Array, target: Array) -> tuple[Array, Array]:
    """The cross-entropy of a yes or a no, and its derivative."""
    return np.logaddexp(0, score) - target * score, sigmoid(score) - target
