import sys
from collections.abc import Iterator
from pathlib import Path

import click

from mnistnn.cli.common import FILE, Finite, data_options, echo_json, json_option
from mnistnn.core.data_choice import DataChoice
lazy from mnistnn.core.errors import MnistnnError, listing
lazy from mnistnn.core.outputs import check_output, write_output
lazy from mnistnn.core.tabular import csv_bytes, text_table
lazy from mnistnn.model.model import Model
lazy from mnistnn.scoring.evaluation import Evaluation, answer_rows, open_source, score_ensemble, select_eval_set
lazy from mnistnn.scoring.marking import Entry, compare, score_files
lazy from mnistnn.views.marking import comparison, marks_csv
lazy from mnistnn.views.marks import mark_rows, marks, mistakes, symbols_for, vote_table

_MARKS_HEADER = "weights,performance"  # its start
_ANSWERS_HEADER = "image,label,answer,confidence"


def _count_or_all(ctx: click.Context, param: click.Parameter, text: str) -> int | None:
    return None if text.lower() == "all" else int(click.IntRange(min=0)(text, param, ctx))


@click.command()
@click.argument("weights", nargs=-1, required=True, type=FILE)
@data_options
@click.option(
    "--marks",
    "shown",
    metavar="N|all",
    default="500",
    callback=_count_or_all,
    help="How many marks to print (default 500).",
)
@click.option("--min-score", metavar="X", type=Finite(0, 1), help="Exit with status 1 if the score is below this.")
@click.option("--ensemble", is_flag=True, help="Also score the mean of the models' probabilities.")
@click.option("-o", "--output", metavar="FILE.csv", type=FILE, help="Save a row for each weights file.")
@click.option(
    "--answers",
    metavar="FILE.csv",
    type=FILE,
    help="Save a row for each image: its file or row, its label, the answer and the confidence.",
)
@json_option
def evaluate(
    weights: tuple[Path, ...],
    data: DataChoice,
    shown: int | None,
    min_score: float | None,
    ensemble: bool,
    output: Path | None,
    answers: Path | None,
    as_json: bool,
) -> None:
    """Score weights, with a mark for each image; compare several.

    The images are the test split of what each model was trained on, unless --data names others.
    With several files, the last line is the best score, and --min-score applies to each. A file
    that cannot be scored is reported in its row, and the exit status is 1. With --ensemble, the
    last line and --min-score concern the ensemble.
    """
    _check_outputs(output, answers, [*weights, *filter(None, [data.source]), *data.labelling.tables])
    if answers and len(weights) > 1 and not ensemble:
        raise click.UsageError("--answers lists the answers of one model. Name one WEIGHTS file, or add --ensemble.")
    entries = score_files(weights, data)
    _stop_at_a_common_problem(entries, ensemble, wants_table=bool(output))
    if ensemble:
        entries.append(_ensemble(entries, data))
    compare(entries)
    _write_tables(entries, output, answers)
    if as_json:
        for entry in entries:
            echo_json(weights=entry.name, **_fields(entry, several=len(entries) > 1))
    else:
        click.echo("\n".join(_report(entries, ensemble, shown)))

    if unscored := [entry.name for entry in entries if entry.problem]:
        raise MnistnnError(f"Could not score {listing(unscored)}.")
    if min_score is not None:
        for entry in entries[-1:] if ensemble else entries:
            _check_score(entry, min_score, named_data=bool(data), several=len(weights) > 1)


def _stop_at_a_common_problem(entries: list[Entry], ensemble: bool, wants_table: bool) -> None:
    """One cause behind every failure, such as a mistyped --data, needs no table. An ensemble needs every model."""
    problems = [entry.problem for entry in entries if entry.problem]
    is_common = len(problems) == len(entries) and len(set(map(str, problems))) == 1
    if problems and (ensemble or (is_common and not wants_table)):
        raise problems[0]


