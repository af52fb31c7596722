from contextlib import suppress
from pathlib import Path

import msgspec
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from mnistnn import MnistnnError, load_recipe
from mnistnn.model.model import build_network
from mnistnn.model.recipe import Recipe, recipe_names

DENSE = '{ type = "dense" }'


def build(text, encoding="utf-8"):
    Path("mine.toml").write_text(text, encoding=encoding)
    build_network(recipe := load_recipe("mine.toml"), (28, 28), 10)
    return recipe


@pytest.mark.parametrize("name", recipe_names())
def test_a_recipe_survives_being_written_out(name):
    recipe = load_recipe(name)
    assert build(recipe.to_toml().replace("\n", "\r\n"), "utf-8-sig") == recipe


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (f"layers = [{DENSE}]\nepcohs = 3", "mine.toml: unknown key `epcohs`. Did you mean `epochs`"),
        (
            f"layers = [{DENSE}]\n[optimizer]\nmomentun = 0.5",
            "optimizer: unknown key `momentun`. Did you mean `momentum`",
        ),
        ('layers = [{ type = "dense" }, { type = "Relu" }]', "layer 2 type.*Did you mean `relu`"),
        (f"layers = [{DENSE}]\nlr = nan", "lr"),
        (f"layers = [{DENSE}]\nlr = inf", "lr"),
        ("layers = [", "not valid TOML"),
        (f'layers = [{DENSE}, {{ type = "maxpool" }}]', r"layer 2 \(maxpool\) needs maps"),
        (
            f'layers = [{{ type = "maxpool", window = 8 }}, {{ type = "conv", filters = 2, kernel = 5 }}, {DENSE}]',
            r"layer 2 \(conv\).*5x5.*3x3",
        ),
        ('layers = [{ type = "dense", units = 7 }]', r"layer 1 \(dense\) must end with 10 outputs"),
        (f'layers = [{{ type = "conv", fixed = [[[1, 2], [3]]] }}, {DENSE}]', "differing sizes"),
        (f'layers = [{{ type = "conv", kernel = 3 }}, {DENSE}]', "incomplete"),
        (
            f'layers = [{{ type = "conv", filters = 2, kernel = 3 }}, {{ type = "separate-maps" }}, {DENSE}]',
            "fixed filters",
        ),
        (f'layers = [{{ type = "dense", units = 900000000 }}, {DENSE}]', "limit of 50,000,000 weights"),
        (f'layers = [{{ type = "conv", filters = 1, kernel = 1, padding = 99999 }}, {DENSE}]', "values per image"),
        (
            f'layers = [{{ type = "residual", layers = [{{ type = "maxpool" }}] }}, {DENSE}]',
            r"layer 1 \(residual\) cannot add its input of 1x28x28 to an output of 1x14x14",
        ),
        (
            f'layers = [{{ type = "residual", layers = [{{ type = "avgpool", window = 30 }}] }}, {DENSE}]',
            r"layer 1 \(residual\) layer 1 \(avgpool\) has a 30x30 window",
        ),
        (f'layers = [{{ type = "residual", layers = [{", ".join([DENSE] * 200)}] }}]', "limit of 200 layers"),
    ],
)
def test_a_faulty_recipe_is_explained(text, message):
    with pytest.raises(MnistnnError, match=message):
        build(text)


@pytest.mark.parametrize("settings", [{"hidden": [100, 50]}, {"batch_size": 32}, {"schedule.type": "linear"}])
def test_what_the_books_rule_cannot_do_points_to_dense(settings):
    with pytest.raises(MnistnnError, match="--config dense"):
        load_recipe("book", **settings)


def test_hidden_replaces_the_hidden_dense_layers():
    arrays = build_network(load_recipe("lenet5", hidden=[30, 20, 15]), (28, 28), 10)[0].arrays
    assert [arrays[f"dense{n}.weight"].shape for n in (1, 2, 3, 4)] == [(30, 400), (20, 30), (15, 20), (10, 15)]


values = st.recursive(
    st.integers(-1, 9) | st.floats() | st.booleans() | st.sampled_from(["same", "book", "x", 10**30]),
    lambda inner: st.lists(inner, max_size=3),
    max_leaves=6,
)
kinds = st.sampled_from(["dense", "conv", "maxpool", "avgpool", "batchnorm", "relu", "dropout", "separate-maps"])
keys = st.sampled_from(["units", "filters", "kernel", "fixed", "padding", "stride", "window", "rate"])
layers = st.builds(lambda kind, rest: {"type": kind, **rest}, kinds, st.dictionaries(keys, values, max_size=2))
layers |= st.builds(lambda inner: {"type": "residual", "layers": inner}, st.lists(layers, max_size=2))
tables = st.builds(
    lambda stack, rest: {"layers": [*stack, {"type": "dense"}], **rest},
    st.lists(layers, max_size=3),
    st.dictionaries(st.sampled_from(Recipe.__struct_fields__), values, max_size=1),
)


@given(tables.map(msgspec.toml.encode) | st.binary() | st.text().map(str.encode))
def test_any_file_gives_a_network_or_our_error(content):
    Path("any.toml").write_bytes(content)
    with suppress(MnistnnError):
        network, size = build_network(load_recipe("any.toml"), (12, 12), 3)
        assert network(np.zeros((12, 1, 12, 2))).shape == (3, 2 * size.votes)
