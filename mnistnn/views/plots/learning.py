"""How the learning went, and how far it carries. The report draws the same charts."""

from collections.abc import Callable, Mapping, Sequence
from operator import attrgetter
from typing import Literal, NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.legend import Legend
from matplotlib.lines import Line2D
from matplotlib.ticker import PercentFormatter

from mnistnn.core.errors import MnistnnError
from mnistnn.model.metadata import Point
from mnistnn.model.model import Model, check_alike
from mnistnn.scoring.evaluation import select_eval_set
from mnistnn.scoring.seen import SEEN_VALIDATION
from mnistnn.views.context import ViewContext
from mnistnn.views.labels import short_names
from mnistnn.views.pictures import BLUE, COLOURS, MUTED, RED
from mnistnn.views.plots.common import show_pixels, titled_figure
from mnistnn.views.robustness import Perturbation, affordable_images, measure_robustness

Measure = Literal["loss", "accuracy"]

_FEW_POINTS = 30  # more than this get no markers


def curves(models: Mapping[str, Model]) -> Figure:
    for name, model in models.items():
        if not model.metadata.history:
            raise MnistnnError(f"{name} holds no record of its training, so it has no curves.")
    notes = curve_notes(list(models.values()))
    whose = next(iter(models)) if len(models) == 1 else f"{len(models)} models"
    figure = titled_figure(whose, "Learning curves", notes[0].lower() + notes[1:], 6.2)
    loss, accuracy = figure.subplots(1, 2)
    draw_curves(loss, "loss", list(models.values()))
    draw_curves(accuracy, "accuracy", list(models.values()))
    if len(models) > 1:
        names = short_names(list(models), 26)
        loss.legend([Line2D([], [], color=colour) for colour in COLOURS[: len(models)]], names, fontsize=11)
    return figure


def curve_notes(models: list[Model]) -> str:
    histories = [point for model in models for point in model.metadata.history]
    stretches = [stretch for model in models for stretch in _stretches(model)]
    notes = "Training curves are running means over the training images, so they are no test score."
    if all(point.validation is None for point in histories):
        notes += " To see overfitting, train with --validation N."
    if any(_lowest_validation_loss(stretch) for stretch in stretches):
        notes += " A ring marks a run's lowest validation loss: a rise after it, within that run, is overfitting."
    if len(stretches) > len(models):
        notes += " An upright line ends each run. The next may have other data, so judge each by itself."
    if any(stretch.validation_was_seen for stretch in stretches):
        notes += f" {SEEN_VALIDATION}"
    if any(model.loss != models[0].loss for model in models):
        notes += " The models have different loss functions, so compare only their accuracies."
    return notes


class _Stretch(NamedTuple):
    """One run's part of the curves."""

    points: list[Point]
    validation_was_seen: bool = False


def _stretches(model: Model) -> list[_Stretch]:
    metadata = model.metadata
    end = metadata.unrecorded_samples
    stretches = [_Stretch([point for point in metadata.history if point.samples <= end])]
    for run in metadata.runs:
        points = [point for point in metadata.history if end < point.samples <= end + run.samples]
        stretches.append(_Stretch(points, run.validation_was_seen))
        end += run.samples
    return [stretch for stretch in stretches if stretch.points]


def _lowest_validation_loss(stretch: _Stretch) -> Point | None:
    measured = [point for point in stretch.points if point.validation_loss is not None]
    if stretch.validation_was_seen:  # such images cannot show overfitting
        return None
    return min(measured, key=lambda point: point.validation_loss or 0, default=None)


def draw_curves(axes: Axes, measure: Measure, models: list[Model]) -> None:
    """Training as a solid line and validation as a dashed one, in a colour for each model."""
    x_of = attrgetter("samples" if any(model.metadata.recipe.samples for model in models) else "epoch")
    is_alone = len(models) == 1
    key = {"training": Line2D([], [], color=BLUE if is_alone else MUTED)}
    for model, colour in zip(models, COLOURS, strict=False):
        stretches = _stretches(model)
        for stretch in stretches:
            if _draw_stretch(axes, measure, stretch, x_of, colour, RED if is_alone else colour):
                key["validation"] = Line2D([], [], ls="--", color=RED if is_alone else MUTED)
        for stretch in stretches[:-1]:
            axes.axvline(x_of(stretch.points[-1]), color=MUTED if is_alone else colour, lw=1)
    if measure == "loss":
        axes.set_ylim(bottom=0)
    else:
        key |= _as_accuracies(axes, models)
    axes.set_title(measure.capitalize(), loc="left", size=14)
    axes.set(xlabel="samples" if any(model.metadata.recipe.samples for model in models) else "epochs", xlim=(0, None))
    axes.xaxis.set_major_formatter("{x:,.10g}")
    axes.locator_params(axis="x", nbins=6)
    axes.grid(axis="y")
    legend = Legend(
        axes, key.values(), key, loc="lower right", bbox_to_anchor=(1, 1), ncols=3, fontsize=11, borderaxespad=0
    )
    axes.add_artist(legend).set_clip_on(False)  # beside the title, and apart from any legend of the models


