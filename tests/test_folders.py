"""Folders of pictures as data, and drawn digits."""

import shutil
from itertools import product
from pathlib import Path

import numpy as np
import pages
import pytest
from PIL import Image, ImageDraw, ImageOps
from scipy import ndimage

import mnistnn
from mnistnn.core.errors import MnistnnError, MnistnnWarning
from mnistnn.data.dataset import Split
from mnistnn.data.strokes import with_drawn_digits
from mnistnn.handwriting.inputs import kept_whole
from mnistnn.images.changes import Changes
from mnistnn.images.picture import open_picture
from mnistnn.images.stats import ImageStats

pytestmark = pytest.mark.filterwarnings("ignore::mnistnn.core.errors.MnistnnWarning")


def fill(folder, classes, count, change=lambda image: image):
    rng = np.random.default_rng(len(folder))
    for name in classes:
        Path(folder, name).mkdir(parents=True)
        for index in range(count):
            change(pages.cell(name, rng)).save(f"{folder}/{name}/{index}.png")


def test_pictures_are_prepared_as_predict_prepares_them():
    fill("mine", "0123456789", 3)
    for name in "7/notes.txt", "7/._0.png", ".DS_Store":
        Path("mine", name).write_text("no picture")
    model = mnistnn.load_model()
    data = mnistnn.load_data("mine", model.metadata.image_stats)
    predicted = {
        (path.parent.name, mnistnn.read_picture(path, model).digits[0].image.tobytes())
        for path in Path("mine").glob("*/[0-9].png")
    }
    assert {
        (name, image.tobytes()) for name, image in zip(data.train.names, data.train.images, strict=True)
    } == predicted
    assert data.test is None


def test_train_and_test_folders_in_a_models_style():
    fill("mine/train", "47", 3)
    fill("mine/Test", "7", 2)
    data = mnistnn.load_data("mine", ImageStats((40, 32), extent=0.5))
    assert (data.train.images.shape, data.train.classes) == ((6, 40, 32), ("4", "7"))
    assert data.test.names.tolist() == ["7", "7"]
    assert ImageStats.of(data.train.images).extent == 0.5


def test_a_class_may_be_called_train():
    fill("mine", "12", 1)
    Path("mine/1").rename("mine/train")
    assert mnistnn.load_data("mine").train.classes == ("2", "train")


def test_faults_are_named():
    Path("mine").mkdir()
    Image.new("L", (50, 50), 255).save("mine/blank.png")
    with pytest.raises(MnistnnError, match="folder of its name"):
        mnistnn.load_data("mine")
    fill("mine", "3", 3)
    with pytest.warns(MnistnnWarning, match=r"left out blank\.png"):
        assert len(mnistnn.load_data("mine").train) == 3
    Path("mine/blank.png").rename("mine/3/blank.png")
    Path("mine/3/bad.png").write_text("no picture")
    Path("mine/8").mkdir()
    Path("mine/8/scan.pdf").write_text("%PDF")
    with pytest.warns(MnistnnWarning) as told:
        assert len(mnistnn.load_data("mine").train) == 3
    for part in "blank.png", "bad.png is not", "scan.pdf", "no class 8":
        assert part in " ".join(str(each.message) for each in told)


def xray(rng, size):
    smooth = ndimage.gaussian_filter(rng.random((size, size)), size / 8)
    return Image.fromarray(
        np.interp(smooth, (smooth.min(), smooth.max()), np.sort(rng.integers(0, 60, 2)) + np.array([0, 190])).astype(
            np.uint8
        )
    )


