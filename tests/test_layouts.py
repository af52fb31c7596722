"""Where a data set keeps its labels: one rule for folders, tables of file names, patterns, and Parquet."""

import io
import json
import re
import shlex
import zipfile
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import scipy.io
from files_for_tests import as_text, table_rows
from PIL import Image

import mnistnn
from mnistnn import MnistnnError, load_data
from mnistnn.core.errors import MnistnnWarning
from mnistnn.data.dataset import Split

pytestmark = pytest.mark.filterwarnings("ignore::mnistnn.core.errors.MnistnnWarning")


@pytest.fixture(scope="module")
def few(mnist):
    return mnist.train.take(slice(30))


def save(split, pattern):
    for n, (image, label) in enumerate(zip(split.images, split.names, strict=True)):
        path = Path("set", pattern.format(n=n, label=label, half=n % 2))
        path.parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(image).save(path)


def assert_holds(found, wanted):
    """In any order."""
    found, wanted = (sorted(zip(each.names, map(bytes, each.images), strict=True)) for each in (found, wanted))
    assert found == wanted


def following_the_advice(source):
    """The data that the first complete advice in the refusal leads to."""
    with pytest.raises(MnistnnError) as refusal:
        load_data(source)
    options = dict(re.findall(r"""--(data|labels|label-pattern) ("[^"]+"|\S*[^\s.,])""", str(refusal.value))[::-1])
    if options.get("labels", "FILE.csv") != "FILE.csv":
        return load_data(options.get("data", source), labels=options["labels"])
    if "data" in options:
        return load_data(options["data"])
    return load_data(source, label_pattern=shlex.split(options["label-pattern"])[0])


@pytest.mark.parametrize(
    ("train", "test"),
    [
        ("training_set", "test_set"),
        ("train/train", "test/test"),
        ("all/Training", "all/Validation"),
        ("seg_train/seg_train", "seg_test/seg_test"),
        ("trainingSet", "TESTSET"),
    ],
)
def test_folders_named_for_a_split(few, train, test):
    save(few, train + "/{label}/{n}.png")
    save(few.take(slice(9)), test + "/{label}/{n}.png")
    assert_holds(load_data("set").train, few)
    assert_holds(load_data("set").test, few.take(slice(9)))
    assert load_data("set").train.description.endswith("Classes: 0, 1, 2, 3, 4, 5, 6, 7, 8, 9")


def test_test_pictures_without_classes_are_named_as_left_out(few):
    save(few, "trainingSet/trainingSet/{label}/{n}.png")
    save(few, "testSet/testSet/{n}.png")
    with pytest.warns(MnistnnWarning, match="left out testSet"):
        data = load_data("set")
    assert_holds(data.train, few)
    assert data.test is None


@pytest.mark.parametrize(
    "patterns",
    [
        ["Dataset/{label}/{n}.png", "Examples/{half}.png"],
        ["train/id_{n}_label_{label}.png", "test/id_{n}_label_{label}.png"],
        ["{label}_{n}.png"],
    ],
)
def test_a_folder_that_is_not_understood_is_refused_with_advice_that_works(few, patterns):
    for pattern in patterns:
        save(few, pattern)
    assert_holds(following_the_advice("set").train, few)


@pytest.mark.parametrize(
    ("pattern", "choice"), [("writer{half}/{label}/{n}.png", 0), ("{label}/writer{half}/{n}.png", 1)]
)
def test_two_levels_of_folders_are_ambiguous_and_either_can_be_chosen(few, pattern, choice):
    save(few, pattern)
    with pytest.raises(MnistnnError, match=r"writer[01]") as refusal:
        load_data("set")
    assert_holds(load_data("set", label_pattern=re.findall('"(.*?)"', str(refusal.value))[choice]).train, few)


@pytest.mark.parametrize(
    ("header", "row"),
    [
        ("filename,label", "{n}.png,{label}"),
        ("My digits\n\nZiffer;Datei", "{label};C:\\data\\TRAIN\\{n}.PNG"),
        ("id,digit", "{n},{label}"),
        (",path,writer,class", "{n},train/{n}.png,w{half},{label}"),
        ("", "{n}.png {label}"),
    ],
)
def test_labels_from_a_table(few, header, row):
    save(few, "train/{n}.png")
    save(few.take(slice(5, 9)), "test/{n}.png")
    rows = [row.format(n=n, label=label, half=n % 2) for n, label in enumerate(few.names)]
    Path("set/train.csv").write_text("\n".join([header, *rows]))
    data = following_the_advice("set")
    assert_holds(data.train, few)
    assert data.test is None