def _check_outputs(marks: Path | None, answers: Path | None, inputs: list[str | Path]) -> None:
    if marks and answers and marks.resolve() == answers.resolve():
        raise click.UsageError("-o and --answers write different tables. Give each its own name.")
    for option, path, header in ("-o", marks, _MARKS_HEADER), ("--answers", answers, _ANSWERS_HEADER):
        if path and path.suffix.lower() != ".csv":
            raise MnistnnError(f"{option} writes a CSV file, not {path}. Give a name such as marks.csv.")
        if path:
            check_output(path, inputs, header)


def _write_tables(entries: list[Entry], marks: Path | None, answers: Path | None) -> None:
    if marks:
        write_output(marks, marks_csv(entries), _MARKS_HEADER)
    if answers and (result := entries[-1].result):
        rows = answer_rows([entry.model for entry in entries if entry.model], result)
        write_output(answers, csv_bytes([_ANSWERS_HEADER.split(","), *rows]), _ANSWERS_HEADER)


def _ensemble(entries: list[Entry], data: DataChoice) -> Entry:
    models = [entry.model for entry in entries if entry.model]
    eval_set = select_eval_set(models, open_source(models[0], data), own=not data, quiet=True)
    return Entry("ensemble", result=score_ensemble(models, eval_set))


def _check_score(entry: Entry, min_score: float, named_data: bool, several: bool) -> None:
    """A model cannot pass by leaving images out, unless it was trained for only those classes of its own data."""
    assert entry.result
    exam = entry.result.exam
    chosen = not named_data and (not entry.model or entry.model.metadata.recipe.data.classes)
    unanswered = 0 if chosen else exam.unknown_images
    if (score := entry.result.correct / (entry.result.total + unanswered)) < min_score:
        counting = f", counting {unanswered:,} images of classes that it does not know" if unanswered else ""
        raise MnistnnError(f"{entry.name} scores {score:.4f}{counting}, below --min-score {min_score:g}.")
    if several and exam.kind == "training":
        raise MnistnnError(f"{entry.name} was trained on these images, so it has no score for --min-score.")


def _fields(entry: Entry, several: bool) -> dict[str, object]:
    if not (result := entry.result):
        return {"error": str(entry.problem)}
    compared = {"p_against_best": entry.against_best and entry.against_best.p, "same_weights_as": entry.same_weights}
    return {
        "performance": result.performance,
        "correct": result.correct,
        "total": result.total,
        "interval": result.interval,
        "found": result.exam.split.description,
        "split": result.exam.kind,
        "left_out": {"unknown_classes": result.exam.unknown_images, "trained_on": result.exam.seen},
        **(compared if several else {}),
        "remarks": result.exam.doubts,
        "marks": marks(result.right),
        "mistakes": mistakes(result),
    }


def _report(entries: list[Entry], ensemble: bool, shown: int | None) -> Iterator[str]:
    headline = entries[-1] if ensemble else max(entries, key=lambda entry: entry.best)
    if result := headline.result:
        yield from [result.exam.split.description, f"Scoring on {result.exam}", *result.exam.omissions, ""]
        if ensemble or len(entries) == 1:
            yield from _details(result, headline.model, shown)
    if len(entries) > 1 or not result:
        yield from [*[""] * ensemble, *comparison(entries), ""]
    if result:
        yield f"performance = {result.performance:.4f}"


def _details(result: Evaluation, model: Model | None, shown: int | None) -> Iterator[str]:
    if shown != 0:
        symbols = symbols_for(sys.stdout.encoding)
        right = result.right[:shown]
        yield from mark_rows(right, symbols)
        more = f"; the first {len(right):,} of {result.total:,} (--marks all shows every one)"
        yield f"{'':6} {symbols[0]} right, {symbols[1]} wrong{more if len(right) < result.total else ''}\n"
    yield from text_table(result.by_class())
    if model and model.size.votes > 1:
        yield ""
        yield from vote_table(result, model.votes(result.exam.split.images))
    yield "\n{:,} of {:,} right; 95% interval {:.4f} to {:.4f}".format(result.correct, result.total, *result.interval)
