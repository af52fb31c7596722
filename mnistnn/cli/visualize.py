from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import click

from mnistnn.cli.common import FILE, data_options
from mnistnn.core.data_choice import DataChoice
lazy from mnistnn.core.errors import MnistnnError
lazy from mnistnn.core.outputs import check_output, write_output
lazy from mnistnn.core.wording import either, file_name
lazy from mnistnn.data.dataset import Dataset
lazy from mnistnn.data.sources import open_data
lazy from mnistnn.model.model import load_classifier
lazy from mnistnn.scoring.evaluation import open_source
lazy from mnistnn.views.context import ViewContext
lazy from mnistnn.views.figure import save_figure
lazy from mnistnn.views.plots import plot
lazy from mnistnn.views.report import report

VIEWS = {
    "data": "the images of each class as the network gets them; needs no WEIGHTS",
    "marks": "a mark for every image: right or wrong",
    "mistakes": "the wrong answers that the model was surest of",
    "confusion": "which classes are taken for which",
    "curves": "loss and accuracy during training; compares several WEIGHTS",
    "weights": "every layer's weights",
    "filters": "the convolution filters",
    "backquery": "the network run backwards: its idea of each class",
    "activations": "one image through every layer",
    "saliency": "the pixels that speak for and against an answer",
    "votes": "each map's vote and confidence, for the recipe `lines`",
    "robustness": "accuracy under shift, rotation and noise; compares several WEIGHTS",
    "gradients": "the sizes of outputs and gradients by layer, before and after training",
    "embedding": "a layer's outputs in two dimensions",
    "adversarial": "the smallest change that flips an answer",
    "attention": "where each head looks, for the recipe `vit`",
}
_ONE_IMAGE = ("activations", "saliency", "votes", "adversarial", "attention")
_SEVERAL_MODELS = ("curves", "robustness")
_REPORT = (".html", ".htm")
_PLOT = (".png", ".svg", ".pdf")


@click.command(epilog="\b\nViews:\n" + "\n".join(f"  {name:<12} {what}" for name, what in VIEWS.items()))
@click.argument("weights", nargs=-1, type=FILE)
@click.option(
    "--show",
    "view",
    metavar="VIEW",
    type=click.Choice(list(VIEWS), case_sensitive=False),
    help="Draw this one view instead of the report.",
)
@data_options
@click.option(
    "--image",
    metavar="N",
    type=click.IntRange(min=0),
    help="The image for a view that follows one, numbered from 0 as in the marks and mistakes.",
)
@click.option("--layer", metavar="NAME", help="The layer for embedding, such as conv1 (default: the last but one).")
@click.option(
    "-o",
    "--output",
    metavar="FILE",
    type=FILE,
    help="An .html for the report (default report.html); a .png, .svg or .pdf for a view (default VIEW.png).",
)
def visualize(
    weights: tuple[Path, ...],
    view: str | None,
    data: DataChoice,
    image: int | None,
    layer: str | None,
    output: Path | None,
) -> None:
    """Write a one-file HTML report, or draw one view.

    The images are the test split of what the model was trained on, unless --data names others.
    With --data and no WEIGHTS, it draws that data as a network will get it.
    Without -o, an earlier file of the default name moves to a numbered name.
    """
    view = _checked_view(view, len(weights), bool(data), image)
    if layer and view != "embedding":
        raise click.UsageError("--layer goes with --show embedding.")
    path = output or Path(f"{view}.png" if view else "report.html")
    _check_suffix(path, view, bool(weights))
    source = None
    if not weights:
        source = open_data(data)
    elif data != DataChoice():
        source = open_source(load_classifier(weights[0]), data)
    check_output(path, _inputs(weights, source) if output else (), keep_earlier=not output)

    if view:
        save_figure(plot(view, weights, source, image=image, layer=layer), path, keep_earlier=not output)
    else:
        page = report(ViewContext(load_classifier(weights[0]), file_name(weights[0]), source))
        write_output(path, page.encode(errors="replace"), keep_earlier=not output)
    click.echo(f"Wrote {path}")


def _checked_view(view: str | None, models: int, has_data: bool, image: int | None) -> str | None:
    """None stands for the report."""
    if not models:
        if not has_data or view not in (None, "data"):
            raise click.UsageError("Name a WEIGHTS file. Only `visualize --data SOURCE` needs none.")
        view = "data"
    if models > 1 and view not in _SEVERAL_MODELS:
        raise click.UsageError(
            f"Several WEIGHTS go with --show {either(_SEVERAL_MODELS)}. For anything else, name one."
        )
    if image is not None and view not in _ONE_IMAGE:
        raise click.UsageError(f"--image goes with --show {either(_ONE_IMAGE)}.")
    return view


def _check_suffix(path: Path, view: str | None, has_weights: bool) -> None:
    if view and path.suffix.lower() not in _PLOT:
        advice = "For a report, leave out --show." if has_weights else "A report needs WEIGHTS."
        raise click.UsageError(f"-o {path}: a view is a .png, .svg or .pdf. {advice}")
    if not view and path.suffix.lower() not in _REPORT:
        raise click.UsageError(f"-o {path}: the report is an .html file. For a picture, add --show VIEW.")


def _inputs(weights: tuple[Path, ...], source: Dataset | None) -> Iterator[Path]:
    """The weights, and the files of their own data and of the --data."""
    yield from [*weights, *(source.files if source else [])]
    for path in weights:
        with suppress(MnistnnError):  # many views need no data
            yield from open_source(load_classifier(path), None).files
