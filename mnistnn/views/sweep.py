"""A sweep's results as a table, as sentences, as CSV and as a plot."""

import csv
import io
from collections.abc import Iterator, Sequence

from mnistnn.core.tabular import text_table
from mnistnn.training.sweep import Row, spell

_WORDS = {"best": "best", "worse": "worse", "noise": "within noise", "unknown": "", "diverged": "diverged"}
_MOST_PLOTTED = 40

Judged = Sequence[tuple[Row, str]]  # each row with its verdict


def ranked(judged: Judged) -> Judged:
    return sorted(judged, key=lambda pair: (pair[1] != "best", 1 if pair[0].mean is None else -pair[0].mean))


def summary(judged: Judged) -> Iterator[str]:
    judged = ranked(judged)
    lines = [["setting", "mean", "spread", "by seed", "sec/run", "verdict"]]
    for row, verdict in judged:
        mean, spread = ("-" if value is None else f"{value:.4f}" for value in (row.mean, row.spread))
        by_seed = " ".join("     -" if score is None else f"{score:.4f}" for score in row.scores)
        lines.append([row.name, mean, spread, by_seed, f"{row.seconds:.1f}", _WORDS[verdict]])
    yield from text_table(lines)
    yield ""
    named = {verdict: [row.name for row, given in judged if given == verdict] for verdict in _WORDS}
    if named["best"]:
        yield f"Best: {named['best'][0]}."
    if named["noise"]:
        yield f"Its lead could be noise over: {'; '.join(named['noise'])}."
    if named["worse"]:
        yield f"It is really better than: {'; '.join(named['worse'])}."
    if named["unknown"]:
        yield "One seed cannot tell a real difference from noise. Use --seeds 3 or more."


def to_csv(judged: Judged) -> bytes:
    text, first = io.StringIO(), judged[0][0]
    writer = csv.writer(text)
    seeds = [f"seed{seed}" for seed in range(len(first.scores))]
    writer.writerow([*first.setting, "mean", "spread", *seeds, "seconds", "verdict"])
    for row, verdict in judged:
        values = [spell(value) for value in row.setting.values()]
        writer.writerow([*values, row.mean, row.spread, *row.scores, round(row.seconds, 3), verdict])
    return text.getvalue().encode()


def to_png(judged: Judged, validation: int) -> bytes:
    from mnistnn.views.figure import plot_style

    with plot_style():
        return _plot(judged, validation)


def _plot(judged: Judged, validation: int) -> bytes:
    from mnistnn.views.figure import new_figure

    shown = ranked(judged)[:_MOST_PLOTTED]
    figure = new_figure(8, 1.6 + 0.36 * len(shown))
    axes = figure.subplots()
    colours = {"best": "#0b7a53", "noise": "#2a6fdb", "unknown": "#2a6fdb"}
    for place, (row, verdict) in enumerate(shown):
        colour = colours.get(verdict, "#777777")
        axes.plot([100 * score for score in row.finished], [place] * len(row.finished), "o", color=colour, alpha=0.4)
        if row.mean is not None:
            axes.errorbar(100 * row.mean, place, xerr=100 * (row.spread or 0), fmt="|", markersize=16, color=colour)
        axes.text(1.02, place, _WORDS[verdict], transform=axes.get_yaxis_transform(), va="center", color=colour)
    axes.set_yticks(range(len(shown)), [row.name for row, _ in shown])
    axes.set_ylim(len(shown) - 0.5, -0.5)
    axes.grid(axis="x", alpha=0.3)
    axes.set_xlabel(f"Accuracy on {validation:,} validation images (%)")
    part = f" (the best {len(shown)} of {len(judged)})" if len(shown) < len(judged) else ""
    axes.set_title(f"A dot for each seed; mean and standard deviation{part}")
    picture = io.BytesIO()
    figure.savefig(picture, format="png", dpi=130)
    return picture.getvalue()
