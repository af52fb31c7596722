"""Data that is sorted, scarce, tiny, uneven or repeated gives what MNIST's own form would."""

import numpy as np
import pytest
from PIL import Image

import mnistnn
from mnistnn import Dataset, Training
from mnistnn.core.errors import MnistnnWarning
from mnistnn.data.dataset import Split
from mnistnn.model.recipe import recipe_names

pytestmark = pytest.mark.filterwarnings("ignore::mnistnn.core.errors.MnistnnWarning")


def accuracy(model, split):
    return (model.positions(split.images) == split.positions).mean()


def test_rows_sorted_by_class_teach_as_much_as_mixed_ones(mnist):
    mixed = mnist.train.take(slice(5000))
    by_class = mixed.take(np.argsort(mixed.labels))
    assert accuracy(mnistnn.train("book", Dataset("sorted", lambda: by_class), epochs=2), mnist.test) > 0.88


def test_the_first_images_of_each_class_are_mixed_too(mnist):
    assert accuracy(mnistnn.train("book", mnist, per_class=1500, epochs=1), mnist.test) > 0.9


def test_a_subsample_is_not_fooled_by_classes_in_rotation(mnist):
    cycling = Split(mnist.train.images[:2000], np.arange(2000) % 10, mnist.train.classes)
    assert len(set(cycling.subsample(200).labels)) == 10


@pytest.mark.parametrize(("recipe", "floor"), [("book", 0.65), ("dense", 0.65), ("fast", 0.75)])
@pytest.mark.slow
def test_few_images_get_more_epochs_and_honest_confidence(mnist, recipe, floor):
    few = mnist.train.take(slice(30_000, None)).first_per_class(12)
    with pytest.warns(MnistnnWarning, match="With only 120 images"):
        model = mnistnn.train(recipe, Dataset("few", lambda: few))
    probabilities = model.probabilities(mnist.test.images)
    confidence, right = probabilities.max(axis=1), probabilities.argmax(axis=1) == mnist.test.labels
    assert right.mean() > floor
    assert right[confidence >= 0.9].mean() > 0.9
    assert confidence.mean() == pytest.approx(right.mean(), abs=0.1)


def test_epochs_that_are_asked_for_are_kept_to(mnist):
    assert Training.prepare("fast", mnist, per_class=12, epochs=3).plan.length == 360


@pytest.mark.parametrize("recipe", [name for name in recipe_names() if name != "handwriting"])
@pytest.mark.parametrize("shape", [(1, 4), (8, 8), (16, 16), (20, 30)])
def test_every_built_in_recipe_takes_small_images(recipe, shape):
    images = np.random.default_rng(0).integers(0, 256, (20, *shape), np.uint8)
    split = Split(images, np.arange(20) % 2, ("4", "5"))
    next(Training.prepare(recipe, Dataset("tiny", lambda: split)).run())


def test_a_cnn_learns_8x8_images_and_says_that_it_shrank(mnist):
    some = mnist.train.take(slice(2500))
    images = np.array([Image.fromarray(image[2:26, 2:26]).reduce(3) for image in some.images])
    train, test = Split(images, some.positions, some.classes).hold_out(500)
    with pytest.warns(MnistnnWarning, match="only 8x8"):
        mnistnn.train("fast", Dataset("tiny", lambda: train)).save("tiny.npz")
    assert accuracy(mnistnn.load_model("tiny.npz"), test) > 0.92


def test_a_rare_class_is_learnt_and_named(mnist):
    some = mnist.train.take(slice(20_000))
    uneven = some.take((some.positions != 8) | (np.cumsum(some.positions == 8) <= 20))
    with pytest.warns(MnistnnWarning, match=r"Rare classes .* 8 \(20 images"):
        model = mnistnn.train("book", Dataset("uneven", lambda: uneven), epochs=2)
    assert accuracy(model, mnist.test.take(mnist.test.labels == 8)) > 0.25


def test_copies_of_validation_images_are_not_trained_on(mnist):
    copied = mnist.train.take(np.random.default_rng(0).permutation(1000) % 200)
    plan = Training.prepare("dense", Dataset("copied", lambda: copied), validation=102).plan
    assert (len(plan.validation), len(plan.train)) == (102, 895)
    assert not {image.tobytes() for image in plan.train.images} & {image.tobytes() for image in plan.validation.images}


def test_hashes_tell_images_apart_by_one_pixel_and_never_change():
    images = np.eye(15, dtype=np.uint8).reshape(15, 3, 5) * 128
    hashes = Split(images, np.zeros(15), ("a",)).hashes
    assert len(set(hashes.tolist())) == 15
    assert hashes[6] == 8217449712387620864  # stored in users' weights files


@pytest.mark.parametrize(("per_class", "settings", "epochs"), [(5, {}, 200), (100, {}, 25), (100, {"epochs": 60}, 60)])
def test_a_fold_of_a_long_run_makes_half_the_minimum_of_updates(mnist, per_class, settings, epochs):
    plan = mnistnn.Training.prepare("fast", mnist, per_class=per_class, **{"min_updates": 200} | settings).plan
    assert plan.for_fold(plan.distinct, np.random.default_rng(0)).epochs == epochs
