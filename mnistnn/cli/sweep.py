import re
from pathlib import Path
from typing import Any

import click

from mnistnn.cli.common import (
    FILE,
    classes_option,
    config_option,
    data_options,
    echo_json,
    json_option,
    note,
    progress_bar,
    setting_value,
)
from mnistnn.core.data_choice import DataChoice
lazy from mnistnn.core.errors import MnistnnError
lazy from mnistnn.core.outputs import holds, write_output
lazy from mnistnn.data.sources import open_data
lazy from mnistnn.model.model import load_model
lazy from mnistnn.model.paths import from_home
lazy from mnistnn.model.recipe import load_recipe
lazy from mnistnn.model.weights import pack
lazy from mnistnn.parallel.threads import core_count
lazy from mnistnn.scoring.evaluation import score, select_eval_set
lazy from mnistnn.sweep.runs import Sweep
lazy from mnistnn.sweep.verdicts import Row, verdicts, winner
lazy from mnistnn.views.figure import render
lazy from mnistnn.views.sweep import summary, to_csv
lazy from mnistnn.views.sweep_plot import plot_sweep


def _grid(ctx: click.Context, param: click.Parameter, texts: tuple[str, ...]) -> dict[str, list[Any]]:
    grid: dict[str, list[Any]] = {}
    for text in texts:
        key, _, values = (part.strip() for part in text.partition("="))
        if not (key and values) or key == "name":
            raise click.BadParameter(f"`{text}` should look like lr=0.01,0.1,0.3.")
        known = grid.setdefault(key, [])
        parts = re.split(r",(?![^\[]*])", values)  # not at the comma in [3,5]
        for value in (setting_value(each.strip()) for each in parts):
            if value not in known:
                known.append(value)
    return grid


@click.command()
@config_option
@click.option(
    "--set",
    "grid",
    metavar="KEY=V1,V2",
    multiple=True,
    required=True,
    callback=_grid,
    help="Values to try for hidden (100x50 is two layers), lr, epochs, dropout or any recipe key, "
    "such as optimizer.momentum or layers.1.filters. May be repeated.",
)
@click.option("--seeds", metavar="N", type=click.IntRange(min=1), default=3, help="Runs of each setting (default 3).")
@data_options
@classes_option
@click.option(
    "--validation",
    metavar="N",
    type=click.IntRange(min=1),
    help="Training images to score on (default: a sixth, at most 10,000).",
)
@click.option("--jobs", metavar="N", type=click.IntRange(1, 1024), help="Cores to use (default: all).")
@click.option("--dask", metavar="ADDRESS", help="Run on this Dask scheduler's workers instead.")
@click.option(
    "-o",
    "--output",
    metavar="DIR",
    type=FILE,
    default="sweep",
    help="The folder for the results (default: sweep).",
)
@json_option
def sweep(
    config: str | None,
    grid: dict[str, list[Any]],
    seeds: int,
    data: DataChoice,
    jobs: int | None,
    dask: str | None,
    output: Path,
    as_json: bool,
    **settings: Any,
) -> None:
    """Compare settings on a validation split, with their uncertainty.

    Writes sweep.csv, sweep.png, and the winner as best.toml and best.npz. Only the winner is scored
    on the test split. After an interruption, the same command goes on where it stopped.
    """
    base = load_recipe(config or "book", **{key: value for key, value in settings.items() if value is not None})
    dataset = open_data(data.or_else(base.data.source))
    plan = Sweep(base, dataset, grid, seeds, output)
    total = len(plan.settings) * seeds
    earlier = total - len(plan.waiting)
    note(f"{total} runs of {base.name}" + (f", of which {earlier} are already done" if earlier else ""))
    with progress_bar(total, " runs") as advance:
        for done, _ in enumerate(plan.run(jobs or core_count(), dask), earlier + 1):
            advance(done)

    rows = plan.rows()
    judged = list(zip(rows, verdicts(rows), strict=True))
    best = winner(rows)
    _write_new_version(output / "sweep.csv", to_csv(judged))
    _write_new_version(output / "sweep.png", render(plot_sweep(judged, plan.validation), ".png"))
    performance = _hand_over(plan, best, output, jobs) if best else None
    if as_json:
        for row, verdict in judged:
            _print_json(row, verdict, performance if row is best else None)
    else:
        click.echo("\n".join([f"Accuracy on {plan.validation:,} validation images", "", *summary(judged)]))
    if not best:
        raise MnistnnError("Every setting diverged, so there is no winner. Try smaller values of lr.")
    if not as_json:
        _print_winner(output, dataset.source, performance)


def _hand_over(plan: Sweep, best: Row, output: Path, threads: int | None) -> float | None:
    """Saves the winner, and returns its score on the test split, if there is one."""
    model = load_model(plan.weights(best.recipe))
    recipe = best.recipe.changed({"source": from_home(best.recipe.data.source)})
    _write_new_version(output / "best.toml", recipe.to_toml().encode())
    _write_new_version(output / "best.npz", pack(output / "best.npz", model.metadata, model.network.arrays))
    if not plan.dataset.test:
        return None
    return score(model, select_eval_set([model], plan.dataset, quiet=True), threads).performance


def _write_new_version(path: Path, content: bytes) -> None:
    """A sweep that is repeated to go on leaves no numbered copies of the same results."""
    if not holds(path, content):
        write_output(path, content, keep_earlier=True)


def _print_json(row: Row, verdict: str, performance: float | None) -> None:
    echo_json(
        setting=row.setting, scores=row.scores, mean=row.mean, spread=row.std, verdict=verdict, performance=performance
    )


def _print_winner(output: Path, source: str, performance: float | None) -> None:
    click.echo(f"Results are in {output}. To train the winner: mnistnn train --config {output / 'best.toml'}")
    if performance is None:
        click.echo(f"{Path(source).name} has no test split, so there is no performance score.")
    else:
        click.echo(f"The winner's first seed, on the test split:\nperformance = {performance:.4f}")
