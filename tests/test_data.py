"""IDX folders and Keras files."""

import gzip
import shutil
import struct
import tracemalloc
import warnings
from contextlib import suppress
from pathlib import Path

import numpy as np
import pytest
from files_for_tests import CODES, idx_bytes, write_idx_folder
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra import numpy as hnp

from mnistnn import MnistnnError, load_data
from mnistnn.core.errors import MnistnnWarning
from mnistnn.data.catalogue import PACKAGED_MNIST
from mnistnn.data.dataset import Split
from mnistnn.data.idx import read_idx


@pytest.fixture(scope="module")
def few(mnist):
    return mnist.train.take(slice(30))


def assert_same(found, wanted):
    assert np.array_equal(found.images, wanted.images)
    assert found.names.tolist() == wanted.names.tolist()


def test_the_packaged_mnist_is_the_published_one(mnist):
    assert mnist.train.images.shape == (60000, 28, 28)
    assert "".join(mnist.train.names[:10]) == "5041921314"
    assert np.bincount(mnist.test.labels).tolist() == [980, 1135, 1032, 1010, 982, 892, 958, 1028, 974, 1009]


@pytest.mark.parametrize(
    "pattern",
    [
        "{split}-{kind}-idx{rank}-ubyte",
        "{split}-{kind}-idx{rank}-ubyte.gz",
        "{split}-{kind}.idx{rank}-ubyte",
        "{split}-{kind}.IDX{rank}-UBYTE",
        "MNIST/raw/{split}-{kind}-idx{rank}-ubyte",
        "raw/{split}-{kind}-idx{rank}-ubyte.gz",
        "{split}-{kind}-idx{rank}-ubyte/{split}-{kind}.idx{rank}-ubyte",
    ],
)
def test_idx_layouts(few, pattern):
    data = load_data(write_idx_folder("手書き data", few, pattern))
    assert_same(data.train, few)
    assert_same(data.test, few)


def test_a_folder_of_several_sets_or_half_a_set_is_explained(few):
    for name in ("MNIST", "FashionMNIST"):
        write_idx_folder(f"root/{name}/raw", few)
    with pytest.raises(MnistnnError, match="several data sets"):
        load_data("root")
    Path("root/MNIST/raw/train-labels-idx1-ubyte").unlink()
    with pytest.raises(MnistnnError, match="no file of labels"):
        load_data("root/MNIST")


def test_emnist_comes_upright_with_its_letters(few):
    on_their_side = Split(few.images.swapaxes(1, 2), few.labels + 1, ())
    write_idx_folder(
        "cache/emnist", on_their_side, "emnist-letters-{split}-{kind}-idx{rank}-ubyte.gz", ("train", "test")
    )
    for source in ("emnist-letters", "cache/emnist"):
        found = load_data(source).test
        assert np.array_equal(found.images, few.images)
        assert "".join(found.names[:5]) == "FAEBJ"
    with pytest.raises(MnistnnError, match="mnistnn download emnist-digits"):
        load_data("emnist-digits")


def test_a_folder_of_test_files_can_be_scored_but_not_trained_on():
    Path("only").mkdir()
    for path in PACKAGED_MNIST.glob("t10k*"):
        shutil.copy(path, "only")
    assert len(load_data("only").test) == 10000
    with pytest.raises(MnistnnError, match="test images only"):
        len(load_data("only").train)


@given(hnp.arrays(st.sampled_from(list(CODES)), hnp.array_shapes(max_dims=3, min_side=0)), st.booleans())
def test_idx_round_trip(array, zipped):
    Path("file").write_bytes(gzip.compress(idx_bytes(array)) if zipped else idx_bytes(array))
    np.testing.assert_array_equal(read_idx(Path("file")), array)


@given(st.sampled_from([b"", b"\0\0\x08\x01", b"\0\0\x0d\x03\0\0\0\0", b"\x1f\x8b", b"\x1f\x8b\x08\0"]), st.binary())
def test_any_idx_file_gives_an_array_or_our_error(start, rest):
    Path("file").write_bytes(start + rest)
    with suppress(MnistnnError):
        assert read_idx(Path("file")).nbytes < len(start + rest)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"\n<!DOCTYPE html>", "HTML page"),
        (gzip.compress(idx_bytes(np.arange(999, dtype=np.int32)))[:-30], "cut gzip"),
        (b"\0\0\x08\x01\0\0\0\x02abc", "longer than"),
        (b"\0\0\x08\x03" + struct.pack(">3I", 2_000_000, 28, 28) + bytes(784), "cut short"),
        (b"\0\0\x08\x03" + struct.pack(">3I", 2**32 - 1, 28, 28), "limit"),
    ],
)
def test_a_bad_idx_file_is_named_and_its_header_not_trusted(content, message):
    Path("file").write_bytes(content)
    tracemalloc.start()
    with pytest.raises(MnistnnError, match=message):
        read_idx(Path("file"))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 10e6


@pytest.mark.parametrize(
    "change",
    [
        lambda x, y: (x, y),
        lambda x, y: (x[..., None] / np.float32(255), np.eye(10)[y]),
        lambda x, y: (np.asfortranarray(x.reshape(-1, 784)).astype(">i4"), y[:, None].astype(float)),
        lambda x, y: (~x, y.astype(str)),
    ],
)
def test_keras_files(few, change):
    x, y = change(few.images, few.labels)
    np.savez_compressed("data.npz", x_train=x, y_train=y, X_test=x[:5], Y_test=y[:5])
    with warnings.catch_warnings(action="ignore", category=MnistnnWarning):
        assert_same(load_data("data.npz").train, few)
        assert_same(load_data("data.npz").test, few.take(slice(5)))


@pytest.mark.parametrize(
    ("arrays", "message"),
    [
        ({"a": [1]}, "needs x_train"),
        ({"x_train": np.zeros((2, 4, 4))}, "no `y_train`"),
        ({"x_train": np.zeros((2, 4, 4)), "y_train": [1]}, "2 images and 1 labels"),
        ({"x_train": np.zeros((2, 4, 4, 3)), "y_train": [0, 1]}, "Grey images"),
        ({"x_train": -np.ones((2, 4, 4)), "y_train": [0, 1]}, "Scale them"),
        ({"x_train": np.array([{}, {}]), "y_train": [0, 1]}, "pickled"),
    ],
)
def test_faulty_keras_files(arrays, message):
    np.savez("data.npz", **arrays)
    with pytest.raises(MnistnnError, match=message):
        len(load_data("data.npz").train)
