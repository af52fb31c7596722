from pathlib import Path

import click

from mnistnn.cli.common import FILE, data_option

VIEWS = {
    "marks": "a mark for every image: right or wrong",
    "mistakes": "the wrong answers that the model was surest of",
    "confusion": "which classes are taken for which",
    "curves": "loss and accuracy during training",
    "weights": "every layer's weights",
    "filters": "the convolution filters",
    "backquery": "the network run backwards: its idea of each class",
    "activations": "one image through every layer",
    "saliency": "the pixels that speak for and against an answer",
    "votes": "each map's vote and confidence, for the recipe `lines`",
    "robustness": "accuracy under shift, rotation and noise",
}
_ONE_IMAGE = ("activations", "saliency", "votes")
_REPORT, _PLOT = (".html", ".htm"), (".png", ".svg", ".pdf")


@click.command(epilog="\b\nViews:\n" + "\n".join(f"  {name:<12} {what}" for name, what in VIEWS.items()))
@click.argument("weights", type=FILE)
@click.option(
    "--show",
    "view",
    metavar="VIEW",
    type=click.Choice(list(VIEWS), case_sensitive=False),
    help="Draw this one view instead of the report.",
)
@data_option
@click.option(
    "--image",
    metavar="N",
    type=click.IntRange(min=0),
    help="The image for activations, saliency or votes, numbered from 0 as in the marks and mistakes.",
)
@click.option(
    "-o",
    "--output",
    metavar="FILE",
    type=FILE,
    help="An .html for the report (default report.html); a .png, .svg or .pdf for a view (default VIEW.png).",
)
def visualize(weights: Path, view: str | None, data: str | None, image: int | None, output: Path | None) -> None:
    """Write a one-file HTML report, or draw one view.

    The images are the test split of what the model was trained on, unless --data names others.
    Without -o, an earlier file of the default name moves to a numbered name.
    """
    from mnistnn.core.files import check_output, write_whole
    from mnistnn.model.model import load_model
    from mnistnn.views.context import ViewContext, file_name

    path = output or Path(f"{view}.png" if view else "report.html")
    if view and path.suffix.lower() not in _PLOT:
        raise click.UsageError(f"-o {path}: a view is a .png, .svg or .pdf. For a report, leave out --show.")
    if not view and path.suffix.lower() not in _REPORT:
        raise click.UsageError(f"-o {path}: the report is an .html file. For a picture, add --show VIEW.")
    if image is not None and view not in _ONE_IMAGE:
        raise click.UsageError(f"--image goes with --show {', '.join(_ONE_IMAGE[:-1])} or {_ONE_IMAGE[-1]}.")
    check_output(path, [weights, *([data] if data else [])])

    context = ViewContext(load_model(weights), file_name(weights), data, image)
    if view:
        from mnistnn.views import plots
        from mnistnn.views.figure import save_figure

        save_figure(plots.VIEWS[view](context), path, keep_earlier=not output)
    else:
        from mnistnn.views.report import report

        page = report(context).encode(errors="replace")
        with write_whole(path, keep_earlier=not output) as file:
            file.write(page)
    click.echo(f"Wrote {path}")
