"""Back-propagation as the formulas of one row: forward, error, gradients, new weights."""

from itertools import product

import numpy as np
from xlsxwriter.utility import xl_col_to_name

from mnistnn.export.workbook.cells import Block
from mnistnn.export.workbook.layer_sheets import SIGMOID
from mnistnn.export.workbook.replay import Replay
from mnistnn.export.workbook.table import Group, UpdateTable
from mnistnn.export.workbook.training_samples import image_blocks, maps_block, places_block

_ARRAYS = {  # the letter and the name of each learned array
    "conv1.weight": ("F", "filters"),
    "dense1.weight": ("W", "hidden weights"),
    "dense1.bias": ("b", "hidden biases"),
    "dense2.weight": ("V", "output weights"),
    "dense2.bias": ("c", "output biases"),
}


def maps_table(run: Replay) -> UpdateTable:
    """For `lines`, whose samples are the rows of Maps."""
    table = UpdateTable(_opening(run) | _dense_groups(run) | _weight_groups(run))
    look_up = f"INDEX({maps_block(run).fixed},{table.now('sample')}"
    table.define("class", [f"{look_up},1)"])
    table.define("x", (f"{look_up},{i + 2})*InputScale" for i in range(table.size("x"))))
    _define_dense(table, run)
    return table


