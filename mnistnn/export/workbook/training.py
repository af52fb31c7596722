"""The training itself as a workbook, followed by the network that it ends with."""

import numpy as np

from mnistnn.core import limits
from mnistnn.core.errors import MnistnnError, listing
from mnistnn.export.workbook.cells import BLUE, RED, SQUARE, WIDE, WIDER, Block, Workbook, around, tiles
from mnistnn.export.workbook.network_sheets import add_network_sheets, check_size
from mnistnn.export.workbook.replay import Replay, check_recipe, replay
from mnistnn.export.workbook.samples import choose_samples, shade_ink
from mnistnn.export.workbook.start_sheet import StartSheet
from mnistnn.export.workbook.table import UpdateTable
from mnistnn.export.workbook.updates import filters_table, maps_table
from mnistnn.model.model import Model
from mnistnn.training.evaluation import DataSource

_USUAL_CELLS, _MOST_COLUMNS, _POINTS = 300_000, 16_384, 25

_TRY_MAPS = [
    ("See it stall", "Type 1 as the input scale. The curve goes flat, no better than guessing."),
    ("See why", "On Training, h is now stuck at 1, so h·(1-h) is 0, and so is the hidden gradient."),
    ("See it learn", "Type 0.001 as the input scale. The sigmoids are back on their slopes."),
]
_TRY_FILTERS = [
    ("Watch the filters", "conv1 weights shows them after the last step. A rate of 0 shows how they began."),
    ("Train for longer", "Two classes need about 200 steps. For more, export again with --steps."),
    ("Follow a gradient", "On Training, a filter's gradient adds up δx times the pixel under each winner."),
]
_TRY_BOTH = [
    ("Change the rate", "Try a tenth of it, and fifty times as much."),
    ("Read one update", "Follow a row of Training from left to right, and click on its cells."),
    ("Use the result", "Pixels reads an image with the weights of the last row. Pick one, or type over it."),
]


def training_workbook(model: Model, data: DataSource | None = None, steps: int | None = None) -> bytes:
    """The contents of an `.xlsx` file with a row of formulas for each of `steps` updates."""
    check_recipe(model)
    check_size(model)
    run, book = replay(model, data, count_steps(model, steps)), Workbook()
    start = StartSheet(book, f"The network “{model.metadata.recipe.name}” learns in live formulas, without macros.")
    start.heading("Settings and results")
    book.control(start.cell("Learning rate", "The size of each step downhill."), "LearningRate", run.rate)
    book.control(start.cell("Input scale", "Multiplies every pixel."), "InputScale", model.metadata.recipe.input.scale)

    learns_filters = "conv1.weight" in run.start
    table = (_add_filter_training if learns_filters else _add_map_training)(book, run)
    _add_curve(book, start, table)
    start.section("What to try", (_TRY_FILTERS if learns_filters else _TRY_MAPS) + _TRY_BOTH)
    start.section("What this is", _about(model, run))
    last_row = {key: table.block(key).part(table.steps - 1, 0, 1, table.size(key)) for key in run.start}
    links = {key: [str(cell) for cell in block.cells()] for key, block in last_row.items()}
    add_network_sheets(book, run.model, choose_samples(model, data), links)
    start.list_sheets()
    return book.finish()


