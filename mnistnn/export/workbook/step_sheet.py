"""One update, number by number, on one page.

A wide layer shows only some of its inputs and units, which the reader may choose. Its sums still run
over all of them, on the sheets that hold the whole network.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from mnistnn.export.workbook.cells import WIDE, Block, Workbook
from mnistnn.export.workbook.layer_sheets import SIGMOID
from mnistnn.export.workbook.printed_sheet import COLUMNS, PrintedSheet
from mnistnn.export.workbook.update import Update
from mnistnn.nn.layers import Array

MOST_INPUTS = COLUMNS - 1
_MOST_UNITS = 4
_SIGMOID = "IF({0}<-700,0,1/(1+EXP(-{0})))"  # EXP overflows to #NUM! past 709


class Lookups(NamedTuple):
    """Formulas that fetch what an update starts from. They take the cells that hold i and j, and k from 0."""

    x: Callable[[str], str]  # i
    W: Callable[[str, str], str]  # j, i
    V: Callable[[int, str], str]  # k, j
    hidden_bias: Callable[[str], str]
    output_bias: Callable[[int], str]
    hidden_sum: Callable[[str], str]  # over every input, without the bias
    output_sum: Callable[[int], str]  # over every hidden unit, likewise
    inputs: str  # the range of every x


def open_page(book: Workbook, rate: float, scale: float) -> PrintedSheet:
    page = PrintedSheet(book, "One step", "A single update, number by number. Click on any number to see its formula.")
    for name, letter, cell, value in [
        ("Learning rate", "η", "LearningRate", rate),
        ("Input scale", "", "InputScale", scale),
    ]:
        book.formula(page.setting(name, letter, "Change it on the Start sheet."), cell, value, "setting")
    return page


@dataclass
class StepSheet:
    """The rows of the page. It needs the cells named TrueClass and Classes."""

    page: PrintedSheet
    update: Update
    lookups: Lookups
    classes: tuple[str, ...]
    inputs: Array  # the ones to show
    first_input: str | None = None  # a formula for the number of the first, if the reader is not to choose them

    @cached_property
    def units(self) -> Array:
        """The hidden units to show: those that the update changes most."""
        return np.sort(np.argsort(-abs(self.update.du), kind="stable")[:_MOST_UNITS])

    @property
    def all_units(self) -> bool:
        return len(self.units) == len(self.update.u)

    def write(self) -> None:
        self._forward_to_hidden()
        self._forward_to_outputs()
        self._backward()
        self._new_weights()
        self._loss_afterwards()

    def _forward_to_hidden(self) -> None:
        page = self.page
        book = self.page.book
        update = self.update
        find = self.lookups
        units = self.units
        count = len(update.x) - 1
        bias = len(self.inputs)
        self.columns = np.append(self.inputs, count)
        page.heading("1. Forward, from the inputs to the hidden units")
        i = self.i = page.place("Input", _some_of("i", bias, count), 1, bias)
        if self.first_input:
            book.fill(i, self.inputs + 1, "index", (f"{self.first_input}+{n}" for n in range(bias)))
        else:
            self._choices(i, self.inputs, count, "index")
        book.text(i.part(0, bias), "bias", "index")
        self.x = page.vector(
            "Inputs",
            "x_{i}, and 1 for the bias",
            update.x[self.columns],
            lambda n: find.x(i.at(n)) if n < bias else "1",
        )
        j = self.j = i.part(2, -1, len(units))
        self._choices(j, units, len(update.u), "unit")
        self.W = page.matrix(
            "Hidden weights",
            "W_{ji}",
            update.W[np.ix_(units, self.columns)],
            lambda m, n: find.W(j.at(m), i.at(n)) if n < bias else find.hidden_bias(j.at(m)),
        )

        def hidden_sum(m: int) -> str:
            if bias == count:
                return f"SUMPRODUCT({self.W.row(m).local},{self.x.local})"
            return f"{find.hidden_sum(j.at(m))}+{self.W.at(m, bias)}"

        self._unit_numbers()
        u = page.vector(
            "Sums", f"u_{{j}} = Σ_{{i}} W_{{ji}} x_{{i}}{_over_all(bias, count)}", update.u[units], hidden_sum
        )
        h = self.h = page.vector(
            "Activations", "h_{j} = f(u_{j}) = 1 / (1 + e^{−u})", update.h[units], lambda m: _SIGMOID.format(u.at(m))
        )
        self.slope = page.vector(
            "Slopes", "f ′(u_{j}) = h_{j} (1 − h_{j})", update.slope[units], lambda m: f"{h.at(m)}*(1-{h.at(m)})"
        )

    def _forward_to_outputs(self) -> None:
        page = self.page
        update = self.update
        find = self.lookups
        bias = len(self.units)
        page.heading("2. Forward, from the hidden units to the outputs")
        names = self._class_names()
        self.rows = np.append(self.units, len(update.u))
        V = self.V = page.matrix(
            "Output weights",
            "V_{kj}",
            update.V.T[self.rows],
            lambda m, k: find.V(k, self.j.at(m)) if m < bias else find.output_bias(k),
        )
        self._label_rows(V)

        def output_sum(k: int) -> str:
            products = "+".join(f"{V.at(m, k)}*{self.h.at(m)}" for m in range(bias))
            return f"{products if self.all_units else find.output_sum(k)}+{V.at(bias, k)}"

        maths = f"z_{{k}} = Σ_{{j}} V_{{kj}} h_{{j}} + bias{_over_all(bias, len(update.u))}"
        z = page.vector("Sums", maths, update.z, output_sum)
        y = self._outputs("Outputs" if update.book_rule else "Softmax", z, update.y)
        if update.book_rule:
            maths = "f ′(z_{k}) = y_{k} (1 − y_{k})"
            slopes = update.y * (1 - update.y)
            self.output_slope = page.vector("Slopes", maths, slopes, lambda k: f"{y.at(k)}*(1-{y.at(k)})")
        high = f"{update.t.max():g}"
        low = f"{update.t.min():g}"
        maths = f"t_{{k}} = {high} for the true class, else {low}"
        t = page.vector("Targets", maths, update.t, lambda k: f"IF(EXACT({names.at(k)},TrueClass),{high},{low})")
        self.y = y
        self.t = t
        self._loss("Loss", y, update.loss)

    def _outputs(self, name: str, z: Block, values: Array) -> Block:
        if self.update.book_rule:
            return self.page.vector(name, "y_{k} = f(z_{k})", values, lambda k: _SIGMOID.format(z.at(k)))
        # Taking the largest from each z changes no share, but keeps EXP from overflowing.
        formula = f"EXP({{}}-MAX({z.local}))/SUMPRODUCT(EXP({z.local}-MAX({z.local})))"
        return self.page.vector(name, "y_{k} = exp(z_{k}) / Σ exp(z)", values, lambda k: formula.format(z.at(k)))

    def _loss(self, name: str, y: Block, value: float) -> None:
        if self.update.book_rule:
            maths = "L = ½ Σ_{k} (t_{k} − y_{k})²"
            loss = f"SUMPRODUCT(({self.t.local}-{y.local})^2)/2"
        else:
            maths = "L = −ln y_{true class}"
            loss = f"-LN(MAX(SUMPRODUCT({self.t.local},{y.local}),1E-300))"
        self.page.vector(name, maths, np.array([value]), lambda _: loss)

    def _backward(self) -> None:
        page = self.page
        update = self.update
        y = self.y
        t = self.t
        rule = ". The book's rule passes back the bare error" if update.book_rule else ""
        page.heading(f"3. Backward, from the error to each unit's δ{rule}")
        self._class_names()
        if update.book_rule:
            e = page.vector("Errors", "e_{k} = t_{k} − y_{k}", update.e, lambda k: f"{t.at(k)}-{y.at(k)}")
            maths = "δ_{k} = −e_{k} f ′(z_{k})"
            slope = self.output_slope
            self.dz = page.vector("Output deltas", maths, update.dz, lambda k: f"-{e.at(k)}*{slope.at(k)}")
            maths = "r_{j} = Σ_{k} V_{kj} e_{k}"
            sign = "-"
        else:
            e = page.vector("Errors", "δ_{k} = ∂L/∂z_{k} = y_{k} − t_{k}", update.e, lambda k: f"{y.at(k)}-{t.at(k)}")
            self.dz = e
            maths = "r_{j} = Σ_{k} V_{kj} δ_{k}"
            sign = ""
        self.e = e
        self._unit_numbers()
        passed_back = update.passed_back[self.units]
        r = page.vector(
            "Error passed back", maths, passed_back, lambda m: f"SUMPRODUCT({self.V.row(m).local},{e.local})"
        )
        maths = f"δ_{{j}} = {sign and '−'}r_{{j}} f ′(u_{{j}})"
        deltas = update.du[self.units]
        self.du = page.vector("Hidden deltas", maths, deltas, lambda m: f"{sign}{r.at(m)}*{self.slope.at(m)}")

    def _new_weights(self) -> None:
        page = self.page
        update = self.update
        bias = len(self.units)
        page.heading("4. Each weight's gradient, and a step against it")
        self._class_names()
        gradient = np.outer(update.h[self.rows], update.dz)
        G = page.matrix(
            "Output gradients",
            "G_{kj} = δ_{k} h_{j}",
            gradient,
            lambda m, k: self.dz.at(k) + (f"*{self.h.at(m)}" if m < bias else ""),
        )
        new = update.V.T[self.rows] - update.rate * gradient
        blocks = [G, descend(page, "New output weights", "V_{kj} − η G_{kj}", new, self.V, G)]

        i = page.vector("Input", "i", self.inputs + 1, self.i.at, "index")
        page.book.text(i.part(0, i.width), "bias", "index")
        gradient = np.outer(update.du[self.units], update.x[self.columns])
        G = page.matrix(
            "Hidden gradients", "G_{ji} = δ_{j} x_{i}", gradient, lambda m, n: f"{self.du.at(m)}*{self.x.at(n)}"
        )
        new = update.W[np.ix_(self.units, self.columns)] - update.rate * gradient
        for block in [*blocks, G, descend(page, "New hidden weights", "W_{ji} − η G_{ji}", new, self.W, G)]:
            self._label_rows(block)

    def _loss_afterwards(self) -> None:
        page = self.page
        update = self.update
        page.heading("5. The same inputs again, with the new weights")
        new_h, new_V = self._add_afterwards_sheet()
        self._class_names()

        def output_sum(k: int) -> str:
            products = f"SUMPRODUCT({new_V.part(0, k, new_V.height).fixed},{new_h.fixed})"
            return f"{products}+{self.lookups.output_bias(k)}-LearningRate*{self.dz.at(k)}"

        z = page.vector("New sums", "z_{k}, from the sheet Afterwards", update.new_z, output_sum)
        y, loss = update.answer(update.new_z)
        self._loss("Loss afterwards", self._outputs("New outputs", z, y), loss)

    def _add_afterwards_sheet(self) -> tuple[Block, Block]:
        """A row for every hidden unit, shown or not. Returns the new activations and the new output weights."""
        book = self.page.book
        update = self.update
        find = self.lookups
        count = len(update.u)
        classes = range(len(self.classes))
        book.add_sheet("Afterwards", "Every hidden unit before and after the update of One step.")
        j, u, h, delta, new_h = (Block("Afterwards", 4, column, count) for column in range(5))
        new_V = Block("Afterwards", 4, 5, count, len(classes))
        book.size_cells(new_V, WIDE)
        for column, label in enumerate(["unit j", "u", "h", "δ", "new h", *(f"new V{k + 1}" for k in classes)]):
            book.text(j.part(-1, column), label, "label")

        def column_of(block: Block, values: Array, formula: Callable[[int], str]) -> None:
            book.fill(block, values, "number", map(formula, range(count)))

        def d_sum(m: int) -> str:
            passed_back = "+".join(f"{find.V(k, j.at(m))}*{self.e.part(0, k)}" for k in classes)
            return f"{'-' * update.book_rule}({passed_back})*{h.at(m)}*(1-{h.at(m)})"

        # Each weight of a unit moves by -η δ x, so its sum moves by -η δ (x·x + 1).
        length = f"(SUMSQ({find.inputs})+1)"
        book.fill(j, np.arange(1, count + 1), "label")
        column_of(u, update.u, lambda m: f"{find.hidden_sum(j.at(m))}+{find.hidden_bias(j.at(m))}")
        column_of(h, update.h[:-1], lambda m: _SIGMOID.format(u.at(m)))
        column_of(delta, update.du, d_sum)
        column_of(new_h, update.new_h[:-1], lambda m: SIGMOID.format(f"{u.at(m)}-LearningRate*{delta.at(m)}*{length}"))
        moved = (
            f"{find.V(k, j.at(m))}-LearningRate*{self.dz.part(0, k)}*{h.at(m)}" for m in range(count) for k in classes
        )
        book.fill(new_V, update.new_V[:, :-1].T, "number", moved)
        return new_h, new_V

    def _choices(self, block: Block, shown: Array, count: int, style: str) -> None:
        """The numbers of the inputs or units on show. Where there are more, the reader may type others."""
        self.page.book.fill(block, shown + 1, style if len(shown) == count else f"chosen {style}")
        self.page.book.allow_whole_numbers(block, count)

    def _unit_numbers(self) -> None:
        maths = _some_of("j", len(self.units), len(self.update.u))
        self.page.vector("Hidden unit", maths, self.units + 1, self.j.at, "index")

    def _class_names(self) -> Block:
        more = len(self.classes) - COLUMNS
        names = self.page.place("Class", f"k  ({more} more to the right)" if more > 0 else "k", 1, len(self.classes))
        for k, name in enumerate(self.classes):
            self.page.book.formula(names.part(0, k), f"INDEX(Classes,{k + 1})", name, "index")
        return names

    def _label_rows(self, matrix: Block) -> None:
        count = len(self.units)
        self.page.book.fill(matrix.part(0, -1, count), self.units + 1, "unit", map(self.j.at, range(count)))
        if matrix.height > count:
            self.page.book.text(matrix.part(count, -1), "bias", "unit")


def descend(page: PrintedSheet, name: str, maths: str, values: Array, weights: Block, gradients: Block) -> Block:
    return page.matrix(name, maths, values, lambda m, n: f"{weights.at(m, n)}-LearningRate*{gradients.at(m, n)}")


def _some_of(letter: str, shown: int, count: int) -> str:
    return letter if shown == count else f"{letter}  ({shown} of the {count:,})"


def _over_all(shown: int, count: int) -> str:
    return "" if shown == count else f", over all {count:,}"
