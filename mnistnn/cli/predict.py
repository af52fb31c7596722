import os
import sys
from collections.abc import Iterable, Iterator
from pathlib import Path

import click

from mnistnn.cli.common import FILE, json_option, note, pixels_option
lazy from mnistnn.cli.predict_answers import all_rows
lazy from mnistnn.cli.predict_files import check_outputs, gather_inputs
lazy from mnistnn.cli.predict_reading import Answer, Request, answers, load_models
lazy from mnistnn.core.wording import counted
lazy from mnistnn.export.answers import save_answers
lazy from mnistnn.images.picture import open_picture
lazy from mnistnn.views.reading import Panel, save_panels

_MOST_SHOWN = 40


@click.command()
@click.argument("files", metavar="FILE...", nargs=-1, required=True, type=FILE)
@click.option(
    "--weights",
    metavar="WEIGHTS",
    type=FILE,
    multiple=True,
    help="A model of your own to read the digits. Repeat it for the mean of several.",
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

    FILE is a picture (PNG, JPEG, WebP, AVIF, TIFF and more), a folder of them, or such a CSV file.
    A file that cannot be read is reported, the rest are still read, and the exit status is 1.
    """
    inputs, failed = gather_inputs(files, show)
    of_pixels = any(source.of_pixels for source in inputs)
    if table and of_pixels:
        raise click.UsageError("--table reads a picture of a sheet, not a CSV file.")
    if output and of_pixels and not all(source.of_pixels for source in inputs):
        raise click.UsageError("-o writes the answers for tables or for pictures. Read them separately.")
    check_outputs(show, output, [*(source.path for source in inputs), *weights])

    saved = []
    shown = list["Answer"]()
    for answer in answers(inputs, Request(load_models(weights), pixels, table, as_json, bool(show))):
        if as_json or not (output and (table or of_pixels)):
            _print(answer.lines, go_on=bool(output or show))
        if answer.fault:
            note(f"Error: {answer.fault}")
            failed = True
        if answer.rows:
            saved.append(answer.rows)
        if answer.reading and len(shown) < _MOST_SHOWN:
            shown.append(answer)

    # With a table missing, the ids of a submission would belong to the wrong images.
    if output and saved and not (of_pixels and failed):
        save_answers(rows := all_rows(saved, table, of_pixels), output)
        doubtful = f", with {counted(sum(cell.doubtful for row in rows for cell in row), 'doubtful cell')}" * table
        note(f"Saved {counted(sum(map(len, saved)), 'row' if table else 'answer')} to {output}{doubtful}")
    if show and shown:
        _draw(shown, show)
        note(f"Saved {show}" + f", with the first {_MOST_SHOWN} files" * (len(inputs) > _MOST_SHOWN))
    if failed:
        raise click.exceptions.Exit(1)


def _print(lines: Iterable[str], go_on: bool) -> None:
    """With `go_on`, files are still to be written when nobody is listening any more, as after `| head`."""
    try:
        for line in lines:
            click.echo(line)
    except BrokenPipeError:
        if not go_on:
            raise
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


def _draw(shown: list[Answer], path: Path) -> None:
    def panels() -> Iterator[Panel]:
        for source, *_, reading in shown:
            assert reading
            picture = None if source.of_pixels else open_picture(source.path, frame=source.frame)
            yield Panel(Path(source.name).name, reading, picture)

    save_panels(panels(), path)
