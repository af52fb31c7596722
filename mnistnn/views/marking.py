"""Many models' scores in one table, for the terminal or as CSV."""

from collections.abc import Iterator, Sequence

from mnistnn.core.errors import listing
from mnistnn.core.tabular import csv_bytes, text_table
from mnistnn.scoring.marking import Entry


def comparison(entries: Sequence[Entry]) -> Iterator[str]:
    rows = [["weights", "right", "performance", "95% interval", "against the best", "notes"]]
    for entry in entries:
        cells = [""] * 4
        if result := entry.result:
            test = entry.against_best
            p = "" if entry.best or not test else f" (p = {test.p:.2g})" if test.p >= 1e-4 else " (p < 0.0001)"
            interval = "{:.4f} to {:.4f}".format(*result.interval)
            cells = [f"{result.correct}/{result.total}", f"{result.performance:.4f}", interval, _verdict(entry) + p]
        rows.append([entry.name, *cells, _notes(entry)])
    yield from text_table(rows, left=(0, 4, 5))
    yield ""
    yield "p is from McNemar's paired test. `worse` means that the difference is real."


def marks_csv(entries: Sequence[Entry]) -> bytes:
    header = "weights performance low high correct total scored_on against_best p layers trained_on notes".split()  # noqa: SIM905
    rows: list[Sequence[object]] = [header]
    for entry in entries:
        result = entry.result
        model = entry.model
        test = entry.against_best
        scores: list[object] = [None] * 8
        if result:
            figures = [round(figure, 6) for figure in (result.performance, *result.interval)]
            p = f"{test.p:.3g}" if test and not entry.best else None
            scores = [*figures, result.correct, result.total, result.exam, _verdict(entry), p]
        rows.append(
            [entry.name, *scores, model and model.outline(), model and model.metadata.training(), _notes(entry)]
        )
    return csv_bytes(rows)


def _verdict(entry: Entry) -> str:
    if entry.against_best is None:
        return "other images"
    return "best" if entry.best else "worse" if entry.worse else "could be noise"


def _notes(entry: Entry) -> str:
    notes = [" ".join(str(entry.problem).split())] if entry.problem else []
    if entry.result:
        exam = entry.result.exam
        notes += ["TRAINED ON THESE IMAGES."] if exam.kind == "training" else exam.omissions
    if entry.same_weights:
        notes.append(f"Same weights as {listing(entry.same_weights, 3)}.")
    return " ".join(notes)
