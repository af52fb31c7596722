"""The textbook's network as a workbook, with the update that the book's rule makes for the image on show.

Its 159,010 weights would not fit in a row of a table. So there is one update, from the model's own weights.
"""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from mnistnn.export.workbook.cells import Workbook, around
from mnistnn.export.workbook.layer_sheets import LayerSheet
from mnistnn.export.workbook.network_sheets import add_network_sheets, lay_out
from mnistnn.export.workbook.samples import PICKED_CLASS, Samples, choose_samples
from mnistnn.export.workbook.start_sheet import StartSheet
from mnistnn.export.workbook.step_sheet import MOST_INPUTS, Lookups, StepSheet, open_page
from mnistnn.export.workbook.update import Update
from mnistnn.model.model import Model
from mnistnn.model.textbook import read_matrices
from mnistnn.scoring.evaluation import DataSource

_LARGEST_PICTURE = 64  # pixels a side, that the page has room for
_TO_TRY = [
    ("Read one update", "One step shows what the book's rule would do to these weights for the image on Pixels."),
    ("See other weights", "There, type other numbers for the inputs i and the hidden units j in the yellow cells."),
    ("Pick an easy image", "On Pixels, pick one that the network gets right. Its errors and changes are tiny."),
    ("Teach it wrongly", "On One step, pick another true class, and watch the errors change their signs."),
    ("See it stall", "Type 1 as the input scale. The sums u are in the hundreds, and the slopes f′(u) are 0."),
]


def book_workbook(trained: Model, data: DataSource | None) -> bytes:
    model = trained.in_float64()
    recipe = trained.metadata.recipe
    book = Workbook()
    samples = _hardest_first(choose_samples(trained, data), model)
    start = StartSheet(book, f"One update of the network “{recipe.name}” in live formulas, without macros.")
    start.heading("Settings")
    start.training_controls(recipe.lr, recipe.input.scale)
    start.section("What to try", _TO_TRY)

    page = open_page(book, recipe.lr, recipe.input.scale)
    name = samples.classes[0]
    book.formula(page.place("Image", ""), "Sample", samples.names[0], "heading")
    true_class = page.setting("True class", "", "Of the sample that is picked on Pixels, until you pick another here.")
    book.formula(true_class, PICKED_CLASS, name, "chosen index")
    book.name("TrueClass", true_class)
    page.sheet.data_validation(*true_class.corners, {"validate": "list", "source": "=Classes"})

    x = model.activations(samples.images[0])["input"].ravel()
    update = Update(x, *read_matrices(model.network), model.classes.index(name), recipe.lr, book_rule=True)
    # Neighbouring pixels that cross a stroke, so that both paper and ink are on show.
    shown = min(MOST_INPUTS, len(x))
    inputs = sliding_window_view(x, shown).std(axis=1).argmax() + np.arange(shown)
    layers = lay_out(model)
    if max(model.metadata.image_stats.shape) <= _LARGEST_PICTURE:
        page.picture("The image", layers[0].blocks[0], x)
    StepSheet(page, update, _lookups(*layers), model.classes, inputs).write()
    page.finish()

    add_network_sheets(book, model, samples)
    start.list_sheets()
    return book.finish()


def _hardest_first(samples: Samples, model: Model) -> Samples:
    """A trained network has little to learn from the others."""
    scores = model.mean_votes(samples.images[:-1])  # the last is blank
    hardest = int(
        np.argmin([row[model.classes.index(name)] for row, name in zip(scores, samples.classes, strict=False)])
    )
    return samples.starting_with(hardest)


def _lookups(pixels: LayerSheet, hidden: LayerSheet, output: LayerSheet) -> Lookups:
    image = pixels.blocks[0]
    tiles = [unit[0] for unit in hidden.units]
    across = sum(tile.top == tiles[0].top for tile in tiles)

    def place(i: str) -> tuple[str, str]:
        return f"INT(({i}-1)/{image.width})+1", f"MOD({i}-1,{image.width})+1"

    def weight(j: str, row: int | str, column: int | str) -> str:
        top = f"INT(({j}-1)/{across})*{image.height + 1}"
        left = f"MOD({j}-1,{across})*{image.width + 1}"
        return f"INDEX({around(tiles).fixed},{top}+{row},{left}+{column})"

    return Lookups(
        x=lambda i: f"INDEX({image.fixed},{','.join(place(i))})",
        W=lambda j, i: weight(j, *place(i)),
        V=lambda k, j: f"INDEX({output.units[k][0].fixed},{j})",
        hidden_bias=lambda j: f"INDEX({hidden.biases.fixed},{j})",
        output_bias=lambda k: str(output.biases.part(k, 0)),
        hidden_sum=lambda j: f"SUMPRODUCT({weight(j, 1, 1)}:{weight(j, image.height, image.width)},{image.fixed})",
        output_sum=lambda k: f"SUMPRODUCT({output.units[k][0]},{hidden.blocks[0].fixed})",
        inputs=image.fixed,
    )