def count_steps(model: Model, wanted: int | None) -> int:
    """Bounds the cells of the table, and of the images that it reads."""
    arrays = model.network.parameters
    (hidden, inputs), classes = arrays["dense1.weight"].shape, len(model.classes)
    columns = 5 + inputs + hidden + 2 * classes + 2 * sum(array.size for array in arrays.values())
    others = 0
    if "conv1.weight" in arrays:
        columns, others = columns + 4 * inputs, model.network.arrays["input.offset"].size
    if columns > _MOST_COLUMNS:
        raise MnistnnError(
            f"--training needs {columns:,} columns for this model, and a sheet has {_MOST_COLUMNS:,}. "
            "Train with a smaller --hidden or fewer --classes."
        )
    most = limits.WORKBOOK_TRAINING_CELLS // (columns + others)
    if wanted is None:
        usual = _USUAL_CELLS // (columns + others)
        return max(1, usual // 100 * 100 or usual)
    if not 1 <= wanted <= most:
        raise MnistnnError(
            f"--steps {wanted:,} is past a workbook's limit of {limits.WORKBOOK_TRAINING_CELLS:,} cells. "
            f"For this model, use --steps {most} or fewer."
        )
    return wanted


def _add_map_training(book: Workbook, run: Replay) -> UpdateTable:
    count, size = run.samples.shape
    maps = Block("Maps", 4, 1, count, 1 + size)
    table = maps_table(run, maps)
    table.write(book)
    book.add_sheet("Maps", "The training samples: pooled maps, before scaling, one to a row.")
    book.size_cells(maps, WIDE)
    for column, label in enumerate(["sample", "class", *(f"value {i + 1}" for i in range(size))], -1):
        book.text(maps.part(-1, column), label, "label")
    book.fill(maps.part(0, -1, count), np.arange(count) + 1, "label")
    book.fill(maps, np.column_stack([run.labels + 1, run.samples]), "plain")
    book.shade(maps.part(0, 1, count, size), run.samples)
    return table


def _add_filter_training(book: Workbook, run: Replay) -> UpdateTable:
    count, height, width = run.samples.shape
    images = tiles(Block("Images", 4, 1, height, width), count, across=1)
    places = images[0].part(0, width + 2, *run.window)
    table = filters_table(run, images[0], places)
    table.write(book, [range(images[i].top + 1, images[i].top + height + 1) for i in run.order])
    book.add_sheet("Images", "The training images. Each row of Training reads one of them.")
    book.size_cells(places, SQUARE)
    for number, (block, image, label) in enumerate(zip(images, run.samples, run.labels, strict=True), 1):
        book.text(block.part(-1, 0), f"sample {number} ({run.model.classes[label]})", "caption")
        book.fill(block, image, "pixel")
    shade_ink(book, around(images))
    book.text(places.part(-1, 0), "the places of a pooling window", "caption")
    book.fill(places, np.arange(places.height * places.width).reshape(places.width, -1).T, "label")
    return table


def _add_curve(book: Workbook, start: StartSheet, table: UpdateTable) -> None:
    """Means over stretches of the table, and their chart on the first sheet."""
    stretches = np.array_split(np.arange(table.steps), max(1, min(_POINTS, table.steps // 20)))
    count = len(stretches)
    book.add_sheet("Curve", "The chart's numbers: means over stretches of Training.")
    ends = Block("Curve", 4, 0, count)
    book.size_cells(ends.part(0, 2), WIDER)
    book.text(ends.part(-1, 0), "up to step", "label")
    book.fill(ends, np.array([stretch[-1] + 1 for stretch in stretches]), "whole")
    chart = book.xlsx.add_chart({"type": "scatter", "subtype": "straight"})
    for column, (key, name, colour) in enumerate([("loss", "loss", RED), ("right", "share right", BLUE)], 1):
        block, values = ends.part(0, column, count), table.groups[key].values
        means = np.array([values[stretch].mean() for stretch in stretches])
        parts = (table.block(key).part(int(stretch[0]), 0, len(stretch)) for stretch in stretches)
        book.text(block.part(-1, 0), name, "label")
        book.fill(block, means, "number", (f"AVERAGE({part})" for part in parts))
        series = {"name": name, "categories": f"={ends.fixed}", "values": f"={block.fixed}"}
        chart.add_series(series | {"line": {"color": colour, "width": 2.25}})
    remark = f"Of the last {len(stretches[-1]):,} samples, each judged before its update."
    result = start.cell("Right at the end", remark)
    book.formula(result, str(block.part(count - 1, 0)), float(means[-1]), "share")
    book.name("Accuracy", result)

    chart.set_title({"none": True})
    chart.set_legend({"position": "top"})
    chart.set_x_axis({"name": "updates", "min": 0, "max": table.steps, "num_format": "#,##0"})
    grid = {"visible": True, "line": {"color": "#E3E3E3"}}
    chart.set_y_axis({"min": 0, "num_format": "0.0", "major_gridlines": grid})
    start.chart(chart)


def _about(model: Model, run: Replay) -> list[tuple[str, str]]:
    steps, seed, recipe = len(run.order), model.metadata.seed or 0, model.metadata.recipe
    story = f"{steps:,} steps of plain gradient descent, one sample each, from the fresh weights of seed {seed}."
    if run.is_own_run:
        story += " They replay the model's own training"
        story += f", which took {model.metadata.history[-1].samples:,}." if model.metadata.history else "."
    elif recipe.optimizer.type != "sgd" or recipe.batch_size > 1:
        story += f" The model itself used {recipe.optimizer.type} on batches of {recipe.batch_size},"
        story += " so its weights differ from these."
    else:
        story += " The model itself had other data, starting weights or settings, so its weights differ."
    numbered = listing(f"{number} is “{name}”" for number, name in enumerate(model.classes, 1))
    return [("The run", story), ("Class numbers", f"{numbered}.")]
