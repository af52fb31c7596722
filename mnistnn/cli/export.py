from pathlib import Path

import click

from mnistnn.cli.common import FILE, data_options, note
from mnistnn.core.data_choice import DataChoice
lazy from mnistnn.core.outputs import check_output, write_output
lazy from mnistnn.export.onnx import to_onnx
lazy from mnistnn.export.workbook.inference import inference_workbook
lazy from mnistnn.export.workbook.training import training_workbook
lazy from mnistnn.model.model import Model, load_classifier
lazy from mnistnn.scoring.evaluation import open_source


@click.command()
@click.argument("weights", type=FILE)
@click.option("-o", "--output", required=True, type=FILE, metavar="FILE", help="The .xlsx or .onnx to write.")
@click.option(
    "--training",
    is_flag=True,
    help="Write the training too: one update on a page for the recipe book, and also a row for each update "
    "for lines and learned-filters.",
)
@data_options
@click.option(
    "--steps",
    metavar="N",
    type=click.IntRange(min=1),
    help="With --training, how many updates (default: as many as keep the workbook quick).",
)
def export(weights: Path, output: Path, training: bool, data: DataChoice, steps: int | None) -> None:
    """Write a model as a workbook of live formulas, or as ONNX.

    A workbook has a sheet for each layer, from the pixels to the answer. Its sample images come
    from the model's own data, unless --data names others. An ONNX file takes `pixels`
    (N x 1 x height x width, on the scale of the training data) and returns `scores`.

    \b
    mnistnn export weights.npz -o net.xlsx
    mnistnn export weights.npz -o net.onnx
    mnistnn export lines.npz -o lesson.xlsx --training
    """
    inputs = [weights, *filter(None, [data.source])]
    if output.suffix.lower() == ".onnx":
        if training or steps or data != DataChoice():
            raise click.UsageError(
                "--training, --data, --pixels and --steps are for workbooks. Drop them, or write .xlsx."
            )
        check_output(output, inputs)
        content = to_onnx(load_classifier(weights))
    elif output.suffix.lower() == ".xlsx":
        if steps and not training:
            raise click.UsageError("--steps counts the updates of a training workbook. Add --training.")
        check_output(output, inputs)
        content = _workbook(load_classifier(weights), data, training, steps, output)
    else:
        raise click.UsageError(f"-o {output} names no format that export writes. End it in .xlsx or .onnx.")
    write_output(output, content)
    note(f"Wrote {output} ({len(content) / 1000:,.0f} kB).")


def _workbook(model: Model, data: DataChoice, training: bool, steps: int | None, output: Path) -> bytes:
    source = None
    if data != DataChoice():
        source = open_source(model, data)
        check_output(output, source.files)
    return training_workbook(model, source, steps) if training else inference_workbook(model, source)
