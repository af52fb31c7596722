import csv
import json
import os
import resource
import signal
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import psutil
import pytest
from files_for_tests import write_idx_folder

import mnistnn
from mnistnn.sweep.verdicts import Row, verdicts
from mnistnn.views.sweep_plot import plot_sweep

SMALL = ["sweep", "--data", "small", "--seeds", "2"]
SWEEP = [*SMALL, "--config", "lenet5", "--set", "lr=0.05,0.00001,1e30", "--set", "epochs=5", "--json"]
ENDLESS = [*SMALL, "--set", "epochs=1,100000", "--set", "hidden=10", "--jobs", "2"]


@pytest.fixture(autouse=True)
def small(mnist, private_folders):
    write_idx_folder("small", mnist.train.take(slice(1200)), splits=["train"])
    write_idx_folder("small", mnist.test.take(slice(300)), splits=["t10k"])


def rows(result):
    return [json.loads(line) for line in result.stdout.splitlines()]


def test_a_sweep_scores_on_validation_and_hands_over_its_winner(cli, monkeypatch):
    monkeypatch.setenv("HOME", str(Path.cwd()))
    best, slow, wild = rows(cli(*SWEEP))
    assert [row["verdict"] for row in (best, slow, wild)] == ["best", "worse", "diverged"]
    assert (wild["setting"], wild["scores"], wild["mean"]) == ({"lr": 1e30, "epochs": 5}, [None, None], None)

    alone = [mnistnn.train("lenet5", "small", seed=seed, validation=200, epochs=5) for seed in (0, 1)]
    assert best["scores"] == [model.metadata.history[-1].validation for model in alone]
    assert best["mean"] == np.mean(best["scores"])
    assert [row["performance"] for row in (best, slow, wild)] == [mnistnn.evaluate(alone[0]).performance, None, None]

    with Path("sweep/sweep.csv").open() as file:
        assert [row["mean"] for row in csv.DictReader(file)] == [str(best["mean"]), str(slow["mean"]), ""]
    assert Path("sweep/sweep.png").read_bytes().startswith(b"\x89PNG")
    assert 'source = "~/small"' in Path("sweep/best.toml").read_text()
    assert "1,200 images of small" in cli("train", "--config", "sweep/best.toml").stderr
    told = cli(*SWEEP[:-1])
    assert "6 are already done" in told.stderr
    assert "really better than: lr=1e-05" in told.stdout
    assert not list(Path("sweep").glob("*.1.*"))  # the same results leave no numbered copies


def test_a_setting_that_changes_nothing_is_called_noise(cli):
    told = cli(
        "sweep", "--data", "small", "--set", "hidden=30", "--set", "epochs=1", "--set", "lr=0.1,0.1001", "--jobs", 1
    )
    assert "could be noise" in told.stdout


def test_any_recipe_key_can_be_swept(cli):
    grid = ["dropout=0,0.4", "layers.1.kernel=[3,5]", "momentum=0.5", "augment.mirror=true", "epochs=1"]
    options = [f"--set={setting}" for setting in grid]
    assert len(rows(cli(*SMALL, "--config", "lenet5", *options, "--seeds", 1, "--jobs", 1, "--json"))) == 2
    recipes = [mnistnn.load_model(path).metadata.recipe for path in Path().glob("sweep/runs/*.npz")]
    assert sorted(max(getattr(layer, "rate", 0) for layer in recipe.layers) for recipe in recipes) == [0, 0.4]
    for recipe in recipes:
        assert (recipe.layers[0].kernel, recipe.optimizer.momentum, recipe.augment.mirror) == ([3, 5], 0.5, True)


def simulated(rng, accuracies, seeds):
    """A row for each accuracy. Some images are hard for all, and some seeds are luckier than others."""
    hardness = rng.logistic(size=2000)
    edges = (np.log(p / (1 - p)) + rng.normal(0, 0.15, (seeds, 1)) for p in accuracies)
    return [Row({}, None, list(hardness + rng.normal(0, 0.3, (seeds, 2000)) < edge), 0) for edge in edges]


@pytest.mark.parametrize(("settings", "seeds"), [(4, 2), (4, 3), (8, 5)])
def test_identical_settings_are_rarely_called_worse(settings, seeds):
    rng = np.random.default_rng(0)
    assert np.mean(["worse" in verdicts(simulated(rng, [0.9] * settings, seeds)) for _ in range(500)]) <= 0.05
    assert np.mean([verdicts(simulated(rng, [0.9] * 3 + [0.8], 5))[-1] == "worse" for _ in range(30)]) > 0.9


def plotted(*settings):
    """The axes for settings that score 10%, 20% and so on."""
    results = [Row(setting, None, [np.arange(10) <= i] * 2, 0) for i, setting in enumerate(settings)]
    return plot_sweep(list(zip(results, verdicts(results), strict=True)), 10).axes[0]


