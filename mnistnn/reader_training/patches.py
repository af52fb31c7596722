"""The detector's examples: parts of pages at any size. It should answer only for writing of 10 to 30 pixels."""

import cmath
import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from mnistnn.handwriting.contrast import any_strokes
from mnistnn.handwriting.networks import CELL, DIGIT_HEIGHT, MEASURE_NAMES, QUESTIONS, Found, Ruled
from mnistnn.nn.layers import Array
from mnistnn.reader_training.draws import Rng, log_uniform, pick, pick_by_share
from mnistnn.reader_training.glyphs import Alphabet
from mnistnn.reader_training.paper import View, carelessly_cut, clutter, crop_around, picture_of
from mnistnn.reader_training.scenes import (
    Ruling,
    Scene,
    crowded_scene,
    lone_digit_scene,
    practice_scene,
    table_scene,
    text_scene,
)
from mnistnn.reader_training.writing import Hand, Writing, random_hand

SIDE = 96
PATCH = SIDE, SIDE
UNGRADED = -1  # the answer for a cell where any will do

# Heights of a digit, in pixels. Between these ranges, any answer will do.
_TOO_SMALL = 2.5, 7
_LEGIBLE = 10, 30
_TOO_LARGE = 38, 110
_CORE = 0.25  # of its height: how far from a line's middle its cells lie
_CROWDED_BELOW = 24  # pixels
_ON_A_RULE = 0.55  # cells: how far from a ruled line its cells lie,
_NEAR_A_RULE = 0.7  # and those that are not graded
_STEEPEST_RULES = 0.4  # radians

_SCENES = {"text": 43, "lone digit": 16, "practice": 6, "table": 35}  # percent

# How often.
_CLUTTER = 0.14
_CLUTTER_CROPPED = 0.3
_LINES_CROPPED = 0.1
_LINE_CROPPED = 0.5
_SLOPING = 0.04
_CROWDED = 0.02
_LIGHT_INK = 0.15
_LIGHT_INK_IF_SCANNED = 0.4  # as MNIST is
_TURNED = 0.15
_ONLY_THE_RULING = 0.06

_FOUND, _TURN, _UPRIGHT_RULE, _LEVEL_RULE = range(len(QUESTIONS))
_CENTRES = np.arange(CELL / 2, SIDE, CELL) + 1j * np.arange(CELL / 2, SIDE, CELL)[:, None]


class Patch(NamedTuple):
    pixels: Array
    answers: Array  # (questions, rows, columns)
    measures: Array  # (measures, rows, columns); nan where there is nothing to measure


def random_patch(alphabet: Alphabet, rng: Rng) -> Patch:
    answers = np.zeros((len(QUESTIONS), *_CENTRES.shape), int)
    answers[_TURN] = UNGRADED
    measures = np.full((len(MEASURE_NAMES), *_CENTRES.shape), np.nan, np.float32)
    if rng.random() < _CLUTTER:
        answers[_UPRIGHT_RULE:] = pick([UNGRADED, Ruled.NOTHING], rng)
        kept = _random_crop(rng) if rng.random() < _CLUTTER_CROPPED else np.s_[:, :]
        return Patch(_strokes(clutter(PATCH, alphabet, rng), kept), answers, measures)

    hand = random_hand(alphabet, rng)
    if rng.random() < _SLOPING:
        hand = replace(hand, slope=rng.uniform(-0.7, 0.7))
    view = _random_view(hand, rng)
    is_crowded = view.size < _CROWDED_BELOW and rng.random() < _CROWDED
    span = SIDE / view.size
    scene = crowded_scene(span, hand, alphabet, rng) if is_crowded else _random_scene(span, hand, alphabet, rng)
    if sum(len(writing.symbols) for writing in scene.writings) == 1:  # a lone symbol shows no line, and stands upright
        view = view._replace(across=view.size, down=view.size * complex(rng.normal(0, 0.05), 1))
    grey = picture_of(scene, view, PATCH, rng)
    is_light = rng.random() < (_LIGHT_INK_IF_SCANNED if hand.kind == "scanned" else _LIGHT_INK)
    kept = np.s_[:, :]
    if scene.writings and rng.random() < (_LINES_CROPPED if scene.others else _LINE_CROPPED):
        kept = crop_around([view.seen(writing) for writing in scene.writings], view.size, PATCH, rng)
        grey[kept] = carelessly_cut(grey[kept], view.size, rng)

    patch = Patch(_strokes(~grey if is_light else grey, kept), answers, measures)
    ink = Found.LIGHT if is_light else Found.DARK
    for writing in scene.writings:
        _mark_writing(patch, writing, view, Found.ILLEGIBLE if is_crowded else ink)
    _mark_rules(patch, scene, view, kept)
    return _turned(patch, pick([1, 1, 2, 3, 3], rng)) if rng.random() < _TURNED else patch


def _random_view(hand: Hand, rng: Rng) -> View:
    size = log_uniform(*pick([(_TOO_SMALL[0], _LEGIBLE[0]), *[_LEGIBLE] * 6, (_LEGIBLE[1], _TOO_LARGE[1])], rng), rng)
    angle = hand.slope or pick([rng.normal(0, 0.03)] * 5 + [rng.normal(0, 0.12)] * 2 + [rng.uniform(-0.75, 0.75)], rng)
    across = size * cmath.exp(1j * angle)
    middle = complex(*rng.normal(SIDE / 2, SIDE / 7, 2))
    return View(middle, across, across * complex(rng.normal(0, 0.05), 1))


