"""Files of arrays, and the folders and zips that they come in."""

import gzip
import pickle
import shutil
import struct
import tarfile
import tracemalloc
import zipfile
from contextlib import suppress
from pathlib import Path

import numpy as np
import pytest
import scipy.io
import xlsxwriter
from files_for_tests import CODES, as_text, idx_bytes, table_rows, write_idx_folder, write_table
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
        "my_{kind}_{split}.bin",
        "{split}/{kind}",
        "MNIST/raw/{split}-{kind}-idx{rank}-ubyte",
        "raw/{split}-{kind}-idx{rank}-ubyte.gz",
        "{split}-{kind}-idx{rank}-ubyte/{split}-{kind}.idx{rank}-ubyte",
    ],
)
def test_idx_layouts(few, pattern):
    folder = write_idx_folder("手書き data", few, pattern)
    (folder / "._train-images-idx3-ubyte").write_bytes(b"\0\5\x16\7")
    data = load_data(folder)
    assert set(data.files) == {path for path in folder.rglob("[!.]*") if path.is_file()}
    assert_same(data.train, few)
    assert_same(data.test, few)


def test_a_folder_of_several_sets_or_half_a_set_is_explained(few):
    for name in ("MNIST", "FashionMNIST"):
        write_idx_folder(f"root/{name}/raw", few)
    with pytest.raises(MnistnnError, match="several data sets"):
        load_data("root")
    Path("root/MNIST/raw/train-labels-idx1-ubyte").unlink()
    with pytest.raises(MnistnnError, match="no labels"):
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
    assert_same(load_data("data.npz").train, few)
    assert_same(load_data("data.npz").test, few.take(slice(5)))


@pytest.mark.parametrize(
    ("arrays", "message"),
    [
        ({"a": [1]}, "no images"),
        ({"x_train": np.zeros((2, 4, 4))}, "no labels"),
        ({"x_train": np.zeros((2, 4, 4)), "y_train": [1]}, "2 images and 1 labels"),
        ({"x_train": np.zeros((2, 5, 5, 5)), "y_train": [0, 1]}, "numpy.moveaxis"),
        ({"x_train": np.full((2, 4, 4), np.nan), "y_train": [0, 1]}, "image 1: `nan`"),
        ({"x_train": np.zeros((2, 4, 4)), "y_train": np.array([{}, {}])}, "pickled"),
    ],
)
def test_faulty_keras_files(arrays, message):
    np.savez("data.npz", **arrays)
    with pytest.raises(MnistnnError, match=message):
        len(load_data("data.npz").train)


@pytest.mark.parametrize(
    "names",
    [
        "train_images train_labels test_images test_labels",
        "Xtrain ytrain Xtest ytest",
        "trainX trainY testX testY",
        "train_data train_targets val_data val_targets",
        "train_patterns train_classes test_patterns test_classes",
    ],
)
def test_arrays_under_other_names(few, names):
    arrays = dict(zip(names.split(), (few.images, few.labels[:, None], few.images[:5], few.labels[:5]), strict=True))
    np.savez("data.npz", **arrays)
    Path("folder").mkdir()
    for name, array in arrays.items():
        np.save(f"folder/{name.replace('patterns', 'x').replace('classes', 'y')}", array)
    for source in "data.npz", "folder":
        assert_same(load_data(source).train, few)
        assert_same(load_data(source).test, few.take(slice(5)))


def test_one_file_is_read_with_the_labels_beside_it(few):
    np.savez("k-train-imgs.npz", few.images)
    np.savez("k-train-labels.npz", few.labels)
    np.savez("k-test-labels.npz", few.labels[::-1])
    write_idx_folder("idx", few)
    np.savetxt("ARDIS_train_2828.csv", few.images.reshape(30, -1), "%d")
    np.savetxt("ARDIS_train_labels.csv", np.eye(10)[few.labels], "%d")
    np.savetxt("images.csv", few.images.reshape(30, -1), "%d", ",")
    Path("labels.csv").write_text(as_text([("id", "digit"), *((str(n), name) for n, name in enumerate(few.names))]))
    np.savez("both.npz", few.images, few.labels)
    for source in "k-train-imgs.npz", "idx/t10k-images-idx3-ubyte", "ARDIS_train_2828.csv", "images.csv", "both.npz":
        assert_same(load_data(source).train, few)
    assert [path.name for path in load_data("images.csv").files] == ["images.csv", "labels.csv"]


