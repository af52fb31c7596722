import re
from collections.abc import Iterable, Iterator
from contextlib import closing
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from mnistnn.cli.common import FILE, echo_json, json_option, note

if TYPE_CHECKING:
    from mnistnn.core.errors import MnistnnError
    from mnistnn.handwriting.picture import Picture
    from mnistnn.handwriting.reading import Digit, Reading
    from mnistnn.model.model import Model

_MOST_SHOWN = 40


@click.command()
@click.argument("files", metavar="FILE...", nargs=-1, required=True, type=FILE)
@click.option("--weights", metavar="WEIGHTS", type=FILE, help="A model of your own, instead of the packaged one.")
@click.option("--show", metavar="FILE.png", type=FILE, help="Draw the boxes found and the images that the network got.")
@click.option(
    "-o",
    "--output",
    metavar="FILE.csv",
    type=FILE,
    help="Save the answers: file, text and confidence, or for a table Kaggle's ImageId and Label.",
)
@json_option
def predict(
    files: tuple[Path, ...], weights: Path | None, show: Path | None, output: Path | None, as_json: bool
) -> None:
    """Read the digits in pictures, or the rows of a table.

    FILE is a PNG, JPEG, BMP, WebP, TIFF or HEIC picture, a folder of them, or a CSV file of pixels.
    A file that cannot be read is reported, the rest are still read, and the exit status is 1.
    """
    from mnistnn.core.errors import MnistnnError
    from mnistnn.data.sources import holds_rows

    paths, failed = _expanded(files, show)
    tables = {path for path in paths if holds_rows(path)}
    pictures = [path for path in paths if path not in tables]
    if output and tables and pictures:
        raise click.UsageError("-o writes the answers for tables or for pictures. Read them separately.")
    sources = _with_first_opened(pictures)

    from mnistnn.handwriting.reading import packaged_model, read_pictures
    from mnistnn.model.model import load_model

    _check_outputs(show, output, [*paths, *filter(None, [weights])])
    model = load_model(weights) if weights else packaged_model()
    rows: list[tuple[object, ...]] = []
    shown: list[tuple[Path, Reading]] = []
    with closing(read_pictures(sources, model)) as readings:
        for path in paths:
            reading = _read_table(path, model) if path in tables else next(readings)
            if isinstance(reading, MnistnnError):
                note(f"Error: {reading}")
                failed = True
                continue
            if path in tables:
                rows += enumerate((digit.label for digit in reading.digits), len(rows) + 1)
                if as_json or not output:
                    _print_table(path, reading, as_json)
            else:
                rows.append((path, reading.text, f"{reading.confidence:.4f}" if reading.lines else ""))
                _print_picture(path, reading, as_json)
            if show and len(shown) < _MOST_SHOWN:
                shown.append((path, reading))

    # With a table missing, the ids of a submission would belong to the wrong images.
    if output and rows and not (tables and failed):
        _save_rows(output, [("ImageId", "Label") if tables else ("file", "text", "confidence"), *rows])
        note(f"Saved {len(rows):,} {'answers' if len(rows) > 1 else 'answer'} to {output}")
    if show and shown:
        from mnistnn.handwriting.picture import open_picture
        from mnistnn.views.reading import Panel, save_panels

        save_panels((Panel(p.name, seen, None if p in tables else open_picture(p)) for p, seen in shown), show)
        note(f"Saved {show}" + f", with the first {_MOST_SHOWN} files" * (len(paths) > _MOST_SHOWN))
    if failed:
        raise click.exceptions.Exit(1)


def _with_first_opened(paths: list[Path]) -> "list[Path | Picture]":
    """Decodes it while SciPy loads. For one large photo, these two are most of the wait."""
    from concurrent.futures import ThreadPoolExecutor
    from importlib import import_module

    from mnistnn.handwriting.picture import open_picture

    if not paths:
        return []
    with ThreadPoolExecutor(1) as helper:
        first = helper.submit(open_picture, paths[0])
        import_module("mnistnn.handwriting.reading")
    return [paths[0] if first.exception() else first.result(), *paths[1:]]


