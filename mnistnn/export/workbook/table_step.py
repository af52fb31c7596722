"""The One step sheet for any row of the Training sheet."""

import numpy as np

from mnistnn.export.workbook.printed_sheet import COLUMNS, PrintedSheet
from mnistnn.export.workbook.replay import Replay
from mnistnn.export.workbook.step_sheet import MOST_INPUTS, Lookups, StepSheet, descend
from mnistnn.export.workbook.table import UpdateTable
from mnistnn.export.workbook.update import Update
from mnistnn.images.shapes import square_side

_LARGEST_MAP = 8  # a side, that the page has room for


def fill_page(page: PrintedSheet, run: Replay, table: UpdateTable) -> None:
    book = page.book
    classes = run.model.classes
    label = int(run.labels[run.order[0]])
    book.choice(
        page.setting("Step", "", f"Type any row of Training, from 1 to {table.steps:,}."), "StepNumber", table.steps
    )
    shown = count = table.size("x")
    first_input = None
    if run.learns_filters:  # the inputs on show are one filter's map
        filters = len(run.start["conv1.weight"])
        book.choice(
            page.setting("Filter", "", f"Type which one to show, from 1 to {filters}."), "FilterNumber", filters
        )
        shown = count // filters
        first_input = f"(FilterNumber-1)*{shown}+1"
    true_class = page.setting("True class", "", "Of that step's sample.")
    book.formula(true_class, f"INDEX(Classes,{_look_up(table, 'class', 1)})", classes[label], "setting")
    book.name("TrueClass", true_class)

    W, V = (np.column_stack([run.start[f"{name}.weight"], run.start[f"{name}.bias"]]) for name in ("dense1", "dense2"))
    update = Update(run.record["x"][0], W, V, label, run.rate, book_rule=False)
    _add_map(page, run, table, shown, first_input or "1")
    sheet = StepSheet(page, update, _lookups(table), classes, np.arange(min(shown, MOST_INPUTS)), first_input)
    sheet.write()
    if run.learns_filters:
        _add_filter(sheet, run, table)
    page.finish()


def _add_map(page: PrintedSheet, run: Replay, table: UpdateTable, size: int, first: str) -> None:
    """The inputs on show, set out as the pooled map that they come from."""
    side = square_side(size)
    if side and side <= _LARGEST_MAP:
        values = run.record["x"][0, :size].reshape(side, side)
        maths = "read row by row, it is x"
        page.matrix(
            "Pooled map", maths, values, lambda row, column: _look_up(table, "x", f"{first}+{row * side + column}")
        )


def _look_up(table: UpdateTable, key: str, column: int | str) -> str:
    """A number of the chosen step. For a weight, that is in the row above, which the step starts from."""
    block = table.block(key)
    if table.groups[key].start is not None:
        block = block._replace(top=block.top - 1)
    return f"INDEX({block.fixed},StepNumber,{column})"


def _lookups(table: UpdateTable) -> Lookups:
    inputs = table.size("x")
    hidden = table.size("dense1")

    def weighted_sum(source: str, weights: str, first: int | str, last: int | str) -> str:
        ends = (_look_up(table, weights, end) for end in (first, last))
        return (
            f"SUMPRODUCT({':'.join(ends)},{_look_up(table, source, 1)}:{_look_up(table, source, table.size(source))})"
        )

    return Lookups(
        x=lambda i: _look_up(table, "x", i),
        W=lambda j, i: _look_up(table, "dense1.weight", f"({j}-1)*{inputs}+{i}"),
        V=lambda k, j: _look_up(table, "dense2.weight", f"{k * hidden}+{j}"),
        hidden_bias=lambda j: _look_up(table, "dense1.bias", j),
        output_bias=lambda k: _look_up(table, "dense2.bias", k + 1),
        hidden_sum=lambda j: weighted_sum("x", "dense1.weight", f"({j}-1)*{inputs}+1", f"{j}*{inputs}"),
        output_sum=lambda k: weighted_sum("dense1", "dense2.weight", k * hidden + 1, (k + 1) * hidden),
        inputs=f"{_look_up(table, 'x', 1)}:{_look_up(table, 'x', inputs)}",
    )


def _add_filter(sheet: StepSheet, run: Replay, table: UpdateTable) -> None:
    page = sheet.page
    weights = run.start["conv1.weight"][0, 0]
    cut = f" ({COLUMNS} of its {weights.shape[1]} columns)" if weights.shape[1] > COLUMNS else ""
    page.heading(f"6. On through the pooling, into the filter{cut}")
    i = page.vector("Input", "i", sheet.inputs + 1, sheet.i.at, "index")

    def input_delta(n: int) -> str:
        if sheet.all_units:
            return "+".join(f"{sheet.W.at(m, n)}*{sheet.du.at(m)}" for m in range(len(sheet.units)))
        return _look_up(table, "x.delta", i.at(n))

    def cell_of(key: str, row: int, column: int) -> str:
        return _look_up(table, key, f"(FilterNumber-1)*{weights.size}+{row * weights.shape[1] + column + 1}")

    gradient, new = (
        run.record[key][0, : weights.size].reshape(weights.shape) for key in ("conv1.weight.gradient", "conv1.weight")
    )
    page.vector("Input deltas", "δ_{i} = Σ_{j} W_{ji} δ_{j}", run.record["x.delta"][0, sheet.inputs], input_delta)
    F = page.matrix("Filter", "F_{ab}", weights, lambda a, b: cell_of("conv1.weight", a, b))
    maths = "G_{ab} = Σ_{i} δ_{i} × scaled pixel under F_{ab}"
    G = page.matrix("Filter gradients", maths, gradient, lambda a, b: cell_of("conv1.weight.gradient", a, b))
    if G.height > 1:
        page.book.text(G.part(1, -2), "at the winner of pooling window i", "maths")
    descend(page, "New filter", "F_{ab} − η G_{ab}", new, F, G)
