"""`train --from reader`, which learns whole lines from corrected answers."""

import time
from pathlib import Path
from typing import Any

import click

from mnistnn.cli.common import echo_json, note, progress_bar
from mnistnn.core.data_choice import DataChoice
from mnistnn.core.wording import counted
from mnistnn.model.model import Model
from mnistnn.reader_training.corrections import find_corrections
from mnistnn.reader_training.teaching import Teaching

_SETTINGS = {"lr", "batch_size", "samples"}


def teach_reader(
    start: Model,
    data: DataChoice,
    seed: int,
    threads: int | None,
    output: Path,
    replaces: bool,
    as_json: bool,
    settings: dict[str, Any],
) -> None:
    if not data.source:
        raise click.UsageError("The reader learns from --data FOLDER: pictures, with their corrected table.")
    if unknown := settings.keys() - _SETTINGS:
        raise click.UsageError(f"The reader has no `{unknown.pop()}` to set. For a longer run, use --set samples=N.")
    began = time.perf_counter()
    folder = Path(data.source)
    corrections = find_corrections(folder, list(map(Path, data.labelling.tables)))
    teaching = Teaching(start, corrections, folder, threads, **settings)
    numbers = counted(len(teaching.examples), "number")
    note(f"Read {numbers} in {counted(teaching.pictures, 'picture')}, of which {teaching.misread:,} needed correcting")
    with progress_bar(teaching.recipe.samples, " lines") as advance:
        for updates, _ in enumerate(teaching.run(seed), 1):
            advance(updates * teaching.recipe.batch_size)
    teaching.model.save(output, keep_earlier=not replaces)
    seconds = time.perf_counter() - began
    if as_json:
        echo_json(weights=str(output), seconds=round(seconds, 4), samples=teaching.recipe.samples, performance=None)
    else:
        click.echo(f"Saved {output} after {seconds:.0f} s. Use it with: mnistnn predict FILE --weights {output}")
