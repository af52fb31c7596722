"""The training itself as a workbook, followed by the network that it ends with."""

import numpy as np

from mnistnn.core import limits
from mnistnn.core.errors import MnistnnError, listing
from mnistnn.export.workbook.book_step import book_workbook
from mnistnn.export.workbook.cells import BLUE, RED, WIDER, Block, Workbook
from mnistnn.export.workbook.network_sheets import add_network_sheets, check_size
from mnistnn.export.workbook.replay import Replay, check_recipe, is_own_run, replay
from mnistnn.export.workbook.samples import choose_samples
from mnistnn.export.workbook.start_sheet import StartSheet
from mnistnn.export.workbook.step_sheet import open_page
from mnistnn.export.workbook.table import UpdateTable
from mnistnn.export.workbook.table_step import fill_page
from mnistnn.export.workbook.training_samples import add_images_sheet, add_maps_sheet
from mnistnn.export.workbook.updates import filters_table, maps_table
from mnistnn.model.model import Model
from mnistnn.scoring.evaluation import DataSource

_USUAL_CELLS = 300_000
_MOST_COLUMNS = 16_384
_POINTS = 25

_TRY_MAPS = [
    ("See it stall", "Type 1 as the input scale. The curve goes flat, no better than guessing."),
    ("See why", "On One step, u is now in the thousands. So f′(u) is 0, and so is each hidden gradient."),
    ("See it learn", "Type 0.001 as the input scale. The sigmoids are back on their slopes."),
    ("Change a filter", "On conv1 weights, type over a filter. Maps and the whole training follow it."),
]
_TRY_FILTERS = [
    ("Watch the filters", "conv1 weights shows them after the last step. A rate of 0 shows how they began."),
    ("Train for longer", "Two classes need about 200 steps. For more, export again with --steps."),
    ("Follow a gradient", "On Training, a filter's gradient adds up δx times the pixel under each winner."),
]
_TRY_BOTH = [
    ("Change the rate", "Try a tenth of it, and fifty times as much."),
    ("Read one update", "One step shows any row of Training on a page, with the mathematics beside it."),
    ("Use the result", "Pixels reads an image with the weights of the last row. Pick one, or type over it."),
]


def training_workbook(model: Model, data: DataSource | None = None, steps: int | None = None) -> bytes:
    """The contents of an `.xlsx` file with a row of formulas for each of `steps` updates."""
    check_size(model)
    if model.metadata.recipe.optimizer.type == "book":
        if steps not in (None, 1):
            raise MnistnnError("For the book's rule, a workbook has room for a single update. Drop --steps.")
        return book_workbook(model, data)
    check_recipe(model)
    run = replay(model, data, count_steps(model, steps))
    book = Workbook()
    recipe = model.metadata.recipe
    start = StartSheet(book, f"The network “{recipe.name}” learns in live formulas, without macros.")
    start.heading("Settings and results")
    start.training_controls(run.rate, recipe.input.scale)

    table = filters_table(run) if run.learns_filters else maps_table(run)
    fill_page(open_page(book, run.rate, recipe.input.scale), run, table)
    table.write(book)
    if not run.learns_filters:
        add_maps_sheet(book, run)
    add_images_sheet(book, run)
    _add_curve(book, start, table)
    start.section("What to try", (_TRY_FILTERS if run.learns_filters else _TRY_MAPS) + _TRY_BOTH)
    start.section("What this is", _about(model, run, is_own_run(model, data, run)))
    last_row = {key: table.block(key).part(table.steps - 1, 0, 1, table.size(key)) for key in run.start}
    links = {key: [str(cell) for cell in block.cells()] for key, block in last_row.items()}
    add_network_sheets(book, run.model, choose_samples(model, data), links)
    start.list_sheets()
    return book.finish()


def count_steps(model: Model, wanted: int | None) -> int:
    """Bounds the cells of the table, and of the images that it reads."""
    arrays = model.network.parameters
    hidden, inputs = arrays["dense1.weight"].shape
    classes = len(model.classes)
    columns = 5 + inputs + hidden + 2 * classes + 2 * sum(array.size for array in arrays.values())
    pixels = model.network.arrays["input.offset"].size
    per_class = model.metadata.recipe.data.per_class
    if "conv1.weight" in arrays:
        columns += 4 * inputs

    def steps_within(cells: int) -> int:
        """Each step may bring a new image, until there are none left."""
        all_images = (cells - per_class * classes * pixels) // columns if per_class else 0
        return max(cells // (columns + pixels), all_images)

    if columns > _MOST_COLUMNS:
        raise MnistnnError(
            f"--training needs {columns:,} columns for this model, and a sheet has {_MOST_COLUMNS:,}. "
            "Train with a smaller --hidden or fewer --classes."
        )
    most = steps_within(limits.WORKBOOK_TRAINING_CELLS)
    if wanted is None:
        usual = steps_within(_USUAL_CELLS)
        return max(1, usual // 100 * 100 or usual)
    if not 1 <= wanted <= most:
        raise MnistnnError(
            f"--steps {wanted:,} is past a workbook's limit of {limits.WORKBOOK_TRAINING_CELLS:,} cells. "
            f"For this model, use --steps {most} or fewer."
        )
    return wanted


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
        block = ends.part(0, column, count)
        values = table.groups[key].values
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


def _about(model: Model, run: Replay, own_run: bool) -> list[tuple[str, str]]:
    steps = len(run.order)
    seed = model.metadata.seed or 0
    recipe = model.metadata.recipe
    story = f"{steps:,} steps of plain gradient descent, one sample each, from the fresh weights of seed {seed}."
    if own_run:
        story += f" They replay the model's own training, which took {model.metadata.history[-1].samples:,}."
    elif recipe.optimizer.type != "sgd" or recipe.batch_size > 1:
        story += f" The model itself used {recipe.optimizer.type} on batches of {recipe.batch_size},"
        story += " so its weights differ from these."
    else:
        story += " The model itself had other data, starting weights or settings, so its weights differ."
    numbered = listing(f"{number} is “{name}”" for number, name in enumerate(model.classes, 1))
    return [("The run", story), ("Class numbers", f"{numbered}.")]