def filters_table(run: Replay) -> UpdateTable:
    """For `learned-filters`, whose samples are the images. They lie one below another, in the same columns."""
    images = image_blocks(run)
    places = places_block(run)
    image = images[0]
    image_rows = [range(images[i].top + 1, images[i].top + images[i].height + 1) for i in run.order]
    height, width = run.window
    record = run.record
    filters, _, kernel_height, kernel_width = run.start["conv1.weight"].shape
    kernel = list(product(range(kernel_height), range(kernel_width)))
    tops = range(0, image.height - kernel_height + 2 - height, height)
    corners = list(product(tops, range(0, image.width - kernel_width + 2 - width, width)))
    count = filters * len(corners)

    def window(top: int, left: int) -> str:
        first = xl_col_to_name(image.left + left)
        last = xl_col_to_name(image.left + left + width - 1)
        return f"{image.sheet}!{first}{{{top}}}:{last}{{{top + height - 1}}}"

    def answers(f: int, top: int, left: int) -> str:
        """A filter's answers all over a window: each weight times the window, moved to its place."""
        weights = (table.before("conv1.weight", f * len(kernel) + i) for i in range(len(kernel)))
        terms = (f"{w}*{window(top + a, left + b)}" for w, (a, b) in zip(weights, kernel, strict=True))
        return f"InputScale*({'+'.join(terms)})"

    def filter_gradient(f: int, a: int, b: int) -> str:
        """Only a window's winner reached the output, so only the pixels under it get a gradient."""
        terms = (
            f"{table.now('x.delta', i)}*INDEX({window(top + a, left + b)},"
            f"{table.now('row', i)},{table.now('column', i)})"
            for i, (top, left) in enumerate(corners, f * len(corners))
        )
        return f"InputScale*({'+'.join(terms)})"

    backwards = {
        "x.delta": Group("δ of each input = Wᵀδh", _labels("δx", count), record["x.delta"]),
        "winner": Group("Which cell won each pooling window", _labels("place ", count), record["winner"]),
        "row": Group("The winner's row", _labels("row ", count), record["winner"] % height + 1),
        "column": Group("The winner's column", _labels("column ", count), record["winner"] // height + 1),
    }
    table = UpdateTable(_opening(run) | _dense_groups(run) | backwards | _weight_groups(run), image_rows)
    sums = [answers(f, *corner) for f in range(filters) for corner in corners]
    _define_pooling(table, sums, places, height)
    table.define("x.delta", (_input_gradient(table, "dense1", i, count) for i in range(count)))
    table.define("conv1.weight.gradient", (filter_gradient(f, *at) for f in range(filters) for at in kernel))
    _define_dense(table, run)
    return table


def _define_pooling(table: UpdateTable, answers: list[str], places: Block, height: int) -> None:
    """Each window's largest answer, and where it was. The doubled braces become those of an array formula."""
    table.define("x", (f"{{{{=MAX({answer})}}}}" for answer in answers))
    won = (f"IF({answer}={table.now('x', i)},{places.fixed})" for i, answer in enumerate(answers))
    table.define("winner", (f"{{{{=MIN({place})}}}}" for place in won))
    winners = [table.now("winner", i) for i in range(len(answers))]
    table.define("row", (f"MOD({winner},{height})+1" for winner in winners))
    table.define("column", (f"INT({winner}/{height})+1" for winner in winners))


def _opening(run: Replay) -> dict[str, Group]:
    return {
        "step": Group("Step", ["number"], np.arange(len(run.order)) + 1),
        "sample": Group("Sample", ["number"], run.order + 1),
        "class": Group("Class", ["number"], run.labels[run.order] + 1),
    }


def _dense_groups(run: Replay) -> dict[str, Group]:
    def group(heading: str, letter: str, key: str) -> Group:
        return Group(heading, _labels(letter, run.record[key].shape[1]), run.record[key])

    return {
        "x": group("Forward: the pooled values x", "x", "x"),
        "dense1": group("Hidden h = σ(Wx + b)", "h", "dense1"),
        "dense2": group("Output z = Vh + c", "z", "dense2"),
        "scores": group("y = softmax(z)", "y", "scores"),
        "loss": Group("Loss", ["-ln y"], run.record["loss"]),
        "right": Group("Right?", ["1 is yes"], run.record["right"]),
        "dense2.delta": group("Error: y - target", "δz", "dense2.bias.gradient"),
        "dense1.delta": group("Backward: δh = r·h·(1-h), where r = Vᵀδz", "δh", "dense1.bias.gradient"),
    }


def _weight_groups(run: Replay) -> dict[str, Group]:
    gradients = {}
    weights = {}
    for key, start in run.start.items():
        letter, name = _ARRAYS[key]
        labels = _labels(letter, *(start[:, 0] if start.ndim == 4 else start).shape)
        weights[key] = Group(f"New {name}", labels, run.record[key], start)
        if start.ndim > 1:  # a bias's gradient is its unit's δ, which has a column already
            gradients[f"{key}.gradient"] = Group(f"Gradients: {name}", labels, run.record[f"{key}.gradient"])
    return gradients | weights


def _define_dense(table: UpdateTable, run: Replay) -> None:
    now = table.now
    before = table.before
    for layer, source, activation in [("dense1", "x", SIGMOID), ("dense2", "dense1", "{}")]:
        units = range(table.size(layer))
        inputs = table.size(source)
        sums = (
            f"SUMPRODUCT({table.whole(source)},{before(f'{layer}.weight', j * inputs, inputs)})"
            f"+{before(f'{layer}.bias', j)}"
            for j in units
        )
        table.define(layer, map(activation.format, sums))
        products = (f"{now(f'{layer}.delta', j)}*{now(source, i)}" for j in units for i in range(inputs))
        table.define(f"{layer}.weight.gradient", products)

    _define_error(table)
    for key, start in run.start.items():
        gradient = f"{key}.gradient" if start.ndim > 1 else key.replace("bias", "delta")
        table.define(key, (f"{before(key, i)}-LearningRate*{now(gradient, i)}" for i in range(start.size)))


def _define_error(table: UpdateTable) -> None:
    """From the outputs to the loss, and back to each unit's δ."""
    now = table.now
    z = table.whole("dense2")
    label = now("class")
    classes = range(table.size("dense2"))
    softmax = (f"EXP({now('dense2', k)}-MAX({z}))/SUMPRODUCT(EXP({z}-MAX({z})))" for k in classes)
    table.define("scores", softmax)
    table.define("loss", [f"-LN(MAX(INDEX({table.whole('scores')},{label}),1E-300))"])
    table.define("right", [f"IF(MATCH(MAX({z}),{z},0)={label},1,0)"])
    table.define("dense2.delta", (f"{now('scores', k)}-IF({label}={k + 1},1,0)" for k in classes))
    hidden = [now("dense1", j) for j in range(table.size("dense1"))]
    deltas = (f"({_input_gradient(table, 'dense2', j, len(hidden))})*{h}*(1-{h})" for j, h in enumerate(hidden))
    table.define("dense1.delta", deltas)


def _input_gradient(table: UpdateTable, layer: str, i: int, inputs: int) -> str:
    """The gradient at input i of a dense layer: each unit's δ times the weight that joins them."""
    units = range(table.size(layer))
    return "+".join(
        f"{table.now(f'{layer}.delta', j)}*{table.before(f'{layer}.weight', j * inputs + i)}" for j in units
    )


def _labels(letter: str, *shape: int) -> list[str]:
    return [letter + ",".join(str(i + 1) for i in place) for place in np.ndindex(shape)]