def test_a_model_finds_its_labels_again(few, cli):
    save(few, "train/{n}.png")
    save(Split(~few.images[:5] // 2 * 2, few.positions[:5], few.classes), "test/{n}.png")
    for split, count in ("train", 30), ("test", 5):
        Path(f"set/{split}.csv").write_text(as_text((f"{n}.png", few.names[n]) for n in range(count)))
    assert_holds(following_the_advice("set/train.csv").train, few)
    labels = ["--labels", "set/train.csv", "--labels", "set/test.csv"]
    score = cli("train", "--data", "set", *labels, "--epochs", 1, "--validation", 3).stdout.splitlines()[-1]
    assert score.startswith("performance")
    assert cli("evaluate", "weights.npz").stdout.splitlines()[-1] == score


def test_faults_in_a_table_of_labels_are_named(few):
    save(few.take(slice(3)), "{half}/{label}.png")
    save(few.take(slice(1)), "1/{label}.png")
    for table, message in ("0.png,a\n0.png,b", "line 2.* a already"), ("5.png,a", "could be"), ("x.png,a", "none of"):
        Path("labels.csv").write_text(table)
        with pytest.raises(MnistnnError, match=message):
            load_data("set", labels="labels.csv")
    for pattern, message in ("(", "no regular expression"), ("png", "brackets"), ("(x)", "fits no picture"):
        with pytest.raises(MnistnnError, match=message):
            load_data("set", label_pattern=pattern)


def png(image):
    Image.fromarray(image).save(file := io.BytesIO(), "PNG")
    return file.getvalue()


def test_hugging_faces_parquet_files(few):
    names = [f"digit {n}" for n in range(10)]
    described = {"huggingface": json.dumps({"info": {"features": {"label": {"names": names, "_type": "ClassLabel"}}}})}
    Path("hub/data").mkdir(parents=True)
    Path("hub/README.md").write_text("# A set")
    parts = {"train-00000-of-00002": slice(12), "train-00001-of-00002": slice(12, 30), "test-00000-of-00001": slice(4)}
    for name, rows in parts.items():
        images = [{"bytes": png(image), "path": None} for image in few.images[rows]]
        pq.write_table(
            pa.table({"image": images, "label": few.labels[rows]}, metadata=described), f"hub/data/{name}.parquet"
        )
    data = load_data("hub")
    assert np.array_equal(data.train.images, few.images)
    assert data.train.names.tolist() == [names[label] for label in few.labels]
    assert np.array_equal(data.test.images, few.images[:4])

    pq.write_table(pa.table({"image": images, "label": [-1] * 4}), "hub/data/test-00000-of-00001.parquet")
    assert load_data("hub").test is None
    Path("cut.parquet").write_bytes(Path("hub/data/train-00000-of-00002.parquet").read_bytes()[:-50])
    with pytest.raises(MnistnnError, match=r"cut\.parquet cannot be read"):
        load_data("cut.parquet")


@pytest.mark.parametrize("columns", ["one for each pixel", "a list", "nested lists"])
def test_plain_parquet_tables(few, columns):
    flat = np.array(few.images).reshape(30, -1)
    pixels = {
        "one for each pixel": {f"pixel{n}": flat[:, n] for n in range(784)},
        "a list": {"pixels": flat.tolist()},
        "nested lists": {"pixels": few.images.tolist()},
    }[columns]
    pq.write_table(pa.table(pixels | {"label": few.names}), "table.parquet")
    assert_holds(load_data("table.parquet").train, few)


def test_parquet_names_its_extra(cli, few, tmp_path):
    pq.write_table(pa.table({"label": few.names}), "table.parquet")
    Path("pyarrow.py").write_text("raise ModuleNotFoundError('pyarrow')")
    said = cli("train", "--data", "table.parquet", status=1, env={"PYTHONPATH": str(tmp_path)}).stderr
    assert 'pip install ".[parquet]"' in said


@pytest.mark.parametrize(
    "arrange",
    [
        lambda x, y: (x.reshape(30, 784, 1) / 255, np.eye(10)[y][..., None]),  # Nielsen
        lambda x, y: (np.stack([x.transpose(1, 2, 0)] * 3, axis=2), y[:, None]),  # SVHN
        lambda x, y: (x.reshape(30, 784).T, y[None]),
        lambda x, y: (x.reshape(30, 784).T, np.eye(10)[y].T),
    ],
)
def test_matlabs_arrays_converted_as_advised(few, arrange):
    scipy.io.savemat("data.mat", dict(zip("Xy", arrange(np.array(few.images), few.labels), strict=True)))
    with pytest.raises(
        MnistnnError, match=r"scipy\.io\.loadmat, and save them with numpy\.savez\(FILE, x_train=images, y_train"
    ):
        load_data("data.mat")
    loaded = scipy.io.loadmat("data.mat")
    np.savez("data.npz", x_train=loaded["X"], y_train=loaded["y"])
    assert_holds(load_data("data.npz").train, few)


def test_a_file_for_each_class_may_be_called_train(few):
    Path("draw").mkdir()
    for name in "cat", "train":
        np.save(f"draw/full_numpy_bitmap_{name}.npy", few.images.reshape(30, -1))
    assert load_data("draw").train.classes == ("cat", "train")


@pytest.mark.parametrize(("names", "encoding"), [("あい", "cp932"), ("あい", "utf-8"), (["fünf", "zéro"], "cp437")])
def test_names_in_a_zip_that_does_not_flag_their_encoding(few, names, encoding):
    with zipfile.ZipFile("set.zip", "w") as archive:
        for n, name in enumerate(names):
            archive.writestr(f"{'@#'[n] * len(name.encode(encoding))}/picture.png", png(few.images[n]))
    content = Path("set.zip").read_bytes()
    for n, name in enumerate(each.encode(encoding) for each in names):
        content = content.replace(b"@#"[n : n + 1] * len(name) + b"/picture", name + b"/picture")
    Path("set.zip").write_bytes(content)
    assert load_data("set.zip").train.classes == tuple(names)


@pytest.mark.parametrize("method", [zipfile.ZIP_LZMA, zipfile.ZIP_ZSTANDARD, zipfile.ZIP_BZIP2, zipfile.ZIP_DEFLATED])
@pytest.mark.parametrize("place", [45, 60, 900])
def test_a_damaged_member_of_a_zip_gives_our_error(few, method, place):
    with zipfile.ZipFile("set.zip", "w", method) as archive:
        archive.writestr("train.csv", as_text(table_rows(few)))
    content = Path("set.zip").read_bytes()
    Path("set.zip").write_bytes(content[:place] + b"\xff" * 20 + content[place + 20 :])
    with pytest.raises(MnistnnError, match=r"set\.zip"):
        len(load_data("set.zip").train)


def test_a_tiff_that_was_cut_short_is_an_error(cli, few):
    first, *others = (Image.fromarray(image) for image in few.images[:4])
    first.save("pages.tif", save_all=True, append_images=others)
    Path("cut.tif").write_bytes(Path("pages.tif").read_bytes()[:1000])
    result = cli("predict", "cut.tif", status=1)
    assert (result.stdout, "cut short" in result.stderr) == ("", True)


def test_one_image_alone_in_an_array_is_read(cli, mnist):
    np.save("grid.npy", mnist.test.images[0])
    assert ": 7 (" in cli("predict", "grid.npy").stdout


def test_a_weak_model_notices_transposed_images_too(mnist):
    turned = mnistnn.Dataset.from_arrays(mnist.train.images[:100].swapaxes(1, 2), mnist.train.labels[:100])
    model = mnistnn.train("dense", turned, epochs=10, validation=10)
    save(mnist.test.take(slice(60)), "{label}/{n}.png")
    with pytest.warns(MnistnnWarning, match="look transposed") as said:
        before = mnistnn.evaluate(model, "set").performance
    after = mnistnn.evaluate(model, load_data("set", pixels=str(said[-1].message).split()[-1])).performance
    assert before + 0.25 < after