def _draw_stretch(
    axes: Axes, measure: Measure, stretch: _Stretch, x_of: Callable[[Point], float], colour: str, held_out_colour: str
) -> bool:
    """Returns whether it has validation scores."""
    x = np.array([x_of(point) for point in stretch.points])
    of_point = attrgetter("loss", "validation_loss") if measure == "loss" else attrgetter("accuracy", "validation")
    training, validation = np.array([of_point(point) for point in stretch.points], float).T
    axes.plot(x, training, color=colour, marker="o" if len(x) < 10 else "", ms=4)
    known = np.isfinite(validation)
    if not known.any():
        return False
    marker = "o" if known.sum() <= _FEW_POINTS else ""
    axes.plot(x[known], validation[known], "--", color=held_out_colour, marker=marker, ms=4)
    if measure == "loss" and (lowest := _lowest_validation_loss(stretch)):
        axes.plot(x_of(lowest), lowest.validation_loss or 0, "o", color=held_out_colour, ms=11, mfc="none", mew=1.5)
    return True


def _as_accuracies(axes: Axes, models: list[Model]) -> dict[str, Line2D]:
    """Sets the scale. Returns the line of guessing for the key, if the curves come near it."""
    chance = 1 / len(models[0].classes)
    is_near = len({len(model.classes) for model in models}) == 1 and axes.dataLim.y0 < chance + 0.1
    key = {"guessing": axes.axhline(chance, color=MUTED, lw=1, ls=":")} if is_near else {}
    axes.set_ylim(top=1 + 0.02 * (1 - axes.get_ylim()[0]))
    axes.yaxis.set_major_formatter(PercentFormatter(1))
    return key


def robustness(contexts: Sequence[ViewContext]) -> Figure:
    """All are tried on the first model's images."""
    first = contexts[0]
    models = [context.model for context in contexts]
    check_alike(models)
    eval_set = select_eval_set(models, first.data, seen_too=True) if len(models) > 1 else first.eval_set
    count = min(affordable_images(model, eval_set.split) for model in models)
    results = [measure_robustness(model, eval_set.split, count)[0] for model in models]
    figure = titled_figure(
        first.name if len(models) == 1 else f"{len(models)} models",
        "Accuracy when the images are disturbed",
        f"with 95% intervals, on {count:,} of {eval_set if len(models) > 1 else first.scored_on}.",
        6,
    )
    charts, strips = figure.subplots(2, len(results[0]), height_ratios=(6, 1))
    for axes, strip, *perturbations in zip(charts, strips, *results, strict=True):
        for perturbation, colour in zip(perturbations, COLOURS, strict=False):
            draw_perturbation(axes, perturbation, colour, with_figures=len(models) == 1)
        strip.set_axis_off()
        width = 1 / len(perturbations[0].examples)
        for index, image in enumerate(perturbations[0].examples):
            show_pixels(strip.inset_axes(((index + 0.04) * width, 0, 0.92 * width, 1)), image)
    if len(models) > 1:
        charts[0].legend(charts[0].lines, short_names([context.name for context in contexts], 26), loc="lower left")
    return figure


def draw_perturbation(axes: Axes, perturbation: Perturbation, colour: str = BLUE, with_figures: bool = True) -> None:
    amounts = perturbation.amounts
    accuracies = perturbation.accuracies
    axes.fill_between(amounts, *np.transpose(perturbation.intervals), color=colour, alpha=0.15, lw=0)
    axes.plot(amounts, accuracies, "o-", color=colour)
    for point in zip(amounts, accuracies, strict=True) if with_figures else ():
        axes.annotate(f"{point[1]:.1%}", point, (12, 8), textcoords="offset points", ha="center", size=10)
    axes.set(ylim=(0, 1.1), xlim=(-amounts[1] / 2, amounts[-1] + amounts[1] / 2), xticks=amounts)
    axes.yaxis.set_major_formatter(PercentFormatter(1))
    axes.set_title(f"{perturbation.name} ({perturbation.unit})", loc="left", size=14)
    axes.grid(visible=True, axis="y")
