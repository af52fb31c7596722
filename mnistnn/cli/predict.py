import os
import sys
from collections.abc import Iterable, Iterator
from pathlib import Path

import click

from mnistnn.cli.common import FILE, json_option, note, pixels_option
lazy from mnistnn.cli.predict_answers import Rows, all_rows, header_of
lazy from mnistnn.cli.predict_files import Input, check_outputs, gather_inputs
lazy from mnistnn.cli.predict_reading import Answer, Request, answers, load_models
lazy from mnistnn.core.wording import counted
lazy from mnistnn.export.answers import save_answers
lazy from mnistnn.handwriting.networks import parted_by_job
lazy from mnistnn.images.changes import Changes
lazy from mnistnn.images.picture import open_picture
lazy from mnistnn.images.pixels import BYTES
lazy from mnistnn.views.reading import Panel, save_panels

_MOST_SHOWN = 40


@click.command()
@click.argument("files", metavar="FILE...", nargs=-1, required=True, type=FILE)
@click.option(
    "--weights",
    metavar="WEIGHTS",
    type=FILE,
    multiple=True,
    help="A reader that you taught, or a model of your own to read the digits. Repeat it for the mean of several.",
)
@click.option("--table", is_flag=True, help="Read a sheet as rows and columns. A doubtful cell ends in ?.")
@click.option("--show", metavar="FILE.png", type=FILE, help="Draw the boxes found, and each symbol's image.")
@click.option(
    "-o",
    "--output",
    metavar="FILE.csv|FILE.xlsx",
    type=FILE,
    help="Save the answers: file, text and confidence; the cells of --table; or Kaggle's ImageId and Label.",
)
@pixels_option
@json_option
def predict(
    files: tuple[Path, ...],
    weights: tuple[Path, ...],
    table: bool,
    show: Path | None,
    output: Path | None,
    pixels: str | None,
    as_json: bool,
) -> None:
    """Read the numbers in pictures, or the rows of a CSV file of pixels.

    FILE is a picture (PNG, JPEG, WebP, AVIF, TIFF and more), a PDF, a folder of them, or such a CSV file.
    A file that cannot be read is reported, the rest are still read, and the exit status is 1.
    """
    inputs, failed = gather_inputs(files, show)
    of_pixels = _are_tables(inputs, table, bool(output))
    check_outputs(show, output, header_of(table, of_pixels), [*(source.path for source in inputs), *weights])
    to_workbook = output is not None and output.suffix.lower() == ".xlsx"
    request = Request(load_models(weights), pixels, table, as_json, bool(show), to_workbook)
    is_printed = as_json or not (output and (table or of_pixels))

    gathered = _Gathered(failed=failed)
    try:
        for answer in answers(inputs, request):
            gathered.add(answer)
            if is_printed:
                _print(answer.lines, go_on=bool(output or show))
        gathered.tell_of_changes(request)
    finally:
        # Also after Ctrl-C. But with a table missing, the ids of a submission would belong to the wrong images.
        if output and not (of_pixels and gathered.failed):
            _save(gathered.rows, output, table, of_pixels)
    if show:
        _draw(gathered.shown, show, len(inputs))
    if gathered.failed:
        raise click.exceptions.Exit(1)


class _Gathered:
    """No dataclass: that would look at the types of its fields, and so make `--help` import NumPy."""

    def __init__(self, failed: bool) -> None:
        self.failed = failed
        self.rows: list[Rows] = []  # of each input
        self.shown: list[Answer] = []
        self.changes: list[Changes] = []  # to each picture

    def add(self, answer: Answer) -> None:
        if answer.fault:
            note(f"Error: {answer.fault}")
            self.failed = True
        if answer.rows:
            self.rows.append(answer.rows)
        if answer.changes and not answer.source.of_pixels:
            self.changes.append(answer.changes)
        if answer.reading and len(self.shown) < _MOST_SHOWN:
            self.shown.append(answer)

    def tell_of_changes(self, request: Request) -> None:
        total = Changes()
        for changes in self.changes:
            total += changes
        _, models = parted_by_job(request.models)
        scale = models[0].metadata.image_stats.pixels.scale if models else BYTES
        total.say("The pictures", len(self.changes), scale)


def _are_tables(inputs: list[Input], table: bool, has_output: bool) -> bool:
    """Whether any input is a table of pixels."""
    kinds = {source.of_pixels for source in inputs}
    if table and True in kinds:
        raise click.UsageError("--table reads a picture of a sheet, not a CSV file.")
    if has_output and len(kinds) > 1:
        raise click.UsageError("-o writes the answers for tables or for pictures. Read them separately.")
    return True in kinds


def _save(each: list[Rows], output: Path, table: bool, of_pixels: bool) -> None:
    if not each:
        return
    rows = all_rows(each, table, of_pixels)
    save_answers(rows, output, header_of(table, of_pixels))
    count = sum(map(len, each))
    if table:
        doubtful = sum(cell.doubtful for row in rows for cell in row)
        note(f"Saved {counted(count, 'row')} to {output}, with {counted(doubtful, 'doubtful cell')}")
    else:
        note(f"Saved {counted(count, 'answer')} to {output}")


def _print(lines: Iterable[str], go_on: bool) -> None:
    """With `go_on`, files are still to be written when nobody is listening any more, as after `| head`."""
    try:
        for line in lines:
            click.echo(line)
    except BrokenPipeError:
        if not go_on:
            raise
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


def _draw(shown: list[Answer], path: Path, files: int) -> None:
    def panels() -> Iterator[Panel]:
        for source, *_, reading in shown:
            assert reading
            picture = None if source.of_pixels else open_picture(source.path, frame=source.frame)
            yield Panel(Path(source.name).name, reading, picture)

    if shown:
        save_panels(panels(), path)
        note(f"Saved {path}" + (f", with the first {_MOST_SHOWN} files" if files > _MOST_SHOWN else ""))
