"""How the learning went, and how far it carries."""

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from mnistnn.core.errors import MnistnnError
from mnistnn.views import robustness as trials
from mnistnn.views.context import ViewContext
from mnistnn.views.pictures import BLUE, GREEN, RED
from mnistnn.views.plots.parts import show_pixels, slide


def curves(context: ViewContext) -> Figure:
    history = context.model.metadata.history
    if not history:
        raise MnistnnError(f"{context.name} holds no record of its training, so it has no curves. Try another --show.")
    unit, places = context.progress()
    figure = slide(
        context,
        "Learning curves",
        f"running means over {history[-1].samples:,} training samples. They are no test score.",
        5.8,
    )
    loss, accuracy = figure.subplots(1, 2)
    marker = "o" if len(history) < 10 else ""
    loss.plot(places, [point.loss for point in history], color=RED, marker=marker)
    loss.set_ylim(bottom=0)
    accuracy.plot(places, [point.accuracy for point in history], color=BLUE, marker=marker, label="training")
    held_out = [(x, p.validation) for x, p in zip(places, history, strict=True) if p.validation is not None]
    if held_out:
        accuracy.plot(*zip(*held_out, strict=True), "o-", color=GREEN, label="validation")
    if min(point.accuracy for point in history) < (chance := 1 / len(context.model.classes)) + 0.1:
        accuracy.axhline(chance, color="grey", lw=1, ls="--", label="guessing")
    accuracy.set_ylim(top=1 + 0.02 * (1 - accuracy.get_ylim()[0]))
    accuracy.yaxis.set_major_formatter(PercentFormatter(1))
    accuracy.legend(loc="lower right", bbox_to_anchor=(1, 1), ncols=3, borderaxespad=0, fontsize=11, columnspacing=1)
    for axes, title in ((loss, "Loss"), (accuracy, "Accuracy")):
        axes.set_title(title, loc="left", size=14)
        axes.set(xlabel=unit, xlim=(0, None))
        axes.grid(axis="y")
    return figure


def robustness(context: ViewContext) -> Figure:
    results, count = trials.robustness(context.model, context.eval_set.split)
    figure = slide(
        context,
        "Accuracy when the images are disturbed",
        f"with 95% intervals, on {count:,} of {context.eval_set}.",
        6,
    )
    grid = figure.add_gridspec(2, len(results), height_ratios=(6, 1))
    for column, trial in enumerate(results):
        axes, step = figure.add_subplot(grid[0, column]), trial.amounts[1]
        axes.fill_between(trial.amounts, *np.transpose(trial.intervals), color=BLUE, alpha=0.15, lw=0)
        axes.plot(trial.amounts, trial.accuracies, "o-", color=BLUE)
        for point in zip(trial.amounts, trial.accuracies, strict=True):
            axes.annotate(f"{point[1]:.1%}", point, (12, 8), textcoords="offset points", ha="center", size=10)
        axes.set(ylim=(0, 1.08), xlim=(-step / 2, trial.amounts[-1] + step / 2), xticks=trial.amounts)
        axes.yaxis.set_major_formatter(PercentFormatter(1))
        axes.set_title(f"{trial.name} ({trial.unit})", loc="left", size=14)
        axes.grid(axis="y")
        strip = figure.add_subplot(grid[1, column])
        strip.set_axis_off()
        for index, image in enumerate(trial.examples):
            share = 1 / len(trial.examples)
            show_pixels(strip.inset_axes(((index + 0.04) * share, 0, 0.92 * share, 1)), image)
    return figure
