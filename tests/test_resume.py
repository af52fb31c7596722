"""A run that is stopped or killed ends, once resumed, with the very weights of one that was not."""

import random
import signal
import subprocess
import sys
import time
from itertools import islice
from pathlib import Path

import numpy as np
import pytest
from files_for_tests import write_table

import mnistnn
from mnistnn import MnistnnError, Training
from mnistnn.core.data_choice import DataChoice
from mnistnn.training.checkpoint import Checkpoints

pytestmark = pytest.mark.filterwarnings("ignore::mnistnn.core.errors.MnistnnWarning")
posix_only = pytest.mark.skipif(sys.platform == "win32", reason="sends POSIX signals")


def assert_same_file(found, wanted):
    with np.load(found) as first, np.load(wanted) as second:
        assert first.files == second.files
        for name in first.files:
            assert np.array_equal(first[name], second[name]), name


def finish(training, path):
    list(training.run())
    training.finish()
    training.model.save(path)


@pytest.mark.parametrize(
    ("recipe", "settings"),
    [
        ("book", {"epochs": 2, "rotate": 5, "per_class": 900, "hidden": 20}),
        ("book", {"epochs": 3, "per_class": 500, "hidden": 20}),
        ("dense", {"epochs": 4, "per_class": 300, "dropout": 0.2, "validation": 100}),
        pytest.param(
            "resnet", {"epochs": 3, "per_class": 10, "batch_size": 64, "validation": 20}, marks=pytest.mark.slow
        ),
        ("lines", {"samples": 300}),
        ("lenet5", {"epochs": 3, "per_class": 20, "drawn": 20, "start": "lenet5"}),
    ],
)
def test_stopping_twice_changes_nothing_whatever_the_cores(weights, monkeypatch, recipe, settings):
    monkeypatch.setattr("mnistnn.training.backprop._WORTH_A_PROCESS", 0)

    def prepare(threads):
        start = mnistnn.load_model(weights(settings["start"])) if "start" in settings else None
        return Training.prepare(recipe, seed=3, threads=threads, **settings | {"start": start})

    finish(whole := prepare(1), "whole.npz")
    job = Checkpoints(prepare(2), Path("parts.npz"), replaces=True)
    for threads in 1, 2:
        steps = job.training.run()
        list(islice(steps, whole.state.steps // 3))
        job.training.record()
        job.save()
        steps.close()
        assert not job.training.finished
        job = Checkpoints.resume(job.path, DataChoice(), threads)
    finish(job.training, "parts.npz")
    assert_same_file("parts.npz", "whole.npz")


OFTEN = "import mnistnn.cli, mnistnn.training.checkpoint as c; c.SECONDS_APART = 0.05; mnistnn.cli.main()"


def started(*arguments):
    """A command that writes a checkpoint every 50 ms, once it has written one."""
    partial = Path("w.partial.npz")
    before = partial.stat().st_ino if partial.exists() else None
    run = subprocess.Popen([sys.executable, "-c", OFTEN, "train", *arguments], stderr=subprocess.PIPE, text=True)
    while run.poll() is None and (partial.stat().st_ino if partial.exists() else None) == before:
        time.sleep(0.01)
    return run


@posix_only
@pytest.mark.parametrize("options", ["--config dense --epochs 5", "--config book --epochs 2 --hidden 50"])
@pytest.mark.slow
def test_runs_that_are_killed_at_random_moments(cli, options):
    cli("train", *options.split(), "-o", "whole.npz")
    moments = random.Random(options)
    arguments = [*options.split(), "-o", "w.npz"]
    for name in "SIGKILL", "SIGHUP", "SIGKILL":
        with started(*arguments) as run:
            time.sleep(moments.uniform(0, 0.1))
            run.send_signal(getattr(signal, name))
            said = run.communicate()[1]
        assert run.returncode == (130 if name == "SIGHUP" else -signal.SIGKILL), said
        assert ("finish it with --resume w.partial.npz" in said) == (name == "SIGHUP")
        arguments = ["--resume", "w.partial.npz", "--threads", str(moments.randint(1, 2))]
    assert "cannot change it" in cli("train", *arguments, "--epochs", 9, status=2).stderr
    assert "Saved w.npz" in cli("train", *arguments).stdout
    assert_same_file("w.npz", "whole.npz")
    assert sorted(path.name for path in Path().glob("*.npz")) == ["w.npz", "whole.npz"]


def test_other_data_and_finished_weights_are_refused(mnist, weights):
    write_table("t.csv", mnist.train.take(slice(50)))
    job = Checkpoints(Training.prepare("dense", "t.csv"), Path("w.npz"), replaces=True)
    next(job.training.run())
    job.save()
    write_table("t.csv", mnist.train.take(slice(1, 51)))
    for path in job.path, weights("dense"):
        with pytest.raises(MnistnnError, match="use --from"):
            Checkpoints.resume(path, DataChoice(), None)


def test_another_runs_checkpoint_is_kept(mnist):
    jobs = [Checkpoints(Training.prepare("dense", mnist, per_class=2), Path("w.npz"), replaces=True) for _ in range(2)]
    jobs[0].save()
    jobs[1].discard()
    jobs[1].save()
    jobs[1].save()
    assert sorted(path.name for path in Path().glob("*.npz")) == ["w.partial.1.npz", "w.partial.npz"]


INTERRUPTED_CALIBRATION = """
import signal, mnistnn.cli, mnistnn.training.run as run
calibrate = run.calibrate
run.calibrate = lambda *arguments: (signal.raise_signal(signal.SIGINT), calibrate(*arguments))[1]
mnistnn.cli.main()
"""


def test_ctrl_c_during_calibration_is_no_success(cli, mnist):
    write_table("t.csv", mnist.train.take(slice(100)))
    options = ["train", "--config", "dense", "--data", "t.csv", "--epochs", "20"]
    assert subprocess.run([sys.executable, "-c", INTERRUPTED_CALIBRATION, *options]).returncode == 130
    assert not Path("weights.npz").exists()
    cli("train", "--resume", "weights.partial.npz")
    cli(*options, "-o", "whole.npz")
    assert_same_file("weights.npz", "whole.npz")


@posix_only
def test_a_full_disk_shows_before_the_training(cli):
    resource = pytest.importorskip("resource")
    said = cli("train", status=1, preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (100_000,) * 2)).stderr
    assert "Cannot write weights.npz" in said
    assert "epoch" not in said


def test_min_score(cli):
    options = ["train", "--config", "dense", "--per-class", 20, "--epochs", 20]
    cli(*options, "--min-score", 0.5)
    assert "below --min-score 0.99" in cli(*options, "--min-score", 0.99, "-o", "poor.npz", status=1).stderr
    assert Path("poor.npz").exists()
