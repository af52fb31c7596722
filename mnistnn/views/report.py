"""One HTML file that tells how a model was made and how it does. It needs nothing from outside."""

import io
import re
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup
from matplotlib.axes import Axes

from mnistnn.core.version import __version__
from mnistnn.nn.layers import Array
from mnistnn.scoring.evaluation import missed_classes
from mnistnn.scoring.seen import SEEN_VALIDATION
from mnistnn.views import training_record
from mnistnn.views.context import ViewContext
from mnistnn.views.figure import new_figure, plot_style
from mnistnn.views.labels import format_confidence, short_names
from mnistnn.views.layers import MOST_WEIGHT_LAYERS, layer_activations, weight_heatmaps
from mnistnn.views.marks import marks
from mnistnn.views.pictures import data_url, mosaic, paper_png, signed_png, thumbnails
from mnistnn.views.plots.learning import Measure, curve_notes, draw_curves, draw_perturbation
from mnistnn.views.robustness import measure_robustness

# These keep the file to a few megabytes, whatever the model and the data.
_MOST_MARKS = 120_000
_MOST_WRONG_IMAGES = 10_000  # behind the marks; each cell of the confusion matrix gets at least one besides
_RIGHT_IMAGES = 1000
_RIGHT_PER_CELL = 30
_THUMBNAIL_SIDE = 32
_THUMBNAIL_SHADES = 15
_SPRITE_COLUMNS = 100
_MOST_MISTAKES = 48


def report(context: ViewContext) -> str:
    pages = Environment(
        loader=PackageLoader("mnistnn.views", ""),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    pages.filters |= {
        "number": "{:,}".format,
        "percent": "{:.2%}".format,
        "confidence": format_confidence,
        "short_names": short_names,
        "picture": lambda image: paper_png(thumbnails(image[None], 2 * _THUMBNAIL_SIDE)[0]),
        "signed_picture": signed_png,
    }
    model = context.model
    split = context.eval_set.split
    shown, counts = context.confusion()
    wrong = counts * ~np.eye(len(shown), dtype=bool)
    perturbations, perturbed = measure_robustness(model, split)
    curves: tuple[Measure, ...] = ("loss", "accuracy") if model.metadata.history else ()
    return pages.get_template("templates/report.html").render(
        version=__version__,
        name=context.name,
        model=model,
        eval_set=context.eval_set,
        scored_on=context.scored_on,
        warnings=_warnings(context),
        place=context.place,
        result=context.evaluation,
        layers=layer_activations(model, split.images[0]),
        record=training_record,
        curves={measure: _chart(partial(draw_curves, measure=measure, models=[model]), 6) for measure in curves},
        curve_notes=curve_notes([model]),
        mark_blocks=_mark_blocks(context.evaluation.right[:_MOST_MARKS]),
        most_marks=_MOST_MARKS,
        matrix={"classes": shown.tolist(), "counts": counts.tolist(), "heat": np.sqrt(wrong / max(wrong.max(), 4))},
        images=_images(context, shown),
        mistakes=context.worst_mistakes(_MOST_MISTAKES),
        heatmaps=weight_heatmaps(model),
        most_heatmaps=MOST_WEIGHT_LAYERS,
        perturbations=[(each, _chart(partial(draw_perturbation, perturbation=each), 4.4)) for each in perturbations],
        perturbed=perturbed,
    )


def _warnings(context: ViewContext) -> list[str]:
    """All that the terminal has warned of."""
    result = context.evaluation
    told: list[str] = []
    for run in context.model.metadata.runs[-1:]:
        told += run.findings
        if run.validation_was_seen:
            told.append(SEEN_VALIDATION)
    return [*told, *filter(None, [result.mismatch]), *missed_classes(result)]


@plot_style()
def _chart(draw: Callable[[Axes], None], width: float) -> str:
    """One of the plots' charts, as the data URL of an SVG."""
    figure = new_figure(width, 3.3)
    file = io.BytesIO()
    figure.set_layout_engine("none")  # which would draw everything twice
    draw(figure.add_axes((0.75 / width, 0.17, 1 - 1.05 / width, 0.72)))
    figure.savefig(file, format="svg", transparent=True, metadata={"Date": None})
    # The reader's machine may lack Matplotlib's font.
    return data_url(file.getvalue().replace(b"'DejaVu Sans'", b"system-ui, sans-serif"), "image/svg+xml")


def _mark_blocks(right: Array) -> dict[int, Markup]:
    """Ten rows of ten marks, by the number of their first image."""
    return {
        start: Markup(re.sub(".{10}(?=.)", "\\g<0>\n", marks(right[start : start + 100])).replace("■", "<b>■</b>"))
        for start in range(0, len(right), 100)
    }


def _images(context: ViewContext, shown: Array) -> dict[str, Any]:
    """For the page's script: the images behind the marks and the matrix, as one picture to cut them from."""
    split = context.eval_set.split
    result = context.evaluation
    wrong = np.flatnonzero(~result.right[:_MOST_MARKS])
    wanted = [wrong[:_MOST_WRONG_IMAGES]]
    cells = split.positions.astype(np.intp) * len(split.classes) + result.answers
    firsts = np.unique(cells, return_index=True)[1]
    wanted.append(firsts[np.isin(split.positions[firsts], shown) & np.isin(result.answers[firsts], shown)])
    for label in shown:
        right = np.flatnonzero(result.right & (split.positions == label))
        wanted.append(right[: min(_RIGHT_PER_CELL, _RIGHT_IMAGES // len(shown))])
    numbers = np.unique(np.concatenate(wanted))
    tiles = thumbnails(split.images[numbers], _THUMBNAIL_SIDE)

    def facts(chosen: Array) -> list[list[int]]:
        return [column.tolist() for column in (chosen, split.positions[chosen], result.answers[chosen])]

    return {
        "sprite": paper_png(mosaic(tiles, columns=_SPRITE_COLUMNS), _THUMBNAIL_SHADES),
        "layout": {"height": tiles.shape[1], "width": tiles.shape[2], "columns": _SPRITE_COLUMNS},
        "inSprite": facts(numbers),
        "wrongMarks": facts(wrong),
        "classes": split.classes,
        "places": {number: place for number in np.union1d(numbers, wrong).tolist() if (place := context.place(number))},
    }
