"""Options and ways of printing that several commands share."""

import math
import re
import sys
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import wraps
from pathlib import Path
from typing import Any
lazy import json
lazy import tomllib

import click

from mnistnn.core.data_choice import DataChoice, Labelling
lazy from mnistnn.core import progress
lazy from mnistnn.model.recipe import recipe_names

FILE = click.Path(path_type=Path)  # the code that opens it says what is wrong with it


def _complete_recipe(ctx: click.Context, param: click.Parameter, typed: str) -> list[Any]:
    return [name for name in recipe_names() if name.startswith(typed)] or FILE.shell_complete(ctx, param, typed)


json_option = click.option("--json", "as_json", is_flag=True, help="Print one JSON object per line instead.")
_data_option = click.option(
    "--data",
    metavar="SOURCE",
    type=click.Path(),
    help="A data set's name; a table, .npz, .npy, IDX or Parquet file; or a folder or zip of those, or of pictures.",
)
pixels_option = click.option(
    "--pixels",
    metavar="LOW..HIGH",
    help="The data's values for background and full ink, such as 0..16, or 255..0 for dark ink (default: worked out).",
)
_labels_option = click.option(
    "--labels",
    metavar="FILE.csv",
    type=click.Path(),
    multiple=True,
    help="A table of the pictures' file names and labels. May be repeated, as for train.csv and test.csv.",
)
_pattern_option = click.option(
    "--label-pattern",
    metavar="REGEX",
    help='Take each picture\'s label from its name: the first group, such as the 7 that "^(\\d+)_" finds in 7_a.png.',
)
config_option = click.option(
    "--config",
    metavar="NAME|FILE",
    shell_complete=_complete_recipe,
    help="A TOML file, or a recipe's name: book (default), dense, fast, accurate, resnet, vit, fashion, "
    "fashion-resnet, handwriting, lenet5, lines or learned-filters.",
)
classes_option = click.option(
    "--classes",
    metavar="A,B|all",
    callback=lambda ctx, param, text: None if text is None else [] if text == "all" else text.split(","),
    help="Learn only these classes.",
)


def data_options(command: Callable[..., None]) -> Callable[..., None]:
    """Adds the options that choose data. The command gets them together, as `data`."""

    @wraps(command)
    def bundled(
        data: str | None, pixels: str | None, labels: tuple[str, ...], label_pattern: str | None, **others: Any
    ) -> None:
        command(data=DataChoice(data or None, pixels, Labelling(labels, label_pattern)), **others)

    return _data_option(pixels_option(_labels_option(_pattern_option(bundled))))


class Finite(click.FloatRange):
    """A range that also refuses nan, which no comparison catches."""

    name = "number"

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        number = super().convert(value, param, ctx)
        if not math.isfinite(number):
            self.fail(f"{value} is not a finite number.", param, ctx)
        return number


def note(message: str) -> None:
    """Progress and warnings. If nobody is listening any more, the work still goes on."""
    with suppress(OSError):
        click.echo(message, err=True)


def silence_pillow() -> None:
    """It warns of a picture's size, which we check, and of damaged metadata, which we don't use."""
    warnings.filterwarnings("ignore", module=r"PIL\.")


def echo_json(**fields: Any) -> None:
    click.echo(json.dumps(fields))


@contextmanager
def progress_bar(total: int | None, unit: str, label: str = "") -> Iterator[Callable[..., None]]:
    """Yields `advance(done, line=None)`. The bar shows only on a terminal; lines show everywhere."""
    screen = sys.stderr if sys.stderr.isatty() else None
    with progress.progress_bar(total, unit, label, screen) as move:

        def advance(done: int, line: str | None = None) -> None:
            move(done, clear=bool(line))
            if line:
                note(line)

        yield advance


def setting_value(text: str) -> Any:
    """The value in `--set KEY=VALUE`: anything that TOML can say, sizes such as 100x50, or plain text."""
    if re.fullmatch(r"\d+(x\d+)+", text):
        return [int(size) for size in text.split("x")]
    for parse in (int, float, lambda text: tomllib.loads(f"value = {text}")["value"]):
        with suppress(ValueError, RecursionError):
            return parse(text)
    return {"true": True, "false": False}.get(text.lower(), text)
