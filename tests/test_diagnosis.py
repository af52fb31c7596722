"""A failed run is told the cause that can be measured, and the advice works when it is followed."""

import re
import shlex

import pytest

import mnistnn
from mnistnn import Dataset, MnistnnError, Training
from mnistnn.cli.common import setting_value


@pytest.fixture(scope="module")
def data(mnist):
    return Dataset("mnist", lambda: mnist.train.take(slice(12_000)), lambda: mnist.test.take(slice(1000)))


def stack(depth, activation):
    return [*[{"type": "dense", "units": 32}, {"type": activation}] * depth, {"type": "dense"}]


def findings_of(recipe, data, settings):
    training = Training.prepare(recipe, data, **settings)
    try:
        list(training.run())
        return " ".join(training.finish())
    except MnistnnError as error:
        return str(error)


@pytest.mark.parametrize(
    ("recipe", "settings", "cause"),
    [
        ("dense", {"layers": stack(8, "sigmoid"), "optimizer.type": "sgd"}, "gradients vanish"),
        ("dense", {"layers": stack(8, "sigmoid")}, "gradients vanish"),
        ("dense", {"layers": stack(20, "relu")}, "initial weights .* too small"),
        ("dense", {"layers": stack(20, "relu"), "init": "uniform", "lr": 1e-4}, "initial weights .* too large"),
        ("dense", {"init": "uniform", "lr": 1e-5}, "initial weights .* too large"),
        ("dense", {"init": "zeros"}, "initial weights .* all zero"),
        ("book", {"init": "uniform"}, "initial weights .* too large"),
    ],
)
@pytest.mark.slow
def test_the_cause_is_named_and_its_cure_works(data, recipe, settings, cause):
    settings = settings | ({"epochs": 2, "batch_size": 128} if recipe == "dense" else {"epochs": 1, "per_class": 300})
    said = findings_of(recipe, data, settings)
    assert re.search(cause, said), said
    assert "steps were too large" not in said
    words = shlex.split(re.search(r"trial with (.*) got", said)[1])
    for option, value in zip(words[::2], words[1::2], strict=True):
        key, _, value = (f"lr={value}" if option == "--lr" else value).partition("=")
        settings[key] = setting_value(value)
    training = Training.prepare(recipe, data, **settings)
    list(training.run())
    assert mnistnn.evaluate(training.model, data).performance > 0.6


def test_guessing_among_ten_equal_classes_gets_a_tenth(data):
    assert "guessing gets 10%" in findings_of(
        "dense", data, {"per_class": 100, "epochs": 1, "init": "zeros", "validation": 10}
    )
