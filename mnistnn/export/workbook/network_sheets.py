"""The sheets from Pixels to Scores: one for each layer, and one for each layer's weights."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import islice

import numpy as np

from mnistnn.core import limits
from mnistnn.core.errors import MnistnnError
from mnistnn.export.workbook.cells import BLUE, RED, SMALL, WIDE, WIDER, Block, Workbook, around, check_formula
from mnistnn.export.workbook.layer_sheets import LayerSheet, layer_sheets
from mnistnn.export.workbook.samples import Samples, add_pixels_sheet, add_samples_sheet, pixel_grid
from mnistnn.model.model import Model
from mnistnn.nn.batchnorm import BatchNorm
from mnistnn.nn.convolution import Convolution
from mnistnn.nn.layers import Array, Scale

_REMEDY = "Export it as .onnx, or train a smaller one, such as --config fast."


def lay_out(model: Model) -> list[LayerSheet]:
    """Where each layer's cells and weights will lie."""
    blank = np.zeros(model.metadata.image_stats.shape, np.uint8)
    return layer_sheets(model, blank, pixel_grid(blank))


def check_size(model: Model) -> None:
    """Refuses a model that would make a spreadsheet crawl, or that Excel could not open."""
    if model.metadata.own_scores:
        raise MnistnnError(f"A workbook has no formulas for the scores of {model.metadata.own_loss}.")
    weights = sum(array.size for name, array in model.network.arrays.items() if name != "input.offset")
    if weights > limits.WORKBOOK_WEIGHTS:
        raise MnistnnError(
            f"The model has {weights:,} weights; a workbook's limit is {limits.WORKBOOK_WEIGHTS:,}. {_REMEDY}"
        )
    layers = lay_out(model)
    formulas = 2 * layers[0].values.size + sum(layer.cost for layer in layers) + layers[-1].values.size
    if formulas > limits.WORKBOOK_FORMULAS:
        raise MnistnnError(
            f"The model needs {formulas:,} formulas; a workbook's limit is {limits.WORKBOOK_FORMULAS:,}. " + _REMEDY
        )


def add_network_sheets(
    book: Workbook, model: Model, samples: Samples, links: Mapping[str, list[str]] | None = None
) -> None:
    """The formulas need a cell named InputScale. `links` gives formulas for the cells of named arrays."""
    image = samples.images[0]
    beside = add_pixels_sheet(book, image, samples.names[0])
    layers = layer_sheets(model, image, pixel_grid(image))
    for layer in layers:
        _add_values_sheet(book, layer, model.classes if layer is layers[-1] else ())
    scores = _add_scores_sheet(book, model, layers[-1], image)
    _show_answer(book, beside, model.classes, scores)
    for layer in layers:
        if isinstance(layer.main, BatchNorm):
            _add_batchnorm_sheet(book, layer, layer.main)
        elif layer.units:
            classes = model.classes if layer is layers[-1] else ()
            _add_weights_sheet(book, layer, next(iter(layer.main.arrays.values())), links or {}, classes)
    add_samples_sheet(book, samples)


def _add_values_sheet(book: Workbook, layer: LayerSheet, classes: Sequence[str]) -> None:
    book.add_sheet(layer.name, layer.description).set_tab_color(BLUE)
    book.size_cells(around(layer.blocks), WIDE if layer.is_vector else SMALL)
    for index, (block, values) in enumerate(zip(layer.blocks, layer.values, strict=True)):
        formulas = list(layer.formulas(index))
        check_formula(max(formulas, key=len), f"Layer {layer.name}", _REMEDY)
        book.fill(block, values, "number" if layer.is_vector else "tiny", formulas)
        if len(layer.blocks) > 1:
            book.text(block.part(-1, 0), f"map {index + 1}", "label" if layer.is_vector else "caption")
    if layer.is_vector:
        _label_rows(book, layer.blocks[0], classes)
    book.shade(around(layer.blocks))


def _add_weights_sheet(
    book: Workbook, layer: LayerSheet, weight: Array, links: Mapping[str, list[str]], classes: Sequence[str]
) -> None:
    kind = "filter" if isinstance(layer.main, Convolution) else "unit"
    note = f"The weights of each {kind} of {layer.name}, set out like the cells that they multiply."
    if isinstance(layer.main, Scale):
        note = "The offset that is added to each scaled pixel."
        kind = ""
    sheet = book.add_sheet(layer.biases.sheet, note)
    _fill_weights(book, layer, weight, links.get(f"{layer.name}.weight", []))
    for number, unit in enumerate(layer.units if kind else [], 1):
        caption = f"class {classes[number - 1]}" if classes else f"{kind} {number}"
        book.text(unit[0].part(-1, 0), caption, "caption" if layer.reads_maps else "label")
    if layer.bias is not None:
        sheet.set_column_pixels(0, 1, WIDE[0])
        book.text(layer.biases.part(-1, -1), kind, "label")
        book.text(layer.biases.part(-1, 0), "bias", "label")
        book.fill(layer.biases, layer.bias, "number", links.get(f"{layer.name}.bias"))
        _label_rows(book, layer.biases, classes)


