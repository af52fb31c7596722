"""One HTML file that tells how a model was made and how it does. It needs nothing from outside."""

import re
from typing import Any

import numpy as np
from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup
from msgspec.structs import replace
from PIL import Image

from mnistnn import __version__
from mnistnn.nn.layers import Array
from mnistnn.views.charts import Chart, Line
from mnistnn.views.context import ViewContext, file_name, percent
from mnistnn.views.inside import layer_kinds, weight_sheets
from mnistnn.views.marks import marks
from mnistnn.views.pictures import paper_png, signed_png
from mnistnn.views.robustness import robustness

# These keep the file to a few megabytes, whatever the model and the data.
_MOST_MARKS = 120_000
_MOST_THUMBNAILS = 2000  # behind the confusion matrix, though every cell gets at least one
_RIGHT_PER_CELL = 30
_THUMBNAIL_SIDE = 32
_MOST_MISTAKES = 48
_MOST_LAYERS = 8
_MOST_NAME = 80  # letters of a class name
_ROW, _SPRITE_COLUMNS = 100, 50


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
        "share": "{:.2%}".format,
        "percent": percent,
        "picture": lambda image: paper_png(_thumbnails(image[None], 2 * _THUMBNAIL_SIDE)[0]),
        "signed_picture": signed_png,
    }
    model, result = context.model, context.evaluation
    recipe = model.metadata.recipe
    recipe = replace(recipe, data=replace(recipe.data, source=file_name(recipe.data.source)))
    trials, disturbed = robustness(model, context.eval_set.split)
    sheets = weight_sheets(model, 2.2)
    return pages.get_template("templates/report.html").render(
        version=__version__,
        name=context.name,
        model=model,
        trained_on=file_name(model.metadata.source),
        recipe=recipe,
        layers=layer_kinds(model),
        eval_set=context.eval_set,
        result=result,
        curves=_curves(context),
        mark_rows=_mark_rows(result.right[:_MOST_MARKS]),
        most_marks=_MOST_MARKS,
        confusion=_confusion(context),
        mistakes=context.worst_mistakes(_MOST_MISTAKES),
        sheets=sheets[:_MOST_LAYERS],
        weighted_layers=len(sheets),
        trials=[
            (
                trial,
                Chart(trial.name, trial.unit, [Line("accuracy", trial.amounts, trial.accuracies)], shares=True),
            )
            for trial in trials
        ],
        disturbed=disturbed,
    )


def _curves(context: ViewContext) -> list[Chart]:
    history, (unit, places) = context.model.metadata.history, context.progress()
    if not history:
        return []
    accuracy = [Line("training", places, [point.accuracy for point in history])]
    if held_out := {x: p.validation for x, p in zip(places, history, strict=True) if p.validation is not None}:
        accuracy.append(Line("validation", list(held_out), list(held_out.values())))
    return [
        Chart("Loss", unit, [Line("training", places, [point.loss for point in history])], shares=False),
        Chart("Accuracy", unit, accuracy, shares=True, from_zero=False),
    ]


def _mark_rows(right: Array) -> dict[int, Markup]:
    """By the number of each row's first image."""
    return {
        start: Markup(re.sub("■+", r"<b>\g<0></b>", marks(right[start : start + _ROW])))
        for start in range(0, len(right), _ROW)
    }


def _confusion(context: ViewContext) -> dict[str, Any]:
    """The matrix, and the images behind its cells as one picture from which the page cuts them."""
    split, (shown, counts) = context.eval_set.split, context.confusion()
    wrong = counts * ~np.eye(len(shown), dtype=bool)
    wanted = np.where(wrong, wrong, counts.clip(max=_RIGHT_PER_CELL))
    # The fullest cells give way first.
    sizes = wanted[wanted > 0]
    most = next((n for n in range(_MOST_THUMBNAILS, 1, -1) if sizes.clip(max=n).sum() <= _MOST_THUMBNAILS), 1)

    keys = split.labels.astype(np.intp) * len(split.classes) + context.evaluation.answers
    order = np.argsort(keys, kind="stable")
    starts = np.searchsorted(keys[order], shown[:, None] * len(split.classes) + shown)
    numbers: list[int] = []
    cells = {}
    for row, column in np.argwhere(counts).tolist():
        behind = order[starts[row, column] :][: min(wanted[row, column], most)].tolist()
        cells[row, column] = {"first": len(numbers), "shown": len(behind)}
        numbers += behind

    tiles = _thumbnails(split.images[numbers], _THUMBNAIL_SIDE)
    _, height, width = tiles.shape
    rows = np.pad(tiles, ((0, -len(tiles) % _SPRITE_COLUMNS), (0, 0), (0, 0)))
    sprite = rows.reshape(-1, _SPRITE_COLUMNS, height, width).swapaxes(1, 2).reshape(-1, _SPRITE_COLUMNS * width)
    return {
        "names": [split.classes[label][:_MOST_NAME] for label in shown],
        "counts": counts.tolist(),
        "heat": np.sqrt(wrong / max(wrong.max(), 4)).round(2).tolist(),
        "cells": cells,
        "sprite": paper_png(sprite),
        "layout": {"numbers": numbers, "width": width, "height": height, "columns": _SPRITE_COLUMNS},
    }


def _thumbnails(images: Array, side: int) -> Array:
    factor = -(-max(images.shape[1:]) // side)
    return images if factor == 1 else np.array([Image.fromarray(image).reduce(factor) for image in images])
