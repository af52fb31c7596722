"""How the learning went, and how far it carries. The report draws the same charts."""

from collections.abc import Mapping
from typing import Literal

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.legend import Legend
from matplotlib.lines import Line2D
from matplotlib.ticker import PercentFormatter

from mnistnn.core.errors import MnistnnError
from mnistnn.model.model import Model
from mnistnn.views.context import ViewContext
from mnistnn.views.labels import short_names
from mnistnn.views.pictures import BLUE, GREEN, INK, MUTED, RED
from mnistnn.views.plots.common import show_pixels, titled_figure
from mnistnn.views.robustness import Perturbation, measure_robustness

Measure = Literal["loss", "accuracy"]

_COLOURS = (BLUE, RED, GREEN, "#b7791f", "#7a4fb0", "#1596a8", "#d6569e", "#7d8a1e", "#7b4a2d", INK)
_FEW_POINTS = 30  # more than this get no markers


def curves(models: Mapping[str, Model]) -> Figure:
    for name, model in models.items():
        if not model.metadata.history:
            raise MnistnnError(f"{name} holds no record of its training, so it has no curves.")
    if len(models) > len(_COLOURS):
        raise MnistnnError(f"`curves` compares up to {len(_COLOURS)} models, not {len(models)}. Leave some out.")
    notes = curve_notes(list(models.values()))
    whose = next(iter(models)) if len(models) == 1 else f"{len(models)} models"
    figure = titled_figure(whose, "Learning curves", notes[0].lower() + notes[1:], 6.2)
    loss, accuracy = figure.subplots(1, 2)
    draw_curves(loss, "loss", list(models.values()))
    draw_curves(accuracy, "accuracy", list(models.values()))
    if len(models) > 1:
        names = short_names(list(models), 26)
        loss.legend([Line2D([], [], color=colour) for colour in _COLOURS[: len(models)]], names, fontsize=11)
    return figure


def curve_notes(models: list[Model]) -> str:
    notes = "Training curves are running means over the training images, so they are no test score."
    if not any(point.validation is not None for model in models for point in model.metadata.history):
        notes += " To see overfitting, train with --validation N."
    if any(point.validation_loss is not None for model in models for point in model.metadata.history):
        notes += " A ring marks the lowest validation loss: a rise after it is overfitting."
    if any(model.loss != models[0].loss for model in models):
        notes += " The models have different loss functions, so compare only their accuracies."
    return notes


def draw_curves(axes: Axes, measure: Measure, models: list[Model]) -> None:
    """Training as a solid line and validation as a dashed one, in a colour for each model."""
    in_samples = any(model.metadata.recipe.samples for model in models)
    key = {"training": Line2D([], [], color=BLUE if len(models) == 1 else MUTED)}
    for model, colour in zip(models, _COLOURS, strict=False):
        history = model.metadata.history
        x = np.array([point.samples if in_samples else point.epoch for point in history])
        training, validation = np.array(
            [(p.loss, p.validation_loss) if measure == "loss" else (p.accuracy, p.validation) for p in history], float
        ).T
        axes.plot(x, training, color=colour, marker="o" if len(x) < 10 else "", ms=4)
        if (known := np.isfinite(validation)).any():
            colour = RED if len(models) == 1 else colour
            x = x[known]
            validation = validation[known]
            axes.plot(x, validation, "--", color=colour, marker="o" if len(x) <= _FEW_POINTS else "", ms=4)
            key["validation"] = Line2D([], [], ls="--", color=RED if len(models) == 1 else MUTED)
            if measure == "loss":
                axes.plot(x[validation.argmin()], validation.min(), "o", color=colour, ms=11, mfc="none", mew=1.5)
    if measure == "loss":
        axes.set_ylim(bottom=0)
    else:
        chance = 1 / len(models[0].classes)
        if len({len(model.classes) for model in models}) == 1 and axes.dataLim.y0 < chance + 0.1:
            key["guessing"] = axes.axhline(chance, color=MUTED, lw=1, ls=":")
        axes.set_ylim(top=1 + 0.02 * (1 - axes.get_ylim()[0]))
        axes.yaxis.set_major_formatter(PercentFormatter(1))
    axes.set_title(measure.capitalize(), loc="left", size=14)
    axes.set(xlabel="samples" if in_samples else "epochs", xlim=(0, None))
    axes.xaxis.set_major_formatter("{x:,.10g}")
    axes.locator_params(axis="x", nbins=6)
    axes.grid(axis="y")
    legend = Legend(
        axes, key.values(), key, loc="lower right", bbox_to_anchor=(1, 1), ncols=3, fontsize=11, borderaxespad=0
    )
    axes.add_artist(legend).set_clip_on(False)  # beside the title, and apart from any legend of the models


def robustness(context: ViewContext) -> Figure:
    perturbations, count = measure_robustness(context.model, context.eval_set.split)
    figure = titled_figure(
        context.name,
        "Accuracy when the images are disturbed",
        f"with 95% intervals, on {count:,} of {context.scored_on}.",
        6,
    )
    charts, strips = figure.subplots(2, len(perturbations), height_ratios=(6, 1))
    for axes, strip, perturbation in zip(charts, strips, perturbations, strict=True):
        draw_perturbation(axes, perturbation)
        strip.set_axis_off()
        width = 1 / len(perturbation.examples)
        for index, image in enumerate(perturbation.examples):
            show_pixels(strip.inset_axes(((index + 0.04) * width, 0, 0.92 * width, 1)), image)
    return figure


def draw_perturbation(axes: Axes, perturbation: Perturbation) -> None:
    amounts = perturbation.amounts
    accuracies = perturbation.accuracies
    axes.fill_between(amounts, *np.transpose(perturbation.intervals), color=BLUE, alpha=0.15, lw=0)
    axes.plot(amounts, accuracies, "o-", color=BLUE)
    for point in zip(amounts, accuracies, strict=True):
        axes.annotate(f"{point[1]:.1%}", point, (12, 8), textcoords="offset points", ha="center", size=10)
    axes.set(ylim=(0, 1.1), xlim=(-amounts[1] / 2, amounts[-1] + amounts[1] / 2), xticks=amounts)
    axes.yaxis.set_major_formatter(PercentFormatter(1))
    axes.set_title(f"{perturbation.name} ({perturbation.unit})", loc="left", size=14)
    axes.grid(axis="y")
