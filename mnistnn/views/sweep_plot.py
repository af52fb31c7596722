"""A sweep as a plot: the score against the number that was varied, or else a ranking."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from mnistnn.sweep.verdicts import Row, spell
from mnistnn.views.figure import new_figure, plot_style
from mnistnn.views.pictures import BLUE, GREEN, INK, MUTED
from mnistnn.views.sweep import WORDS, Judged, ranked

_MOST_RANKED = 40
_MOST_LINES = 6
_CAPTION = "A dot for each seed; mean and standard deviation"


@plot_style()
def plot_sweep(judged: Judged, validation: int) -> Figure:
    rows = [row for row, _ in judged]
    label = f"Accuracy on {validation:,} validation images (%)"
    key = _varied_number(rows)
    if key is None:
        return _ranking(judged, label)

    lines = _lines_along(key, rows)
    figure = new_figure(8, 5)
    axes = figure.subplots()
    for number, (name, line) in enumerate(lines.items()):
        _draw_line(axes, key, line, name, number)
    for row in (row for row, verdict in judged if verdict == "best"):
        ring: dict[str, Any] = {"markersize": 16, "fillstyle": "none", "color": INK}
        axes.plot(row.setting[key], 100 * (row.mean or 0), "o", label="best", **ring)
    _scale_axis(axes, sorted({row.setting[key] for row in rows}))
    axes.set(xlabel=key, ylabel=label, title=_CAPTION)
    axes.grid()
    if axes.get_legend_handles_labels()[1]:
        figure.legend(loc="outside lower center", ncols=3)
    return figure


def _count_values(rows: list[Row], key: str) -> int:
    return len({spell(row.setting[key]) for row in rows})


def _varied_number(rows: list[Row]) -> str | None:
    """The numeric key that has most values, if the other settings make few enough lines along it."""
    numeric = [key for key in rows[0].setting if all(type(row.setting[key]) in (int, float) for row in rows)]
    key = max(numeric, key=lambda key: _count_values(rows, key), default=None)
    if key is None:
        return None
    count = _count_values(rows, key)
    return key if count > 1 and len(rows) <= _MOST_LINES * count else None


def _lines_along(key: str, rows: list[Row]) -> dict[str, list[Row]]:
    """One for each combination of the other settings that vary."""
    others = [name for name in rows[0].setting if name != key and _count_values(rows, name) > 1]
    lines: dict[str, list[Row]] = {}
    for row in sorted(rows, key=lambda row: row.setting[key]):
        lines.setdefault(" ".join(f"{name}={spell(row.setting[name])}" for name in others), []).append(row)
    return lines


def _draw_line(axes: Axes, key: str, rows: list[Row], name: str, number: int) -> None:
    xs = [row.setting[key] for row in rows]
    colour = f"C{number}"
    means = [np.nan if row.mean is None else 100 * row.mean for row in rows]  # nan leaves a gap in the line
    axes.errorbar(xs, means, [100 * (row.std or 0) for row in rows], fmt="_-", capsize=4, color=colour, label=name)
    for x, row in zip(xs, rows, strict=True):
        axes.plot([x] * len(row.finished), [100 * score for score in row.finished], "o", color=colour, alpha=0.4)
        if row.mean is None:
            along_the_bottom = axes.get_xaxis_transform()
            axes.text(x, 0.02 + 0.05 * number, "diverged", transform=along_the_bottom, ha="center", color=colour)


def _scale_axis(axes: Axes, values: list[float]) -> None:
    """Logarithmic if that keeps the closest two values further apart."""

    def closest(places: Any) -> float:
        return float(np.diff(places).min() / np.ptp(places))

    places = np.array(values, float)
    if places[0] > 0 and closest(np.log(places)) > closest(places):
        axes.set_xscale("log")
        places = np.log(places)
    if closest(places) > 1 / 12:  # room for a label under each
        axes.set_xticks(values)
    axes.update_datalim([(value, 0) for value in values], updatey=False)  # also those that diverged
    axes.margins(0.07)


def _ranking(judged: Judged, label: str) -> Figure:
    shown = ranked(judged)[:_MOST_RANKED]
    figure = new_figure(8, 1.6 + 0.36 * len(shown))
    axes = figure.subplots()
    for place, (row, verdict) in enumerate(shown):
        colour = {"best": GREEN, "noise": BLUE, "unknown": BLUE}.get(verdict, MUTED)
        axes.plot([100 * score for score in row.finished], [place] * len(row.finished), "o", color=colour, alpha=0.4)
        if row.mean is not None:
            axes.errorbar(100 * row.mean, place, xerr=100 * (row.std or 0), fmt="|", markersize=16, color=colour)
        axes.text(1.02, place, WORDS[verdict], transform=axes.get_yaxis_transform(), va="center", color=colour)
    axes.set_yticks(range(len(shown)), [row.name for row, _ in shown])
    axes.set_ylim(len(shown) - 0.5, -0.5)
    axes.grid(axis="x")
    part = f" (the best {len(shown)} of {len(judged)})" if len(shown) < len(judged) else ""
    axes.set(xlabel=label, title=_CAPTION + part)
    return figure
