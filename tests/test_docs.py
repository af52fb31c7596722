"""The manual is true: its commands and examples run, and its references are complete."""

import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import reference
from PIL import Image

from mnistnn import limits, load_recipe
from mnistnn.recipe import Recipe, Section, recipe_names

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


@pytest.mark.parametrize("name", ["docs/python.md", "docs/textbook.md", "docs/weights.md"])
def test_the_python_examples_run(name, weights):
    shutil.copy(weights("book"), "weights.npz")
    code = "".join(blocks(name, "python"))
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, check=True).stdout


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
    targets = re.findall(r"]\((?!https?:|#)([^)#]+)", page.read_text(encoding="utf-8"))
    assert [target for target in targets if not (page.parent / target).exists()] == []
    assert page.name == "README.md" or f"docs/{page.name}" in text("README.md")
