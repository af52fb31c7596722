import os
import shutil
import subprocess
import sys
from functools import cache

import pytest
from hypothesis import settings
from threadpoolctl import threadpool_limits

import mnistnn
from mnistnn.data.dataset import Dataset

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=60, database=None)
settings.load_profile("seeded")
threadpool_limits(1)  # the tests themselves fill the cores


@pytest.fixture(autouse=True)
def private_folders(tmp_path, monkeypatch):
    """Every test works in a folder of its own, with an empty data cache."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("MNISTNN_DATA", str(tmp_path / "cache"))


@pytest.fixture
def one_blas_thread(monkeypatch):
    """For scripts that a test starts. Their BLAS threads would spin against the other tests, many times slower."""
    monkeypatch.setenv("OPENBLAS_NUM_THREADS", "1")


@pytest.fixture(scope="session")
def mnist():
    return mnistnn.load_data("mnist")


@pytest.fixture(scope="session")
def weights(tmp_path_factory, mnist):
    """weights("fast") is the path of a model of that recipe, trained briefly and once only."""
    folder = tmp_path_factory.mktemp("weights")
    small = Dataset("mnist", lambda: mnist.train.take(slice(3000)), lambda: mnist.test)

    @cache
    def trained(recipe):
        settings = (
            {}
            if recipe == "lines"
            else {"epochs": 1 if recipe in ("book", "fashion") else 2, "drawn": 0, "validation": 0}
        )
        if recipe in ("dense", "fast", "accurate"):
            settings["batch_size"] = 128  # enough updates from so few images
        training = mnistnn.Training.prepare(recipe, small, **settings)
        list(training.run())
        training.finish(hurry=lambda: True)
        training.model.save(folder / f"{recipe}.npz")
        return folder / f"{recipe}.npz"

    return trained


@pytest.fixture(scope="session")
def cli():
    """cli("train", "--epochs", 1) runs the real command and checks its exit status."""

    def run(*arguments, status=0, env=(), encoding="utf-8", **options):
        result = subprocess.run(
            [sys.executable, "-m", "mnistnn", *map(str, arguments)],
            capture_output=True,
            encoding=encoding,
            env=os.environ | {"PYTHONIOENCODING": encoding} | dict(env),
            timeout=180,
            **options,
        )
        assert "Traceback" not in result.stderr, result.stderr
        assert result.returncode == status, result.stdout + result.stderr
        return result

    return run


@pytest.fixture(scope="session")
def program():
    """program("soffice") is that program's path. Without it the test is skipped, but never in CI."""

    def find(*names):
        path = next(filter(None, map(shutil.which, names)), None)
        if path is None:
            (pytest.fail if os.environ.get("CI") else pytest.skip)(f"{names[0]} is not installed")
        return path

    return find
