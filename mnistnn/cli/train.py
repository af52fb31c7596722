from pathlib import Path
from typing import Any
lazy import tempfile

import click
from click.core import ParameterSource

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
from mnistnn.cli.stopping import catching_signals
from mnistnn.core.data_choice import DataChoice
from mnistnn.core.errors import MnistnnError
lazy from mnistnn.cli.teach import teach_reader
lazy from mnistnn.cli.train_report import EpochLines, introduce, result_lines
lazy from mnistnn.core.outputs import check_output
lazy from mnistnn.model.model import load_model
lazy from mnistnn.parallel.pool import Pool
lazy from mnistnn.scoring.evaluation import EvalSet, missed_classes, score, select_eval_set
lazy from mnistnn.training.checkpoint import Checkpoints
lazy from mnistnn.training.run import Training

_GO_WITH_RESUME = {"resume", "data", "labels", "threads", "output", "min_score", "as_json"}
_GO_WITH_READER = {
    "start",
    "data",
    "labels",
    "lr",
    "batch_size",
    "more_settings",
    "seed",
    "threads",
    "output",
    "as_json",
}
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
    help="Go on from these weights. `handwriting` is the packaged model of digits, and `reader` the line reader.",
)
@click.option(
    "--resume",
    metavar="NAME.partial.npz",
    type=FILE,
    help="Finish a run that was stopped. It ends with the weights that it would have had.",
)
@click.option("--min-score", metavar="X", type=Finite(0, 1), help="Exit with status 1 if the score is below this.")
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
    data: DataChoice,
    config: str | None,
    seed: int,
    start: Path | None,
    resume: Path | None,
    more_settings: dict[str, Any],
    min_score: float | None,
    threads: int | None,
    output: Path | None,
    as_json: bool,
    **options: Any,
) -> None:
    """Train a network, save it, and score it once on the test split.

    Options override the recipe. A run that is stopped, as by Ctrl-C, saves NAME.partial.npz for --resume to finish.
    A long run also does so about once a minute.
    """
    context = click.get_current_context()
    pool = context.with_resource(Pool(threads))
    pool.warm_up("mnistnn.training.run")  # during our own imports, and while the data is read

    if resume:
        _run(_resumed(context, resume, data, threads, output), pool, min_score, as_json)
        return
    path = output or Path("weights.npz")
    # Going on can make a model worse, so the one that it starts from is never lost.
    replaces = output is not None and not (start and _are_one_file(start, path))
    check_output(path, filter(None, [data.source, config]), keep_earlier=not replaces)
    if misplaced := more_settings.keys() & {"seed", "start", "threads", "recipe", "data", "pixels"}:
        raise click.UsageError(f"`{misplaced.pop()}` is no recipe key for --set.")
    settings = {key: value for key, value in options.items() if value is not None} | more_settings
    earlier = load_model(start) if start else None
    if earlier and earlier.metadata.recipe.slides:
        _allow_only(_GO_WITH_READER, context, "The reader learns from corrected answers, so {} does not apply.")
        teach_reader(earlier, data, seed, threads, path, replaces, as_json, settings)
        return
    training = Training.prepare(config, data, seed=seed, start=earlier, threads=threads, **settings)
    _run(Checkpoints(training, path, replaces), pool, min_score, as_json)


def _run(job: Checkpoints, pool: Pool, min_score: float | None, as_json: bool) -> None:
    training = job.training
    check_output(job.output, training.plan.dataset.files, keep_earlier=not job.replaces)
    job.check_room()
    eval_set = _test_images(training)  # a fault in them should show now
    if min_score is not None and not (eval_set or training.plan.validation):
        raise MnistnnError("--min-score needs a test split to score on. Hold some images out with --validation N.")

    findings = _train_and_save(job, pool)
    for finding in findings:
        note(finding)
    performance = _performance(training, eval_set) if eval_set else None
    if as_json:
        _print_json(job, performance, findings)
    else:
        click.echo("\n".join(result_lines(training, job.output, performance)))
    reached = training.model.metadata.history[-1].validation if performance is None else performance
    if min_score is not None and (reached or 0) < min_score:
        raise MnistnnError(f"{job.output} scores {reached:.4f}, below --min-score {min_score:g}.")


def _are_one_file(first: Path, second: Path) -> bool:
    return first.is_file() and second.is_file() and first.samefile(second)


def _allow_only(names: set[str], context: click.Context, refusal: str) -> None:
    for option in context.command.params:
        is_given = context.get_parameter_source(str(option.name)) is ParameterSource.COMMANDLINE
        if is_given and option.name not in names:
            raise click.UsageError(refusal.format(option.opts[-1]))


def _resumed(
    context: click.Context, path: Path, data: DataChoice, threads: int | None, output: Path | None
) -> Checkpoints:
    _allow_only(_GO_WITH_RESUME, context, "--resume finishes that very run, so {} cannot change it. Use --from.")
    job = Checkpoints.resume(path, data, threads)
    if output:
        job.output = output
        job.replaces = True
    return job


def _test_images(training: Training) -> EvalSet | None:
    dataset = training.plan.dataset
    eval_set = select_eval_set([training.model], dataset, quiet=True) if dataset.test else None
    if eval_set and eval_set.kind == "training":
        note(f"The test split of {dataset.source} is the same as training images, so it gives no score.")
        return None
    return eval_set


def _train_and_save(job: Checkpoints, pool: Pool) -> list[str]:
    """Returns the findings. If it is asked to stop, it saves a checkpoint and ends the command."""
    training = job.training
    lines = EpochLines(training)
    with catching_signals() as caught:
        introduce(training)
        with progress_bar(training.plan.length, " images") as advance:
            for progress in training.run(pool):
                advance(progress.samples, lines.after(progress))
                if caught:
                    break
                job.save_if_due()
        findings = training.finish(hurry=lambda: bool(caught))
        is_stopped = bool(caught)
        try:
            if is_stopped:
                job.save()
            else:
                training.model.save(job.output, keep_earlier=not job.replaces)
                job.discard()
        except MnistnnError as error:
            raise MnistnnError(f"{error} {_rescue(job)}") from None
    if is_stopped:
        note(f"Interrupted after {training.samples:,} samples. Saved {job.path}; finish it with --resume {job.path}")
        raise click.exceptions.Exit(130)
    return findings


def _rescue(job: Checkpoints) -> str:
    """When the disk has filled up during the run, another one may have room."""
    try:
        job.path = Path(tempfile.mkdtemp(prefix="mnistnn-"), job.path.name)
        job.save()
    except MnistnnError, OSError:
        return "There was no room in the temporary folder either."
    return f"The run is safe in {job.path}. To finish it: mnistnn train --resume {job.path} -o FILE"


def _performance(training: Training, eval_set: EvalSet) -> float:
    result = score(training.model, eval_set, training.threads)
    were_chosen = training.model.metadata.recipe.data.classes and not eval_set.seen  # leaving out others was the wish
    for remark in [*([] if were_chosen else eval_set.omissions), *missed_classes(result)]:
        note(remark)
    return result.performance


def _print_json(job: Checkpoints, performance: float | None, findings: list[str]) -> None:
    training = job.training
    metadata = training.model.metadata
    goal = {"all_right_at": training.goal.all_right_at, "streak_at": training.goal.streak_at}
    echo_json(
        weights=str(job.output),
        seconds=round(training.seconds, 4),
        samples=training.samples,
        performance=performance,
        validation=metadata.history[-1].validation,
        findings=findings,
        **(goal if metadata.recipe.until_all_right else {}),
    )
