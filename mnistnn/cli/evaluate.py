import sys
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

import click

from mnistnn.cli.common import FILE, Finite, data_option, echo_json, json_option

if TYPE_CHECKING:
    from mnistnn.model.model import Model
    from mnistnn.training.evaluation import Evaluation


def _count_or_all(ctx: click.Context, param: click.Parameter, text: str) -> int | None:
    return None if text.lower() == "all" else int(click.IntRange(min=0)(text, param, ctx))


@click.command()
@click.argument("weights", nargs=-1, required=True, type=FILE)
@data_option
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
@json_option
def evaluate(
    weights: tuple[Path, ...],
    data: str | None,
    shown: int | None,
    min_score: float | None,
    ensemble: bool,
    as_json: bool,
) -> None:
    """Score weights, with a mark for each image; compare several.

    The images are the test split of what the model was trained on, unless --data names others.
    With several files, the last line is the best score, and --min-score applies to each.
    With --ensemble, both concern the ensemble.
    """
    from mnistnn.core.errors import MnistnnError
    from mnistnn.model.model import load_model
    from mnistnn.training.evaluation import score, score_ensemble, select_eval_set
    from mnistnn.training.metrics import paired_test
    from mnistnn.views.marks import comparison, marks

    models, names = [load_model(path) for path in weights], [str(path) for path in weights]
    eval_set = select_eval_set(models, data)
    results = [score(model, eval_set) for model in models]
    if ensemble:
        results.append(score_ensemble(models, eval_set))
        names.append("ensemble")
    best = max(results, key=lambda result: result.correct)

    if as_json:
        for name, result in zip(names, results, strict=True):
            echo_json(
                weights=name,
                performance=result.performance,
                correct=result.correct,
                total=result.total,
                interval=result.interval,
                split=eval_set.kind,
                **({"p_against_best": paired_test(best.right, result.right).p} if len(results) > 1 else {}),
                marks=marks(result.right),
            )
    else:
        headline = results[-1] if ensemble else best
        lines = [f"Scoring on {eval_set}", ""]
        if ensemble or len(results) == 1:
            lines += _details(headline, None if ensemble else models[0], shown)
        if len(results) > 1:
            lines += [*[""] * ensemble, *comparison(names, results), ""]
        click.echo("\n".join([*lines, f"performance = {headline.performance:.4f}"]))

    judged = list(zip(names, results, strict=True))[-1 if ensemble else 0 :]
    for name, result in judged:
        if min_score is not None and result.performance < min_score:
            raise MnistnnError(f"{name} scores {result.performance:.4f}, below --min-score {min_score:g}.")


def _details(result: "Evaluation", model: "Model | None", shown: int | None) -> Iterator[str]:
    from mnistnn.views.marks import class_table, mark_rows, symbols_for, vote_table

    if shown != 0:
        symbols, right = symbols_for(sys.stdout.encoding), result.right[:shown]
        yield from mark_rows(right, symbols)
        more = f"; the first {len(right):,} of {result.total:,} (--marks all shows every one)"
        yield f"{'':6} {symbols[0]} right, {symbols[1]} wrong{more if len(right) < result.total else ''}\n"
    yield from class_table(result)
    if model and model.size.votes > 1:
        yield ""
        yield from vote_table(result, model.votes(result.exam.split.images))
    yield "\n{:,} of {:,} right; 95% interval {:.4f} to {:.4f}".format(result.correct, result.total, *result.interval)
