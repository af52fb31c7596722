from pathlib import Path

import click

from mnistnn.cli.common import FILE, data_option, note, pixels_option
lazy from mnistnn.core.files import check_output, write_bytes
lazy from mnistnn.export.onnx import to_onnx
lazy from mnistnn.export.workbook.training import training_workbook
lazy from mnistnn.model.model import load_model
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
@data_option
@pixels_option
@click.option(
    "--steps",
    metavar="N",
    type=click.IntRange(min=1),
    help="With --training, how many updates (default: as many as keep the workbook quick).",
)
def export(
    weights: Path, output: Path, training: bool, data: str | None, pixels: str | None, steps: int | None
) -> None:
    """Write a model as a workbook of live formulas, or as ONNX.

    A workbook has a sheet for each layer, from the pixels to the answer. Its sample images come
    from the model's own data, unless --data names others. An ONNX file takes `pixels`
    (N x 1 x height x width, 0 to 255) and returns `scores`.

    \b
    mnistnn export weights.npz -o net.xlsx
    mnistnn export weights.npz -o net.onnx
    mnistnn export lines.npz -o lesson.xlsx --training
    """
    kind = output.suffix.lower()
    if kind not in (".xlsx", ".onnx"):
        raise click.UsageError(f"-o {output} names no format that export writes. End it in .xlsx or .onnx.")
    if kind == ".onnx" and (training or data or pixels or steps):
        raise click.UsageError("--training, --data, --pixels and --steps are for workbooks. Drop them, or write .xlsx.")
    if steps and not training:
        raise click.UsageError("--steps counts the updates of a training workbook. Add --training.")
    check_output(output, [weights, data] if data else [weights])
    model = load_model(weights)
    source = open_source(model, data, pixels) if data or pixels else None
    check_output(output, source.files if source else [])

    if kind == ".onnx":
        content = to_onnx(model)
    elif training:
        content = training_workbook(model, source, steps)
    else:
        from mnistnn.export.workbook.inference import inference_workbook

        content = inference_workbook(model, source)
    write_bytes(output, content)
    note(f"Wrote {output} ({len(content) / 1000:,.0f} kB).")