def means(axes):
    return [np.array(bars.lines[0].get_xydata()).round(6).tolist() for bars in axes.containers]


def test_one_number_is_plotted_against_the_score():
    axes = plotted(*({"epochs": 1, "lr": lr} for lr in (0.1, 0.001, 0.01)))
    assert (axes.get_xlabel(), axes.get_xscale()) == ("lr", "log")
    assert means(axes) == [[[0.001, 20], [0.01, 30], [0.1, 10]]]
    assert plotted(*({"dropout": rate} for rate in (0, 0.01, 0.5))).get_xscale() == "linear"


def test_a_second_setting_gets_a_line_for_each_value():
    axes = plotted(*({"lr": lr, "epochs": epochs} for lr in (0.1, 0.2) for epochs in (1, 2, 3)))
    assert means(axes) == [[[1, 10], [2, 20], [3, 30]], [[1, 40], [2, 50], [3, 60]]]
    assert ([bars.get_label() for bars in axes.containers], axes.get_xscale()) == (["lr=0.1", "lr=0.2"], "linear")


def test_settings_that_are_no_numbers_are_ranked():
    axes = plotted({"hidden": 5}, {"hidden": [5, 5]})
    assert [label.get_text() for label in axes.get_yticklabels()] == ["hidden=5x5", "hidden=5"]


@pytest.fixture
def busy():
    """A sweep that has finished a run and is far from done, and its child processes."""
    command = [sys.executable, "-m", "mnistnn", *ENDLESS]
    with psutil.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        while len(list(Path().glob("sweep/runs/*.json"))) < 2 and process.poll() is None:
            time.sleep(0.05)
        children = process.children()
        yield process, children
        for each in (process, *children):
            if each.is_running():
                each.kill()


def test_a_killed_worker_ends_the_sweep_with_a_message(busy):
    process, children = busy
    max(children, key=lambda child: child.cpu_times().user).kill()
    _, said = process.communicate(timeout=60)
    assert (process.returncode, said.splitlines()[1:]) == (1, [said.splitlines()[-1]])
    assert "A worker process was killed" in said


def test_a_killed_sweep_takes_its_workers_with_it(busy):
    process, children = busy
    assert len(children) >= 2
    process.kill()
    process.communicate(timeout=60)  # the pipe stays open for as long as any child lives


def test_a_full_disk_ends_the_sweep_with_a_message(cli, mnist):
    def no_room():
        resource.setrlimit(resource.RLIMIT_FSIZE, (4096, 4096))

    write_idx_folder("small", mnist.train.take(slice(2000)), splits=["train"])  # more than joblib would send directly
    _, error = cli(*ENDLESS, status=1, preexec_fn=no_room).stderr.splitlines()
    assert error.startswith("Error: Cannot write sweep")


@pytest.mark.slow
def test_an_interrupted_sweep_goes_on_where_it_stopped(cli):
    command = [sys.executable, "-m", "mnistnn", *SWEEP, "--jobs", "2"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True, start_new_session=True) as process:
        while not list(Path().glob("sweep/runs/*.json")) and process.poll() is None:
            time.sleep(0.01)
        os.killpg(process.pid, signal.SIGINT)  # as Ctrl-C does: the workers get it too
        said = process.stderr.read()
    assert (process.returncode, "Traceback" in said) == (130, False)
    done = {path: path.stat().st_mtime_ns for path in Path().glob("sweep/runs/*.json")}
    assert 0 < len(done) < 6
    assert rows(cli(*SWEEP)) == rows(cli(*SWEEP, "--jobs", 1, "-o", "afresh"))
    assert done == {path: path.stat().st_mtime_ns for path in done}


@pytest.mark.slow
def test_a_single_dask_worker_does_the_runs_and_gives_the_same_results(cli):
    from distributed import Client, LocalCluster

    options = {"n_workers": 1, "threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": None}
    with LocalCluster(**options) as cluster, Client(cluster) as client:
        on_dask = rows(cli(*SWEEP, "--dask", cluster.scheduler_address, "-o", "dask"))
        assert list(client.run(lambda dask_worker: dask_worker.state.executed_count).values()) == [6]
    assert on_dask == rows(cli(*SWEEP))


@pytest.mark.parametrize(
    ("setting", "named"),
    [
        ("rl=1", "unknown key `rl`"),
        ("lr=nan", "lr"),
        ("hidden=9x9", "--config dense"),
        ("validation=5,9", "same images"),
    ],
)
def test_a_bad_setting_is_refused_before_any_run(cli, setting, named):
    assert named in cli("sweep", "--data", "small", "--set", setting, status=1).stderr
    assert not Path("sweep").exists()