def _read_table(path: Path, model: "Model") -> "Reading | MnistnnError":
    from mnistnn.core.errors import MnistnnError
    from mnistnn.data.sources import read_unlabelled
    from mnistnn.handwriting.reading import Reading, read_images

    try:
        images = read_unlabelled(path, model.metadata.image_stats)[0]
        model.check_shape(images.shape[1:], path)
    except MnistnnError as error:
        return error
    return Reading([read_images(images, model)])


def _print_table(path: Path, reading: "Reading", as_json: bool) -> None:
    for number, digit in enumerate(reading.digits, 1):
        if as_json:
            echo_json(file=str(path), row=number, text=digit.label, digits=[_fields(digit)])
        else:
            click.echo(f"{path}, row {number}: {_answer(digit)}")


def _print_picture(path: Path, reading: "Reading", as_json: bool) -> None:
    if as_json:
        echo_json(file=str(path), text=reading.text, digits=[_fields(digit) for digit in reading.digits])
    else:
        click.echo("\n".join(_described(str(path), reading)))


def _expanded(files: Iterable[Path], show: Path | None) -> tuple[list[Path], bool]:
    """With each folder replaced by its pictures; and whether a folder had none."""
    from mnistnn.handwriting.picture import pictures_in

    paths, failed = [], False
    for path in files:
        found = pictures_in(path) if path.is_dir() else [path]
        if show and path.is_dir():
            from mnistnn.views.reading import is_ours

            found = [each for each in found if each.name != show.name or not is_ours(each)]
        if not found:
            note(f"Error: {path} holds no pictures. Name a folder of pictures, or the files themselves.")
            failed = True
        paths += found
    return paths, failed


def _check_outputs(show: Path | None, output: Path | None, inputs: list[Path]) -> None:
    from mnistnn.core.errors import MnistnnError
    from mnistnn.core.files import check_output

    if show:
        from mnistnn.views.reading import check_target

        check_target(show, inputs)
    if output:
        if output.suffix.lower() != ".csv":
            raise MnistnnError(f"-o writes a CSV file, not {output}. Give a name such as answers.csv.")
        check_output(output, inputs)
        if output.exists():  # in `predict -o *.csv`, the shell hands -o the first table
            with output.open("rb") as file:
                if any(len(re.findall(rb"[,;\t]", line)) > 60 for line in file.readlines(1 << 14)):
                    raise MnistnnError(f"-o would overwrite {output}, a table of data. Give a new name.")


def _described(name: str, reading: "Reading") -> Iterator[str]:
    digits = reading.digits
    if len(digits) < 2:
        yield f"{name}: {_answer(digits[0]) if digits else 'no digit'}"
        return
    first, *others = reading.text.split("\n")
    yield f"{name}: {first}"
    yield from (f"{'':{len(name)}}  {line}" for line in others)
    for row, line in enumerate(reading.lines, 1):
        for place, digit in enumerate(line, 1):
            if digit.doubtful:
                yield f"  {f'line {row}, ' * bool(others)}digit {place} is {_answer(digit)}"


def _answer(digit: "Digit") -> str:
    second = f" or {digit.runner_up} ({digit.runner_up_confidence:.1%})" if digit.doubtful else ""
    return f"{digit.label} ({min(digit.confidence, 0.999):.1%}){second}"


def _fields(digit: "Digit") -> dict[str, Any]:
    return {
        "label": digit.label,
        "confidence": round(digit.confidence, 4),
        "box": digit.box,
        "runner_up": digit.runner_up,
        "runner_up_confidence": round(digit.runner_up_confidence, 4),
    }


def _save_rows(path: Path, rows: list[tuple[object, ...]]) -> None:
    import csv
    import io

    from mnistnn.core.files import write_bytes

    def inert(cell: str) -> str:
        """A spreadsheet runs a cell that starts like a formula, unless an apostrophe comes first."""
        return f"'{cell}" if re.match(r"\s*[=+@-]|[\t\r]", cell) and not re.fullmatch(r"-\d+", cell) else cell

    text = io.StringIO()
    plain, quoted = csv.writer(text, lineterminator="\n"), csv.writer(text, lineterminator="\n", quoting=csv.QUOTE_ALL)
    for row in rows:
        cells = [inert(str(cell)) for cell in row]
        # Some spreadsheets also part cells at these, which would let a formula start in mid-name.
        (quoted if re.search(r"[;\t\r]", "".join(cells)) else plain).writerow(cells)
    write_bytes(path, text.getvalue().encode(errors="backslashreplace"))
