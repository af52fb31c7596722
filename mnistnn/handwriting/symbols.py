"""The symbols of one line: the recogniser's answers, merged by the boxes that they point to."""

import cmath
from typing import NamedTuple

import numpy as np

from mnistnn.handwriting.detection import Line
from mnistnn.handwriting.networks import DIGIT_HEIGHT, FRAME, STRIP_HEIGHT, SYMBOLS, packaged
from mnistnn.handwriting.page import Page
from mnistnn.handwriting.strips import Strip, TestTimeAugmentation, cut_strip
from mnistnn.nn.layers import Array
from mnistnn.nn.losses import softmax

_SURE_SYMBOL = 0.93  # a line with a symbol less sure than this is read again, in other augmentations
_FLAT = np.array([symbol in ".,-" for symbol in SYMBOLS[1:]])  # these can stand above or below a digit
_DIGIT = np.array([symbol.isdigit() for symbol in SYMBOLS])
_WIDE = np.array([symbol in "023456789" for symbol in SYMBOLS])
_ASPECT = 0.75  # a digit's usual width, for a height of 1
_NARROW = 1.3  # writing that needs this much stretching is read again, however sure it seems
_STEEP = 0.2  # radians
_TURNED = [TestTimeAugmentation(turn=0.5), TestTimeAugmentation(turn=0)]
AUGMENTATIONS = [TestTimeAugmentation(1.08, 1.15), TestTimeAugmentation(0.95, 0.95)]


class Guesses(NamedTuple):
    """Places that may hold a symbol, from left to right."""

    probs: Array  # (places, SYMBOLS); the blank's is the probability that nothing is there
    boxes: Array  # (places, 4), on the page


class _Frames(NamedTuple):
    """The recogniser's answers in one augmentation, without those that are plainly blank."""

    probs: Array
    boxes: Array
    places: Array  # the same for the frames of one symbol of the likeliest path; 0 for its blanks


def read_line(page: Page, line: Line) -> Guesses:
    augmentation = TestTimeAugmentation()
    (first,) = _answers(page, line, [augmentation])
    guesses = _merged([first], line)
    if abs(line.angle) > _STEEP:  # some people's digits lean with a sloping line, and others' stay upright
        for other, answers in zip(_TURNED, _answers(page, line, _TURNED), strict=True):
            if _sureness(tried := _merged([answers], line)) > _sureness(guesses):
                augmentation = other
                first = answers
                guesses = tried
    stretch = _stretch_to_usual(guesses)
    if not len(guesses.probs) or (guesses.probs.max(axis=1).min() > _SURE_SYMBOL and stretch < _NARROW):
        return guesses
    line = _refitted(line, guesses)
    augmentations = [
        TestTimeAugmentation(each.zoom, each.stretch * stretch, augmentation.turn) for each in AUGMENTATIONS
    ]
    return _merged([first, *_answers(page, line, augmentations)], line)


def _stretch_to_usual(guesses: Guesses) -> float:
    """In narrow writing the loops close up, and a 9 or a 0 looks like a 1."""
    left, top, right, bottom = guesses.boxes[_WIDE[guesses.probs.argmax(axis=1)]].sum(axis=0)
    return float(np.clip(_ASPECT * (bottom - top) / (right - left), 0.85, 1.6)) if right > left else 1


def _sureness(guesses: Guesses) -> float:
    """Higher for more digits, and for fewer doubts."""
    return float(np.log(guesses.probs.max(axis=1)).sum() + 0.3 * guesses.probs[:, _DIGIT].sum())


def _refitted(line: Line, guesses: Guesses) -> Line:
    """The recogniser's boxes tell a line's height better than the detector could."""
    boxes = guesses.boxes[_DIGIT[guesses.probs.argmax(axis=1)]]
    if not len(boxes):
        return line
    return line._replace(height=float(np.sqrt(line.height * np.mean(boxes[:, 3] - boxes[:, 1]))))


def _answers(page: Page, line: Line, augmentations: list[TestTimeAugmentation]) -> list[_Frames]:
    strips = [cut_strip(page, line, augmentation) for augmentation in augmentations]
    widths = [strip.pixels.shape[1] for strip in strips]
    batch = np.zeros((STRIP_HEIGHT, 1, max(widths), len(strips)), np.float32)
    for n, strip in enumerate(strips):
        batch[:, 0, : widths[n], n] = strip.pixels
    outputs = packaged("recogniser")(batch)[0].T  # (strips, frames, channels)
    return [_frames(strip, outputs[n, : widths[n] // FRAME]) for n, strip in enumerate(strips)]


def _frames(strip: Strip, outputs: Array) -> _Frames:
    probs = softmax(outputs[:, : len(SYMBOLS)], axis=1)
    path = probs.argmax(axis=1)
    (frames,) = (probs[:, 0] < 0.99).nonzero()
    places = (np.diff(path, prepend=0) != 0).cumsum() * (path > 0)
    boxes = outputs[frames, len(SYMBOLS) :] * DIGIT_HEIGHT
    boxes[:, ::2] += (frames[:, None] + 0.5) * FRAME
    boxes[:, 1::2] += STRIP_HEIGHT / 2
    return _Frames(probs[frames], strip.on_page(boxes), places[frames])


def _merged(augmentations: list[_Frames], line: Line) -> Guesses:
    """Frames whose boxes have the same middle speak of one symbol. Each augmentation has an equal vote on it."""
    probs, boxes, places = (np.concatenate(parts) for parts in zip(*augmentations, strict=True))
    augmentation_of = np.repeat(
        np.arange(len(augmentations)), [len(augmentation.probs) for augmentation in augmentations]
    )
    along = ((boxes[:, 0] + boxes[:, 2] + 1j * (boxes[:, 1] + boxes[:, 3])) / 2 * cmath.exp(-1j * line.angle)).real
    radius = np.maximum(0.15 * line.height, 0.28 * (boxes[:, 2] - boxes[:, 0]))
    flat = _FLAT[probs[:, 1:].argmax(axis=1)]

    leader_of = np.full(len(probs), -1)
    for frame in probs[:, 0].argsort().tolist():  # the surest frames first
        if leader_of[frame] < 0:
            distances = np.abs(along - along[frame])
            (near,) = ((leader_of < 0) & (distances < radius[frame]) & (flat == flat[frame])).nonzero()
            joined: dict[
                int, int
            ] = {}  # what a augmentation spells as two symbols stays two, so only its nearest joins
            for other in near[distances[near].argsort()].tolist():
                if not places[other] or joined.setdefault(augmentation_of[other], places[other]) == places[other]:
                    leader_of[other] = frame
            leader_of[frame] = frame
    leaders, place_of = np.unique(leader_of, return_inverse=True)

    absent = np.ones((len(leaders), len(augmentations)))
    votes = np.zeros((len(leaders), len(augmentations), len(SYMBOLS)))
    np.multiply.at(absent, (place_of, augmentation_of), probs[:, 0])
    np.add.at(votes, (place_of, augmentation_of), probs)
    votes *= ((1 - absent) / (votes[..., 1:].sum(axis=2) + 1e-12))[..., None]
    votes[..., 0] = absent
    order = along[leaders].argsort()
    return Guesses(votes.mean(axis=1)[order], boxes[leaders[order]])
