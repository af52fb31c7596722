"""The weights file: old ones keep opening, and bad ones are explained."""

import io
import json
import zipfile
from contextlib import suppress
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from mnistnn import MnistnnError, load_model
from mnistnn.export.onnx import to_onnx
from mnistnn.model.weights import FORMAT

# Never regenerate these: they stand for the files that users have kept.
STORED = Path(__file__).parent / "format1"
EXPECTED = {
    f"{listing.parent.name}/{name}": answers
    for listing in sorted(Path(__file__).parent.glob("format*/expected.json"))
    for name, answers in json.loads(listing.read_text()).items()
}


def holds(new, old):
    """Whether every key of `old` is in `new` with the same value, at any depth."""
    if isinstance(old, dict):
        return all(holds(new[key], value) for key, value in old.items())
    if isinstance(old, list):
        return len(new) == len(old) and all(map(holds, new, old, strict=True))
    return new == old


@pytest.mark.parametrize("name", EXPECTED)
def test_every_format_opens_whole_and_answers_as_it_did(name, mnist):
    model, images = load_model(STORED.parent / name), mnist.test.images[:3]
    np.testing.assert_allclose(model.scores(images), EXPECTED[name]["scores"], atol=1e-5)
    np.testing.assert_allclose(model.probabilities(images), EXPECTED[name]["probabilities"], atol=1e-4)
    model.save("again.npz")
    with np.load(STORED.parent / name) as before, np.load("again.npz") as after:
        old, new = (json.loads(str(file["mnistnn"])) for file in (before, after))
        old_pixels = old["style"].get("pixels", {})
        if old_pixels.pop("uniform", True) and old_pixels.pop("levels", True):  # these two became `grounds`
            assert new["style"]["pixels"]["grounds"] == [0, 0]
        assert holds(new, old | {"format": FORMAT})
        assert all(np.array_equal(before[key], after[key]) for key in after if key != "mnistnn")
        assert set(after) == set(before) - {"seen"}  # the hashes of the training images are not passed on


def entries():
    with np.load(STORED / "cnn.npz") as saved:
        return dict(saved)


def described(**changes):
    return {"mnistnn": json.dumps(json.loads(str(entries()["mnistnn"])) | changes)}


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"mnistnn": None}, "not a weights file"),
        ({"mnistnn": "{"}, "damaged description"),
        (described(format=4, recipe="of a new kind"), "format 4.*Upgrade"),
        (described(classes=["a"]), "damaged description"),
        (described(recipe={"layers": [{"type": "dense", "units": 10**9}]}), "limit"),
        ({"conv1.weight": None}, "lacks the array `conv1.weight`"),
        ({"dense2.bias": np.zeros(9)}, r"`dense2.bias`.*\(9,\).*\(10,\)"),
        ({"dense2.bias": np.zeros(10**6)}, "`dense2.bias`.*too large"),
        ({"dense2.bias": np.full(10, np.nan)}, "nan"),
        ({"dense2.bias": np.array([print] * 10)}, "pickled"),
    ],
)
def test_a_faulty_file_is_explained(changes, message):
    np.savez("faulty.npz", **{key: value for key, value in (entries() | changes).items() if value is not None})
    with pytest.raises(MnistnnError, match=f"faulty.npz.*{message}"):
        load_model("faulty.npz")


def test_a_cut_file_is_explained():
    Path("cut.npz").write_bytes((STORED / "cnn.npz").read_bytes()[:-200])
    with pytest.raises(MnistnnError, match="cut short"):
        load_model("cut.npz")


@pytest.mark.parametrize(
    ("content", "name"),
    [
        (b"\x89HDF\r\n\x1a\n", "HDF5"),
        (b'\x10\0\0\0\0\0\0\0{"a":{"dtype":1}}', "safetensors"),
        ("model/data.pkl", "PyTorch"),
        ("model.weights.h5", "Keras"),
        (None, "ONNX"),
    ],
)
def test_other_tools_weights_are_named(content, name):
    if isinstance(content, str):
        with zipfile.ZipFile("theirs", "w") as archive:
            archive.writestr(content, "")
    else:
        Path("theirs").write_bytes(content or to_onnx(load_model(STORED / "cnn.npz")))
    with pytest.raises(MnistnnError, match=f"theirs is an? {name}"):
        load_model("theirs")


def damaged(content, place, patch):
    place = int(place * len(content))
    return content[:place] + patch + content[place + len(patch) :]


@settings(max_examples=200)
@given(st.floats(0, 1), st.binary(min_size=1, max_size=4))
def test_damage_anywhere_gives_the_true_model_or_our_error(place, patch):
    Path("any.npz").write_bytes(damaged((STORED / "lines.npz").read_bytes(), place, patch))
    with suppress(MnistnnError):
        found, true = (load_model(path).network.arrays for path in ("any.npz", STORED / "lines.npz"))
        assert all(np.array_equal(found[name], true[name]) for name in true)


@settings(max_examples=200)
@given(
    st.sampled_from(["mnistnn.npy", "dense1.bias.npy"]),
    st.floats(0, 1),
    st.text("-9e,(){'\"OV<|", min_size=1, max_size=3),
    st.booleans(),
)
def test_any_content_in_a_sound_zip_gives_a_model_or_our_error(victim, place, patch, in_header):
    packed = io.BytesIO()
    with zipfile.ZipFile(STORED / "lines.npz") as source, zipfile.ZipFile(packed, "w") as target:
        for name in source.namelist():
            content, cut = source.read(name), 70 if in_header else None
            if name == victim:
                content = damaged(content[:cut], place, patch.encode()) + content[cut or len(content) :]
            target.writestr(name, content)
    Path("any.npz").write_bytes(packed.getvalue())
    with suppress(MnistnnError):
        assert load_model("any.npz").scores(np.zeros((28, 28))).shape == (1, 2)
