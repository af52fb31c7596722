"""The manual is true: its commands and examples run, and its references are complete."""

import io
import re
import shlex
import shutil
import subprocess
import sys
import textwrap
import warnings
from pathlib import Path

import nbclient
import nbformat
import numpy as np
import openpyxl
import pytest
import reference
from PIL import Image

import mnistnn
from mnistnn import NeuralNetwork, load_recipe
from mnistnn.core import limits
from mnistnn.export.workbook.training import training_workbook
from mnistnn.model.recipe import Recipe, Section, recipe_names

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def text(name):
    return (ROOT / name).read_text(encoding="utf-8")


def blocks(name, language):
    return re.findall(rf"```(?:{language})\n(.*?)```", text(name), re.DOTALL)


def test_the_readmes_commands_run_and_print_what_it_shows(cli, mnist):
    Image.fromarray(~mnist.test.images[0]).resize((300, 300)).save("photo.jpg")
    shown = "".join(blocks("README.md", "sh|console"))
    commands = [shlex.split(line, comments=True) for line in re.findall(r"^(?:\$ )?mnistnn (.*)", shown, re.MULTILINE)]
    assert len(commands) >= 6
    # `draw` serves until it is stopped; the browser tests drive it.
    printed = "".join(cli(*words, *["--help"] * (words[0] == "draw")).stdout for words in commands)

    def outline(line):  # figures vary a little from one processor to another
        return re.sub(r"\d+", "0", line).replace("■", "□").strip()

    for line in "".join(blocks("README.md", "console")).splitlines():
        assert line.startswith(("$", "…")) or outline(line) in map(outline, printed.splitlines())


@pytest.mark.parametrize(
    "name",
    [
        pytest.param("docs/python.md", marks=pytest.mark.slow),
        "docs/textbook.md",
        "docs/backprop.md",
        "docs/nn.md",
        "docs/weights.md",
    ],
)
def test_the_python_examples_run(name, weights, one_blas_thread):
    shutil.copy(weights("book"), "weights.npz")
    code = "".join(blocks(name, "python"))
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, check=True).stdout


@pytest.mark.parametrize("exercise", text("docs/exercises.md").split("\n## ")[1:], ids=lambda section: section[0])
@pytest.mark.slow
def test_the_exercises_give_their_expected_results(cli, exercise):
    checked = 0
    for command, expected in re.findall(r"^mnistnn ([^#\n]*)(.*)", exercise, re.MULTILINE):
        result = cli(*command.split(), *["--threads", 1] * command.startswith("train"))  # the other core is busy
        for name, low, high in re.findall(r"(\w[\w ]*): ([\d.]+) to ([\d.]+)", expected):
            *_, found = re.findall(rf"{name} (?:= )?(\d\.\d+)", result.stderr + result.stdout)
            assert float(low) <= float(found) <= float(high), command
            checked += 1
    assert checked


@pytest.mark.slow
def test_the_notebook_runs_and_everything_displays_itself(one_blas_thread):
    notebook = nbclient.execute(nbformat.read(ROOT / "docs/lessons.ipynb", 4))
    cells = [cell for cell in notebook.cells if cell.cell_type == "code"]
    shown = [cell.outputs[-1]["data"] for cell in cells]
    assert "%|" in cells[0].outputs[0]["text"]  # the progress bar
    assert [len(each.keys() & {"text/html", "image/png"}) for each in shown[:-1]] == [1] * (len(cells) - 1)
    assert shown[-1]["text/plain"] == "'72104'"


def test_dir_lists_the_documented_names():
    public = [name for name in dir(mnistnn) if not name.startswith("_")]
    assert {"train", "Classifier", "NeuralNetwork", "plot"} <= set(public)
    assert [name for name in public if name not in text("docs/python.md") or not getattr(mnistnn, name)] == []


def test_every_name_of_nn_is_documented():
    assert [name for name in mnistnn.nn.__all__ if not re.search(rf"`{name}\b", text("docs/nn.md"))] == []


def test_the_numbers_of_the_lesson_on_backpropagation_are_on_the_sheet(weights):
    content = training_workbook(mnistnn.load_model(weights("lines")), None, 1)
    with warnings.catch_warnings(action="ignore"):  # of features that openpyxl lacks
        sheet = openpyxl.load_workbook(io.BytesIO(content), data_only=True)["One step"]
    on_the_sheet = {f"{abs(value):.5f}" for row in sheet.values for value in row if isinstance(value, float)}
    quoted = set(re.findall(r"\d\.\d{5}", text("docs/backprop.md").partition("```python")[0]))
    assert len(quoted) > 20
    assert quoted - on_the_sheet == {"0.00058"} - on_the_sheet  # the one that is found by trying