def shape(rng, size):
    picture = Image.new("RGB", (size, size), tuple(rng.integers(0, 256, 3).tolist()))
    ImageDraw.Draw(picture).ellipse(
        (size // 5, size // 5, size * 0.8, size * 0.8), tuple(rng.integers(0, 256, 3).tolist())
    )
    return picture


def sign(rng, size):
    picture = Image.new("L", (size, size))
    for row in rng.choice(np.arange(5, size - 5, 5), rng.integers(1, 3), replace=False).tolist():
        ImageDraw.Draw(picture).line((0, row, size, row), 255)
    return picture


def to_the_edges(rng, size):
    return Image.fromarray((np.asarray(xray(rng, size)) > 110) * np.uint8(255))


@pytest.mark.filterwarnings("ignore:.*negatives")
@pytest.mark.parametrize(
    ("draw", "size"), [(xray, 28), (xray, 200), (shape, 32), (shape, 150), (sign, 45), (to_the_edges, 28)]
)
def test_pictures_that_are_a_data_set_are_kept_as_they_are(draw, size):
    rng = np.random.default_rng(0)
    pictures = [draw(rng, size) for _ in range(20)]
    for index, picture in enumerate(pictures):
        Path(f"set/all/{index // 10}").mkdir(parents=True, exist_ok=True)
        picture.save(f"set/all/{index // 10}/{index:02}.png")
    shutil.make_archive("set", "zip", "set")
    wanted = [np.asarray(picture.convert("L").resize((64, 64) if size > 128 else picture.size)) for picture in pictures]
    for source in "set/all", "set.zip":
        assert np.array_equal(mnistnn.load_data(source).train.images, wanted)
    stats = mnistnn.Training.prepare("dense", "set/all", epochs=1).model.metadata.image_stats
    assert np.array_equal(mnistnn.load_data("set/all", stats).train.images, wanted)
    opened = [open_picture(picture) for picture in pictures]
    assert np.array_equal(kept_whole(opened, stats, None, Changes()), wanted)
    assert np.array_equal([kept_whole([each], stats, None, Changes())[0] for each in opened], wanted)


def inputs_by_command(folder):
    """The test pictures as `train`, then `evaluate` and `visualize`, and then `predict` give them to the network."""
    training = mnistnn.Training.prepare("dense", folder, epochs=1)
    training.model.save("model.npz")
    model = mnistnn.load_model("model.npz")
    evaluated = mnistnn.evaluate(model).exam.split
    read = [mnistnn.read_picture(Path(folder, place), model).digits for place in evaluated.places]
    assert mnistnn.evaluate(model, f"{folder}/train").exam.kind == "training"
    return training.plan.dataset.test.images, evaluated.images, read


@pytest.mark.parametrize("kind", ["photos", "x-rays", "16 bits", "dark on white"])
def test_a_file_is_the_same_input_in_every_command(mnist, kind):
    rng = np.random.default_rng(1)
    digits = iter(mnist.train.images)
    draw = {
        "photos": lambda name: pages.photo(pages.written(name, rng, (200, 150), 90)[0], rng),
        "x-rays": lambda name: xray(rng, int(rng.integers(130, 150))),
        "16 bits": lambda name: Image.fromarray(np.asarray(xray(rng, 20)) * np.uint16(int(name) ** 2)),
        "dark on white": lambda name: Image.fromarray(~next(digits)),
    }[kind]
    for split, name, index in product(["train", "test"], "37", range(5)):
        Path("set", split, name).mkdir(parents=True, exist_ok=True)
        draw(name).save(f"set/{split}/{name}/{index}.png")
    trained, evaluated, read = inputs_by_command("set")
    assert np.array_equal(trained, evaluated)
    assert np.array_equal([digit.image for (digit,) in read], trained)
    if kind == "16 bits":  # dim stays dim
        assert trained[:5].max() < trained[5:].max(axis=(1, 2)).min() / 3


@pytest.mark.parametrize(("size", "names"), [(48, ["scratch", "crack"]), (48, "01"), (200, "01")])
def test_pictures_of_parts_are_not_cut_down_to_their_scratches(size, names):
    rng = np.random.default_rng(0)
    for name, index in product(names, range(8)):
        picture = Image.fromarray(np.uint8(rng.normal(150, 2, (size, size))))
        if name != "0":  # the good parts have none
            ImageDraw.Draw(picture).line(rng.integers(5, size - 5, 4).tolist(), 40, width=size // 24)
        Path("parts", name).mkdir(parents=True, exist_ok=True)
        picture.save(f"parts/{name}/{index}.png")
    assert "cropped" not in mnistnn.load_data("parts").train.description


def test_fine_tuning_learns_an_odd_hand_and_keeps_the_rest(mnist):
    fill("mine/train", "47", 12, ImageOps.mirror)
    fill("mine/test", "47", 15, ImageOps.mirror)
    start, own = mnistnn.load_model(), mnistnn.load_data("mine").test
    tuned = mnistnn.train(data="mine", start=start)
    before, after = ((model.predict(own.images) == own.labels).mean() for model in (start, tuned))
    assert after > max(before + 0.2, 0.7)
    assert (tuned.positions(mnist.test.images[:2000]) == mnist.test.labels[:2000]).mean() > 0.97


def test_drawn_digits_look_like_their_labels_to_a_model_of_mnist(mnist, weights):
    known = mnist.train.take(slice(300)).matched_to(["7", "2", "0"])
    more = with_drawn_digits(known, 300, ImageStats(), np.random.default_rng(0))
    again = with_drawn_digits(known, 300, ImageStats(), np.random.default_rng(0))
    np.testing.assert_array_equal(more.images, again.images)
    np.testing.assert_array_equal(more.images[: len(known)], known.images)
    drawn = more.take(slice(len(known), None))
    assert len(drawn) == 300
    assert (mnistnn.load_model(weights("fast")).predict(drawn.images) == drawn.labels).mean() > 0.5


def test_drawing_needs_digits(mnist):
    animals = Split(mnist.test.images[:2], np.array([0, 1]), ("cat", "dog"))
    with pytest.raises(MnistnnError, match="cat, dog"):
        with_drawn_digits(animals, 1, ImageStats(), np.random.default_rng(0))


def test_every_page_of_a_tiff_and_an_avif_is_an_image():
    rng = np.random.default_rng(0)
    first, *others = (Image.fromarray(rng.integers(256, size=(20, 20), dtype=np.uint8)) for _ in range(3))
    for name in "ab":
        Path("mine", name).mkdir(parents=True)
    first.save("mine/a/three.TIF", save_all=True, append_images=others)
    first.save("mine/b/one.avif")
    for source in "mine", shutil.make_archive("packed", "zip", "mine"):
        train = mnistnn.load_data(source, pixels=(0, 255)).train
        assert train.names.tolist() == ["a", "a", "a", "b"]
        np.testing.assert_array_equal(train.images[:3], [first, *others])
