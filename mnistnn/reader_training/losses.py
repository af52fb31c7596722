"""What the two page networks are asked for. A batch's labels are its examples from `patches` and `strips`."""

from itertools import groupby

import numpy as np

from mnistnn.handwriting.networks import DIGIT_HEIGHT, FRAME, STRIP_HEIGHT, SYMBOLS, Found
from mnistnn.nn.ctc import ctc
from mnistnn.nn.layers import Array
from mnistnn.nn.losses import Loss, softmax
from mnistnn.reader_training.patches import UNGRADED

_NEAR = 1.8 * FRAME  # a symbol may be named only this close to its middle, so that its box can be told too


class RecogniserLoss(Loss):
    """CTC for the text, and the error of each symbol's box. Outputs are (1, channels, frames, batch)."""

    def loss_and_grad(self, outputs: Array, labels: Array) -> tuple[Array, Array]:
        frames = outputs[0].transpose(1, 2, 0)
        probabilities = softmax(frames[..., : len(SYMBOLS)], axis=2)
        edges = frames[..., len(SYMBOLS) :]
        lengths = np.array([len(strip.classes) for strip in labels])
        states = np.zeros((len(labels), 2 * lengths.max() + 1), int)
        boxes = np.zeros((len(labels), lengths.max(), 4))
        for index, strip in enumerate(labels):
            states[index, 1 : 2 * lengths[index] : 2] = strip.classes
            boxes[index, : lengths[index]] = strip.boxes

        x = (np.arange(len(frames)) + 0.5) * FRAME
        places = np.stack([x, np.full_like(x, STRIP_HEIGHT / 2)] * 2, axis=1)
        offsets = boxes - places[:, None, None]  # (frames, batch, symbols, 4)
        probs = np.take_along_axis(probabilities, states[None], axis=2) + 1e-12
        probs[..., 1::2] *= np.abs(offsets[..., 0] + offsets[..., 2]) < 2 * _NEAR
        losses, shares = ctc(probs, states, lengths)

        wanted = (shares.swapaxes(0, 1) @ np.eye(len(SYMBOLS))[states]).swapaxes(0, 1)
        d_scores = probabilities * wanted.sum(axis=2, keepdims=True) - wanted
        errors, d_errors = _huber(edges[:, :, None] - offsets / DIGIT_HEIGHT)
        named = shares[..., 1::2, None]  # taken as fixed: the boxes follow the text, not the other way
        gradient = np.concatenate([d_scores, (named * d_errors).sum(axis=2)], axis=2)
        losses += (named * errors).sum(axis=(0, 2, 3))
        return losses, np.ascontiguousarray(gradient.transpose(2, 0, 1)[None], outputs.dtype)

    def is_right(self, outputs: Array, labels: Array) -> Array:
        paths = outputs[0, : len(SYMBOLS)].argmax(axis=0).T.tolist()
        texts = [[symbol for symbol, _ in groupby(path) if symbol] for path in paths]
        return np.array([text == strip.classes for text, strip in zip(texts, labels, strict=True)])


class DetectorLoss(Loss):
    """Each cell's cross-entropy, and the error of its geometry. Outputs are (rows, channels, columns, batch)."""

    def loss_and_grad(self, outputs: Array, labels: Array) -> tuple[Array, Array]:
        classes = np.stack([patch.classes for patch in labels], axis=-1)[:, None]
        geometry = np.stack([patch.geometry for patch in labels], axis=-1).swapaxes(0, 1)
        probabilities = softmax(outputs[:, : len(Found)], axis=1)
        wanted = classes == np.arange(len(Found))[:, None, None]
        legible = (classes == Found.DARK) | (classes == Found.LIGHT)
        errors, d_errors = _huber(outputs[:, len(Found) :] - geometry)
        gradient = np.concatenate([(probabilities - wanted) * (classes != UNGRADED), legible * d_errors], axis=1)
        losses = (legible * errors).sum(axis=(0, 1, 2)) - (wanted * np.log(probabilities + 1e-12)).sum(axis=(0, 1, 2))
        return losses, gradient.astype(outputs.dtype)

    def is_right(self, outputs: Array, labels: Array) -> Array:
        classes = np.stack([patch.classes for patch in labels], axis=-1)
        right = (outputs[:, : len(Found)].argmax(axis=1) == classes) | (classes == UNGRADED)
        return np.asarray(right.all(axis=(0, 1)))


def _huber(error: Array, knee: float = 0.1) -> tuple[Array, Array]:
    """The absolute error with its corner rounded, and its derivative."""
    slope = np.clip(error / knee, -1, 1)
    return slope * (error - knee / 2 * slope), slope
