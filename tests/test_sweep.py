import csv
import json
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest
from files_for_tests import write_idx_folder

import mnistnn

SWEEP = ["sweep", "--config", "lenet5", "--data", "small", "--set", "lr=0.05,0.00001,1e30", "--seeds", "2", "--json"]


@pytest.fixture(autouse=True)
def small(mnist, private_folders):
    write_idx_folder("small", mnist.train.take(slice(1200)), splits=["train"])
    write_idx_folder("small", mnist.test.take(slice(300)), splits=["t10k"])


def rows(result):
    return [json.loads(line) for line in result.stdout.splitlines()]


def test_a_sweep_scores_on_validation_and_hands_over_its_winner(cli):
    best, slow, wild = rows(cli(*SWEEP))
    assert [row["verdict"] for row in (best, slow, wild)] == ["best", "worse", "diverged"]
    assert (wild["setting"], wild["scores"], wild["mean"]) == ({"lr": 1e30}, [None, None], None)

    alone = [mnistnn.train("lenet5", "small", seed=seed, validation=200) for seed in (0, 1)]
    assert best["scores"] == [model.metadata.history[-1].validation for model in alone]
    assert best["mean"] == np.mean(best["scores"])
    assert [row["performance"] for row in (best, slow, wild)] == [mnistnn.evaluate(alone[0]).performance, None, None]

    with Path("sweep/sweep.csv").open() as file:
        assert [row["mean"] for row in csv.DictReader(file)] == [str(best["mean"]), str(slow["mean"]), ""]
    assert Path("sweep/sweep.png").read_bytes().startswith(b"\x89PNG")
    assert "1,200 images of small" in cli("train", "--config", "sweep/best.toml").stderr
    told = cli(*SWEEP[:-1])
    assert "6 are already done" in told.stderr
    assert "really better than: lr=1e-05" in told.stdout


def test_a_setting_that_changes_nothing_is_called_noise(cli):
    told = cli(
        "sweep", "--data", "small", "--set", "hidden=30", "--set", "epochs=1", "--set", "lr=0.1,0.1001", "--jobs", 1
    )
    assert "could be noise" in told.stdout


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


def test_dask_gives_the_same_results(cli):
    from distributed import Client, LocalCluster

    options = {"n_workers": 2, "threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": None}
    with LocalCluster(**options) as cluster, Client(cluster) as client:
        on_dask = rows(cli(*SWEEP, "--dask", cluster.scheduler_address, "-o", "dask"))
        assert all(client.run(lambda: "mnistnn.training.sweep" in sys.modules).values())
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