def _fill_weights(book: Workbook, layer: LayerSheet, weight: Array, links: list[str]) -> None:
    blocks = [block for unit in layer.units for block in unit]
    book.size_cells(around(blocks), SMALL if layer.reads_maps else WIDE)
    linked = iter(links)
    for block, values in zip(blocks, weight.reshape(len(blocks), -1), strict=True):
        formulas = list(islice(linked, values.size)) or None
        book.fill(block, values, "tiny" if layer.reads_maps else "number", formulas)
    book.shade(around(blocks))


def _add_batchnorm_sheet(book: Workbook, layer: LayerSheet, norm: BatchNorm) -> None:
    table = layer.statistics
    kind = "unit" if layer.is_vector else "map"
    book.add_sheet(table.sheet, f"For each {kind} of {layer.name}: what it learned, and the statistics of its inputs.")
    book.size_cells(table, WIDE)
    for column, label in enumerate([kind, "weight", "bias", "mean", "variance"], -1):
        book.text(table.part(-1, column), label, "label")
    book.fill(table, np.column_stack([norm.weight, norm.bias, norm.mean, norm.variance]), "number")
    _label_rows(book, table, ())


def _label_rows(book: Workbook, block: Block, classes: Sequence[str]) -> None:
    """The last layer's units go by their classes; all others by number."""
    if not classes:
        book.fill(block.part(0, -1, block.height), np.arange(1, block.height + 1), "label")
    for row, name in enumerate(classes):
        book.text(block.part(row, -1), f"class {name}", "label")


def _add_scores_sheet(book: Workbook, model: Model, last: LayerSheet, image: Array) -> Array:
    softmax = model.has_softmax
    votes = model.votes(image[None])[0]
    note = "Softmax turns the outputs into shares that add up to 1" if softmax else "The outputs as they are"
    mean = "; the score is the mean of the maps' votes" if len(votes) > 1 else ""
    sheet = book.add_sheet("Scores", f"{note}{mean}. The highest score is the answer.")
    sheet.set_tab_color(BLUE)
    count = len(model.classes)
    scores = votes.mean(axis=0)
    names = Block("Scores", 4, 0, count)
    column = Block("Scores", 4, 1, count)
    book.size_cells(column.part(0, 1 + len(votes)), WIDER)
    book.name("Classes", names)
    book.name("Scores", column)
    book.text(names.part(-1, 0), "class", "caption")
    book.text(column.part(-1, 0), "score", "label")
    for cell, name in zip(names.cells(), model.classes, strict=True):
        book.text(cell, name, "heading")

    # A single vote is the score itself.
    places = [column] if len(votes) == 1 else [column.part(0, 2 + i, count) for i in range(len(votes))]
    for index, (place, outputs) in enumerate(zip(places, last.blocks, strict=True)):
        formulas = _softmax(book, place, outputs, last.values[index]) if softmax else map(str, outputs.cells())
        book.fill(place, votes[index], "number", formulas)
        if len(votes) > 1:
            book.text(place.part(-1, 0), f"vote of map {index + 1}", "label")
    if len(votes) > 1:
        means = (f"AVERAGE({column.part(row, 2, 1, len(votes))})" for row in range(count))
        book.fill(column, scores, "number", means)
        book.shade(around(places))
    _add_bars(book, column)
    return np.asarray(scores)


def _softmax(book: Workbook, place: Block, outputs: Block, values: Array) -> Iterator[str]:
    """Subtracting the largest output changes no share, but keeps EXP from overflowing."""
    largest = place.part(place.height + 1, 0)
    total = place.part(place.height + 2, 0)
    book.text(largest._replace(left=0), "largest output", "caption")
    book.text(total._replace(left=0), "sum of the EXPs", "caption")
    book.formula(largest, f"MAX({outputs})", float(values.max()))
    book.formula(total, f"SUMPRODUCT(EXP({outputs}-{largest}))", float(np.exp(values - values.max()).sum()))
    return (f"EXP({output}-{largest.fixed})/{total.fixed}" for output in outputs.cells())


def _show_answer(book: Workbook, corner: Block, classes: tuple[str, ...], scores: Array) -> None:
    """Beside the pixels, so that a change and its effect are in view together."""
    book.sheets[corner.sheet].set_column_pixels(corner.left, corner.left + 1, 130)
    book.text(corner.part(-2, 0), "The answer:", "heading")
    answer = corner.part(-2, 1)
    book.formula(answer, "INDEX(Classes,MATCH(MAX(Scores),Scores,0))", classes[scores.argmax()], "result")
    book.name("Answer", answer)
    for row, name in enumerate(classes):
        book.text(corner.part(row, 0), name, "heading")
    bars = corner.part(0, 1, len(classes))
    book.fill(bars, scores, "number", (f"INDEX(Scores,{row + 1})" for row in range(len(classes))))
    _add_bars(book, bars)


def _add_bars(book: Workbook, block: Block) -> None:
    ends = {"min_type": "num", "min_value": 0, "max_type": "num", "max_value": 1}
    bars = {"type": "data_bar", "bar_color": RED, "bar_solid": True}
    book.sheets[block.sheet].conditional_format(*block.corners, bars | ends)