@pytest.mark.parametrize(
    "content", ["a b\nc\na b", "a b,c,a b", ",0\n0,a b\n1,c\n2,a b", "Title\nLabel;ID\na b;1\nc;2\na b;3"]
)
def test_a_table_of_labels(few, content):
    np.save("x.npy", few.images[:3])
    Path("y.csv").write_text(content)
    assert load_data("x.npy").train.names.tolist() == ["a b", "c", "a b"]
    Path("y.csv").write_text("1\n2\n1\n2\n")
    with pytest.raises(MnistnnError, match="more rows"):
        len(load_data("x.npy").train)


def test_another_sets_labels_are_not_taken(few):
    np.save("cats_x.npy", few.images)
    np.save("dogs_y.npy", few.labels)
    with pytest.raises(MnistnnError, match="no labels"):
        load_data("cats_x.npy")


def test_kaggles_zip_and_folder(few):
    Path("kaggle").mkdir()
    write_table("kaggle/train.csv", few)
    Path("kaggle/test.csv").write_text(as_text(row[1:] for row in table_rows(few)))
    Path("kaggle/sample_submission.csv").write_text("ImageId,Label\n1,0\n")
    shutil.make_archive("digits", "zip", "kaggle")
    for source, file in ("kaggle", "kaggle/train.csv"), ("digits.zip", "digits.zip"):
        data = load_data(source)
        assert_same(data.train, few)
        assert (data.test, data.files) == (None, [Path(file)])


def test_a_zip_with_copies_pictures_and_a_macs_additions(few):
    with zipfile.ZipFile("signs.zip", "w") as archive:
        for name in "sign_train.csv", "sign_train/sign_train.csv", "sign_test.csv", "sign_test/sign_test.csv":
            archive.writestr(name, as_text(table_rows(few if "train" in name else few.take(slice(5)))))
        for name in "signs.png", "__MACOSX/._sign_train.csv", "README":
            archive.writestr(name, "no table")
    assert_same(load_data("signs.zip").train, few)
    assert_same(load_data("signs.zip").test, few.take(slice(5)))


def test_torchvisions_emnist_folder(few):
    on_their_side = Split(few.images.swapaxes(1, 2), few.labels + 1, ())
    for name in "letters", "balanced":
        pattern = f"emnist-{name}-{{split}}-{{kind}}-idx{{rank}}-ubyte"
        write_idx_folder("cache/EMNIST/raw", on_their_side, pattern, ("train", "test"))
    with pytest.raises(MnistnnError, match="several data sets"):
        load_data("cache/EMNIST/raw")
    for source in "emnist-letters", "cache/EMNIST/raw/emnist-letters":
        assert np.array_equal(load_data(source).test.images, few.images)
        assert "".join(load_data(source).train.names[:5]) == "FAEBJ"


def test_a_file_for_each_class_and_one_that_is_damaged(few):
    Path("draw").mkdir()
    for name, images in ("full_numpy_bitmap_hot dog", few.images[:2]), ("x", few.images[2:5]), ("y2", few.images[5:6]):
        np.save(f"draw/{name}.npy", images.reshape(-1, 784))
    Path("draw/cat.npy").touch()
    with pytest.warns(MnistnnWarning, match=r"cat\.npy is empty"):
        found = load_data("draw").train
    assert found.names.tolist() == ["hot dog"] * 2 + ["x"] * 3 + ["y2"]
    assert np.array_equal(found.images, few.images[:6])


def _workbook(path):
    xlsxwriter.Workbook(path).close()


def _tar(path):
    with tarfile.open(path, "w:gz") as archive:
        archive.addfile(tarfile.TarInfo("a"))


@pytest.mark.parametrize(
    ("write", "name"),
    [
        (_workbook, "an Excel workbook"),
        (_tar, "an archive"),
        (lambda path: scipy.io.savemat(path, {"X": np.eye(4)}), "a MATLAB file"),
        (lambda path: path.write_bytes(gzip.compress(pickle.dumps([1]))), "a pickle"),
        (lambda path: path.write_text("% about\n" * 99 + "@RELATION a\n@data\n1,2,3,4,5\n"), "an ARFF file"),
        (lambda path: path.write_text("8 1:-1 2:0.5 7:1\n"), "a libsvm file"),
        (lambda path: path.write_text("version https://git-lfs.github.com/spec/v1\n"), "a Git LFS pointer"),
    ],
)
def test_other_formats_are_refused_by_their_name_whatever_their_suffix(write, name):
    Path("folder").mkdir()
    write(Path("folder/data.npz"))
    for source in "folder/data.npz", "folder":
        with pytest.raises(MnistnnError, match=f"data.npz is {name}"):
            load_data(source)


@given(st.sampled_from([b"", b"\x93NUMPY\1\0", b"PK\3\4", b"\0\0\x08\x03"]), st.binary())
def test_any_file_gives_data_or_our_error(start, rest):
    Path("file").write_bytes(start + rest)
    with suppress(MnistnnError):
        assert len(load_data("file").train)