def test_the_textbook_pages_loop_gives_the_classs_weights(mnist):
    exec(blocks("docs/textbook.md", "python")[0], page := {})
    inputs = mnist.train.images[:300].reshape(300, -1) / 255 * 0.99 + 0.01
    targets = np.eye(10)[mnist.train.labels[:300]] * 0.98 + 0.01
    network = NeuralNetwork(784, 200, 10, 0.1)
    W, V = network.W.copy(), network.V.copy()
    page["learn"](W, V, inputs, targets, 0.1)
    network.train(inputs, targets)
    assert max(abs(network.W - W).max(), abs(network.V - V).max()) < 1e-10


def test_the_readmes_code_is_the_source():
    for excerpt in blocks("README.md", "python")[0].split("\n\n# "):
        path, *lines = excerpt.removeprefix("# ").splitlines()
        source = iter(line.strip() for line in text(path).splitlines())
        assert len(lines) > 3
        assert [line for line in lines if line.strip() not in ("", "...") and line.strip() not in source] == []


def test_following_the_guide_adds_a_layer(cli):
    for folder in ("mnistnn", "configs"):
        shutil.copytree(ROOT / folder, folder)  # `python -m` finds this copy first
    layer, spec, case = blocks("docs/architecture.md", "python")
    edits = {
        "nn/layers.py": ("def batch_last", f"{layer}\n\ndef batch_last"),
        "model/layer_specs.py": ("LayerSpec = ", f"{spec}\n\nLayerSpec = LeakyReLU | "),
        "export/onnx.py": ("    Scale: _scale,\n", "    Scale: _scale,\n" + textwrap.indent(case, " " * 4)),
        "nn/__init__.py": ("__all__ = [", "lazy from mnistnn.nn.layers import LeakyReLU\n__all__ = ['LeakyReLU',"),
    }

    def edit(name):
        path = Path("mnistnn", name)
        path.write_text(path.read_text("utf-8").replace(*edits[name]), "utf-8")

    edit("nn/layers.py")
    edit("model/layer_specs.py")
    Path("leaky.toml").write_text(text("configs/dense.toml").replace('"relu"', '"leaky-relu", slope = 0.1'), "utf-8")
    cli("train", "--config", "leaky.toml", "--epochs", 1)
    cli("evaluate", "weights.npz", "--min-score", 0.95)
    for refused in ("leaky.onnx", "leaky.xlsx"):
        assert "LeakyReLU layer in dense1" in cli("export", "weights.npz", "-o", refused, status=1).stderr
    edit("export/onnx.py")
    edit("nn/__init__.py")
    cli("export", "weights.npz", "-o", "leaky.onnx")


def test_the_command_reference_is_the_help():
    assert text("docs/commands.md") == reference.expected_page(), "run: make reference"


def test_every_recipe_and_key_is_documented():
    page, book = text("docs/recipes.md"), load_recipe("book")
    keys = [key for key in Recipe.__struct_fields__ if key != "layers" and not isinstance(getattr(book, key), Section)]
    for section in Recipe.__struct_fields__:
        keys += [f"{section}.{key}" for key in getattr(getattr(book, section), "__struct_fields__", ())]
    assert [name for name in (*keys, *recipe_names()) if f"`{name}`" not in page] == []
    assert [name for name in recipe_names() if name not in text("docs/commands.md")] == []
    Path("lenet5.toml").write_text(blocks("docs/recipes.md", "toml")[0], encoding="utf-8")
    assert load_recipe("lenet5.toml") == load_recipe("lenet5")


def test_every_limit_is_stated():
    def spellings(value):
        return f"{value:,}", f"{value >> 20} MiB", f"{value >> 30} GiB"

    stated = re.findall(r"\d[\d,]*(?: [MG]iB)?", text("docs/limits.md"))
    assert [
        name for name, value in vars(limits).items() if name.isupper() and not {*spellings(value)} & {*stated}
    ] == []


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for name, anchor in re.findall(r"]\((?!https?:)([^)#]*)#?([^)]*)", page.read_text(encoding="utf-8")):
        target = page.parent / name if name else page
        assert target.exists()
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(encoding="utf-8"), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings]
    assert page.name == "README.md" or f"docs/{page.name}" in text("README.md")
