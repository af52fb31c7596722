"""A trained model as a workbook: from the pixels to the answer."""

from mnistnn.export.workbook.cells import Workbook
from mnistnn.export.workbook.network_sheets import add_network_sheets, check_size
from mnistnn.export.workbook.samples import choose_samples
from mnistnn.export.workbook.start_sheet import StartSheet
from mnistnn.model.model import Model
from mnistnn.scoring.evaluation import DataSource

_TO_TRY = [
    ("Pick an image", "On the Pixels sheet, choose a sample from the yellow list. The answer is beside it."),
    ("Change a pixel", "Type 255 or 0 over some pixels. How few does it take to change the answer?"),
    ("Draw", "Pick blank, the last on the list. Type 255 in a pixel and drag its corner to make a stroke."),
    ("Follow it through", "Visit the blue tabs in order. Click any cell: its formula is all that it does."),
    ("Do some damage", "On a weights sheet, set a whole unit or filter to 0. Does the answer survive?"),
]


def inference_workbook(model: Model, data: DataSource | None = None) -> bytes:
    """The contents of an `.xlsx` file. Its samples come from `data`, or else from the model's own."""
    check_size(model)
    samples = choose_samples(model, data)
    recipe = model.metadata.recipe
    book = Workbook()
    start = StartSheet(book, f"The trained network “{recipe.name}” as live formulas. There are no macros.")
    start.section("What to try", _TO_TRY)
    start.heading("Settings")
    scale = start.cell("Input scale", "Multiplies every pixel. The weights were trained for this value.")
    book.control(scale, "InputScale", recipe.input.scale)
    add_network_sheets(book, model.in_float64(), samples)
    start.list_sheets()
    return book.finish()