def _random_scene(span: float, hand: Hand, alphabet: Alphabet, rng: Rng) -> Scene:
    kind = pick_by_share(_SCENES, rng)
    if kind == "text" or hand.slope:
        scene = text_scene(span, span, pick([0, 0, 0.2, 0.95], rng), hand, alphabet, rng)
    elif kind == "lone digit":
        scene = lone_digit_scene(span, span, hand, alphabet, rng)
    elif kind == "practice":
        scene = practice_scene(min(span, 12), min(span, 12), hand, alphabet, rng)
    else:
        scene = table_scene(min(span, 14), min(span, 14), hand, alphabet, rng)
    return Scene([], [], scene.rulings) if rng.random() < _ONLY_THE_RULING else scene


def _random_crop(rng: Rng) -> tuple[slice, slice]:
    top, left = rng.integers(SIDE // 2, size=2)
    height, width = rng.integers(CELL, SIDE, size=2)
    return np.s_[top : top + height, left : left + width]


def _strokes(grey: Array, kept: tuple[slice, slice]) -> Array:
    """As for a picture that is only the `kept` part."""
    pixels = np.zeros(PATCH, np.float32)
    pixels[kept] = any_strokes(grey[kept])
    return pixels


def _mark_writing(patch: Patch, writing: Writing, view: View, found: Found) -> None:
    """Cells on the middle of a line are its examples, those just around them are not graded, and the rest are empty."""
    boxes = writing.boxes()
    digits = boxes[[symbol.isdigit() for symbol in writing.symbols]]
    height = float(np.mean(digits[:, 3] - digits[:, 1])) + writing.hand.pen if len(digits) else 1
    middle = float((digits if len(digits) else boxes)[:, 1::2].mean())
    pixels = height * view.size
    if pixels > _TOO_LARGE[0]:
        return
    if pixels < _TOO_SMALL[1] and len(boxes) > 2:
        found = Found.ILLEGIBLE

    centres = view.in_scene(_CENTRES)
    x = centres.real[..., None]
    before = boxes[:, 0] - x
    after = x - boxes[:, 2]
    beside = np.maximum(before, after).min(axis=2)
    beside *= view.size
    down = (middle - centres.imag) * view.size
    core = max(_CORE * pixels, CELL / 2 + 0.3)
    answers = patch.answers[_FOUND]
    off_middle = np.abs(down)
    near = (off_middle < core + 3) & (beside < CELL)
    near &= answers == Found.NOTHING
    answers[near] = UNGRADED
    on = (off_middle < core) & (beside < CELL / 2)
    if found == Found.ILLEGIBLE:
        answers[on] = found
        return
    if _LEGIBLE[0] < pixels < _LEGIBLE[1]:
        answers[on] = found
    if pixels > _TOO_SMALL[1]:
        patch.answers[_TURN, on] = 0
        angle = cmath.phase(view.across)
        slant = writing.hand.lean - (view.down / view.across).real
        patch.measures[0, on] = down[on] / math.cos(angle) / CELL
        line = math.log(pixels / DIGIT_HEIGHT), angle, slant, math.log(writing.hand.width)
        patch.measures[1:5, on] = np.array(line)[:, None]


def _mark_rules(patch: Patch, scene: Scene, view: View, kept: tuple[slice, slice]) -> None:
    in_picture = np.zeros(PATCH, bool)
    in_picture[kept] = True
    shown = in_picture[CELL // 2 :: CELL, CELL // 2 :: CELL]
    for ruling in scene.rulings:
        _mark_ruling(patch, ruling, view, shown)
    if not _TOO_SMALL[1] < view.size < _TOO_LARGE[0] or abs(cmath.phase(view.across)) > _STEEPEST_RULES:
        patch.answers[_UPRIGHT_RULE:] = UNGRADED
        patch.measures[-2:] = np.nan


def _mark_ruling(patch: Patch, ruling: Ruling, view: View, shown: Array) -> None:
    centres = view.in_scene(_CENTRES)
    left, top, right, bottom = ruling.extent
    beside = (top < centres.imag) & (centres.imag < bottom)
    between = (left < centres.real) & (centres.real < right)

    def mark(question: int, lines: Array, places: Array, within: Array) -> None:
        distances = np.abs(lines - places[..., None])
        nearest = lines[distances.argmin(axis=2)]
        way = (nearest - places) * view.size / CELL
        off_line = np.abs(way)
        answers = patch.answers[question]
        near = (off_line < _NEAR_A_RULE) & within
        near &= answers == Ruled.NOTHING
        answers[near] = UNGRADED
        on = (off_line < _ON_A_RULE) & within
        on &= shown
        answers[on] = ruling.kind
        patch.measures[question - len(QUESTIONS), on] = way[on]

    if len(ruling.columns):
        mark(_UPRIGHT_RULE, ruling.columns, centres.real, beside)
    if len(ruling.rows):
        mark(_LEVEL_RULE, ruling.rows, centres.imag, between)


def _turned(patch: Patch, quarters: int) -> Patch:
    """Of turned writing, the detector need only say that it is there, and whether it lies on its side."""
    answers = np.rot90(patch.answers, quarters, axes=(1, 2)).copy()
    answers[_TURN, answers[_TURN] == 0] = quarters % 2
    answers[_UPRIGHT_RULE:] = UNGRADED
    return Patch(np.rot90(patch.pixels, quarters), answers, np.full_like(patch.measures, np.nan))
