import signal
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import click

from mnistnn.cli.common import (
    FILE,
    Finite,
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
lazy from mnistnn.core.files import check_output
lazy from mnistnn.model.metadata import Point
lazy from mnistnn.model.model import load_model
lazy from mnistnn.model.weights import check_destination
lazy from mnistnn.parallel.pool import Pool
lazy from mnistnn.scoring.evaluation import missed_classes, score, select_eval_set
lazy from mnistnn.training.run import Training

_COUNT = click.IntRange(min=1)
_POSITIVE = Finite(min=0, min_open=True)


def _sizes(ctx: click.Context, param: click.Parameter, text: str | None) -> list[int] | None:
    return None if text is None else [_COUNT(size, param, ctx) for size in text.split(",")]


def _settings(ctx: click.Context, param: click.Parameter, texts: tuple[str, ...]) -> dict[str, Any]:
    settings = {}
    for text in texts:
        key, _, value = (part.strip() for part in text.partition("="))
        if not (key and value):
            raise click.BadParameter(f"`{text}` should look like dropout=0.2.")
        is_list = "," in value and not value.startswith(("[", "{", '"', "'"))
        settings[key] = [setting_value(each.strip()) for each in value.split(",")] if is_list else setting_value(value)
    return settings


@click.command()
@config_option
@click.option("--hidden", metavar="N[,N]", callback=_sizes, help="Units in each hidden dense layer.")
@click.option("--epochs", metavar="N", type=_COUNT, help="Passes over the training images.")
@click.option("--lr", metavar="X", type=_POSITIVE, help="The learning rate.")
@click.option("--batch-size", metavar="N", type=_COUNT, help="Images for each update.")
@click.option("--input-scale", metavar="X", type=_POSITIVE, help="What pixels of 0-255 are multiplied by.")
@click.option(
    "--set",
    "more_settings",
    metavar="KEY=VALUE",
    multiple=True,
    callback=_settings,
    help="Change any recipe key, such as dropout=0.2, augment.rotate=10 or layers.1.units=50. May be repeated.",
)
@click.option("--seed", metavar="N", type=click.IntRange(0, 2**63 - 1), default=0, help="The random seed (default 0).")
@data_options
@classes_option
@click.option("--per-class", metavar="N", type=_COUNT, help="Learn only the first N images of each class.")
@click.option(
    "--validation",
    metavar="N",
    type=click.IntRange(min=0),
    help="Hold out N training images, and score on them after each epoch.",
)
@click.option(
    "--from",
    "start",
    metavar="WEIGHTS",
    type=FILE,
    help="Go on from these weights; `handwriting` is the packaged model.",
)
@click.option(
    "--threads",
    metavar="N",
    type=click.IntRange(1, 1024),
    help="Cores to use (default: all). The result is the same.",
)
@click.option(
    "-o",
    "--output",
    metavar="FILE",
    type=FILE,
    help="Where to save (default: weights.npz, keeping an earlier one).",
)
@json_option
def train(
    config: str | None,
    data: DataChoice,
    seed: int,
    start: Path | None,
    threads: int | None,
    output: Path | None,
    as_json: bool,
    more_settings: dict[str, Any],
    **settings: Any,
) -> None:
    """Train a network, save it, and score it once on the test split.

    Options override the recipe. Ctrl-C saves what has been learnt so far to NAME.partial.npz.
    """
    pool = click.get_current_context().with_resource(Pool(threads))
    pool.warm_up("mnistnn.training.run")  # during our own imports, and while the data is read

    path = output or Path("weights.npz")
    check_output(path, inputs=filter(None, [data.source, config]))
    if output:
        check_destination(output)
    settings = {key: value for key, value in settings.items() if value is not None}
    earlier = load_model(start) if start else None
    # Going on can make a model worse, so the one that it starts from is never lost.
    keep_earlier = output is None or bool(start and start.is_file() and path.is_file() and path.samefile(start))
    if misplaced := more_settings.keys() & {"seed", "start", "threads", "recipe", "data", "pixels"}:
        raise click.UsageError(f"`{misplaced.pop()}` is no recipe key for --set.")
    training = Training.prepare(config, data, seed=seed, start=earlier, threads=threads, **settings | more_settings)
    model = training.model
    dataset = training.plan.dataset
    check_output(path, inputs=dataset.files)
    eval_set = select_eval_set([model], dataset, quiet=True) if dataset.test else None  # a fault in it should show now

    if eval_set and eval_set.kind == "training":
        note(f"The test split of {dataset.source} is the same as training images, so it gives no score.")
        eval_set = None

    with _catching_interrupts() as interrupts:
        _run(training, pool, interrupts)
        findings = training.finish(hurry=lambda: bool(interrupts))
        if not training.finished:
            partial = path.with_name(f"{path.name.removesuffix('.npz')}.partial.npz")
            model.save(partial, keep_earlier=True)
            note(f"Interrupted after {training.samples:,} samples. Saved {partial}; go on with --from {partial}")
            raise click.exceptions.Exit(130)
        model.save(path, keep_earlier=keep_earlier)

    for finding in findings:
        note(finding)
    result = score(model, eval_set, threads) if eval_set else None
    performance = result.performance if result else None
    if result:
        chosen = model.metadata.recipe.data.classes and not result.exam.seen  # leaving the others out was the wish
        for remark in [*([] if chosen else result.exam.omissions), *missed_classes(result)]:
            note(remark)
    validation = model.metadata.history[-1].validation
    if as_json:
        goal = {"all_right_at": training.goal.all_right_at, "streak_at": training.goal.streak_at}
        echo_json(
            weights=str(path),
            seconds=round(training.seconds, 4),
            samples=training.samples,
            performance=performance,
            validation=validation,
            findings=findings,
            **(goal if model.metadata.recipe.until_all_right else {}),
        )
        return
    if model.metadata.recipe.until_all_right:
        click.echo(_goal_report(training))
    click.echo(f"Saved {path}")
    click.echo(f"Computation time: {training.seconds:.3f} sec")
    if validation is not None:
        click.echo(f"validation = {validation:.4f}")
    if performance is None:
        click.echo(f"{Path(dataset.source).name} has no test split, so there is no performance score.")
    else:
        click.echo(f"performance = {performance:.4f}")


def _run(training: Training, pool: Pool, interrupts: list[int]) -> None:
    recipe = training.model.metadata.recipe
    length = training.plan.length
    weights = sum(array.size for array in training.model.network.parameters.values())
    source = Path(training.plan.dataset.source).name
    note(training.plan.dataset.train.description)
    note(f"Training {recipe.name} ({weights:,} weights) on {len(training.plan.distinct):,} images of {source}")
    for adaptation in training.plan.notes:
        note(adaptation)
    epochs = -(-length // training.plan.per_epoch)
    since_line = []
    at_last_point = 0
    with progress_bar(length, " images") as advance:
        for samples, point, epoch_ended in training.run(pool):
            line = None
            if point:
                since_line.append((point, samples - at_last_point))
                at_last_point = samples
                if samples == length or (epoch_ended and (epochs <= 20 or len(since_line) >= 10)):
                    line = f"epoch {-(-samples // training.plan.per_epoch)}/{epochs}  {_averages(since_line)}"
                    since_line = []
            advance(samples, line)
            if interrupts:
                break


def _averages(points: list[tuple[Point, int]]) -> str:
    """Running means over the points since the last line of progress, each given with its number of samples."""
    total = sum(count for _, count in points)
    last, _ = points[-1]
    loss = sum(point.loss * count for point, count in points) / total
    accuracy = sum(point.accuracy * count for point, count in points) / total
    held_out = (
        "" if last.validation is None else f"  validation {last.validation:.4f} (loss {last.validation_loss:.4f})"
    )
    return f"loss {loss:.4f}  running accuracy {accuracy:.4f}{held_out}"


def _goal_report(training: Training) -> str:
    count = training.plan.per_epoch
    streak = training.goal.streak_at
    things = "maps" if training.model.size.votes > 1 else "images"
    in_a_row = f"First {count} right in a row: " + (f"after {streak:,} samples" if streak else "not reached")
    if training.goal.all_right_at:
        return (
            f"{in_a_row}\nAll {count} {things} right with frozen weights: after {training.goal.all_right_at:,} samples"
        )
    history = training.model.metadata.history
    running = sum(point.accuracy for point in history[-50:]) / len(history[-50:])
    return (
        f"{in_a_row}\nAll {count} {things} right with frozen weights: not reached in "
        f"{training.samples:,} samples (running accuracy {running:.0%})"
    )


@contextmanager
def _catching_interrupts() -> Iterator[list[int]]:
    """Notes Ctrl-C and SIGTERM instead of raising, so that no update is left half done."""
    caught: list[int] = []
    signals = signal.SIGINT, signal.SIGTERM
    before = [signal.signal(number, lambda received, _: caught.append(received)) for number in signals]
    try:
        yield caught
    finally:
        for number, handler in zip(signals, before, strict=True):
            signal.signal(number, handler)
