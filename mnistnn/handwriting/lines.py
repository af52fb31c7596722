"""Finding long straight lines of ink."""

import math
from dataclasses import dataclass

import numpy as np

from mnistnn.handwriting.filters import closed, quantiles
from mnistnn.nn.layers import Array

_STEEPEST = 0.3  # the slope of a page held 17 degrees askew
_MOST_LINES = 150
_VOTERS = 12_000


@dataclass(frozen=True, eq=False)
class Line:
    """A long, straight run of ink. An upright one is described in the transposed picture."""

    upright: bool
    columns: Array
    rows: Array  # its middle, at each column
    radius: int  # it lies wholly within this many rows of its middle
    strength: float
    span: float  # its length as a share of the picture's


def find_lines(strength: Array, floor: int, *, upright: bool, boxed: bool = False) -> list[Line]:
    """By Hough's method: each inked pixel votes for every line that passes through it."""
    height, width = strength.shape
    shortest = max(24, round(width * (0.04 if boxed else 0.75 if upright else 0.12)), min(width * 3 // 4, 48))
    inked = strength > floor
    if np.count_nonzero(inked.any(axis=0)) < shortest:
        return []
    # Only the upper edges of strokes vote, so that a fat stroke has no more say than a thin line.
    inked[1:] &= ~inked[:-1]
    stride = 1 + np.count_nonzero(inked) // _VOTERS
    rows, columns = np.nonzero(inked[:, ::stride])
    columns *= stride
    thickness = max(2, width // 300)
    slopes = np.linspace(-_STEEPEST, _STEEPEST, 2 * min(60, max(width // 14, 5)) + 1, dtype=np.float32)
    margin = math.ceil(_STEEPEST * width / 2) + 1
    bins = (height + 2 * margin) // thickness + 2
    offsets = (rows + margin).astype(np.float32) - slopes[:, None] * (columns - width // 2).astype(np.float32)
    ballots = (offsets / thickness).astype(np.intp) + bins * np.arange(len(slopes))[:, None]
    votes = np.bincount(ballots.ravel(), minlength=bins * len(slopes))

    lines: list[Line] = []
    misses = 0
    while len(lines) < _MOST_LINES and misses < (12 if boxed else 4) + len(lines):
        pairs = votes[:-1] + votes[1:]
        best = int(pairs.argmax())
        if pairs[best] * stride < 0.6 * shortest:
            break
        voters = np.abs(ballots[best // bins] - best - 0.5) < 2
        guess = (best % bins + 1) * thickness - margin + slopes[best // bins] * (np.arange(width) - width // 2)
        if line := _follow(strength, guess, thickness + 3, floor, shortest, upright):
            lines.append(line)
            voters |= np.abs(rows - np.interp(columns, line.columns, line.rows, -99, -99)) <= line.radius + 1
        misses += line is None
        votes -= np.bincount(ballots[:, voters].ravel(), minlength=len(votes))
        ballots, rows, columns = ballots[:, ~voters], rows[~voters], columns[~voters]
    return lines


def _follow(strength: Array, guess: Array, slack: int, floor: int, shortest: int, upright: bool) -> Line | None:
    """The longest unbroken run of ink near the rows `guess`, if it is long, thin and smooth."""
    columns = np.arange(len(guess))
    band = band_along(strength, guess + 1, columns, slack)
    along = band.max(axis=0)
    inked = closed(along > max(floor, quantiles(along, 0.5)[0] / 3), 1 + len(guess) // 200, axes=(0,))
    ends = np.flatnonzero(np.diff(inked, prepend=False, append=False)).reshape(-1, 2)
    if not len(ends) or np.diff(ends).max() < shortest:
        return None
    run = slice(*ends[np.diff(ends).argmax()])
    band, columns = band[:, run].astype(np.float32) ** 2, columns[run]
    middles = np.rint(guess[run] + 1) + np.arange(-slack, slack + 1) @ band / (band.sum(axis=0) + 1)
    # Paper bends, so the fit is a gentle curve. It leaves out the places where strokes cross.
    powers = np.vander(np.linspace(-1, 1, len(columns)), 4 if len(columns) > 300 else 2)
    amounts = band.sum(axis=0)
    close = (amounts > 0) & (amounts <= 1.2 * quantiles(amounts, 0.5)[0])
    for _ in range(2):
        rows = powers @ np.linalg.lstsq(powers[close], middles[close])[0]
        close &= np.abs(rows - middles) < 1.2
    wobble = quantiles(np.abs(rows - middles), 0.4)[0]
    if wobble > 0.5 + len(columns) / 1000 or (band.max(axis=0) > floor**2).mean() < 0.85:
        return None
    widest = 4 + len(columns) // 50
    band = band_along(strength, rows, columns, widest)
    profile = np.sort(band, axis=1)[:, len(columns) // 3]
    body = np.flatnonzero(profile > max(floor * 0.7, profile.max() / 4)) - widest
    if not len(body) or (radius := int(np.abs(body).max()) + 1) > widest:
        return None
    # In a small picture a digit's stroke can be nearly as long, but it stops short and lies well inside.
    inside = 0.14 < rows[len(rows) // 2] / len(strength) < 0.86
    if inside and 0.5 * len(guess) < len(columns) < min(0.97 * len(guess), 25 * len(body)):
        return None
    (darkness,) = quantiles(band[widest - radius : widest + radius + 1].max(axis=0), 0.4)
    return Line(upright, columns, rows, radius, darkness, len(columns) / len(guess))


def band_along(strength: Array, rows: Array, columns: Array, radius: int) -> Array:
    """(2 radius + 1, columns): the ink along a line, straightened. There is none outside the picture."""
    wanted = np.rint(rows).astype(np.intp) + np.arange(-radius, radius + 1)[:, None]
    inside = np.minimum(np.maximum(wanted, 0), len(strength) - 1)
    band: Array = strength[inside, columns] * (inside == wanted)
    return band
