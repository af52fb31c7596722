"""Worker processes: they do their share, and nothing that happens to them changes the result."""

import os
import subprocess
import sys
import time
from contextlib import closing
from functools import partial
from pathlib import Path

import numpy as np
import pytest

from mnistnn import MnistnnError, Training
from mnistnn.core import processes
from mnistnn.training.loop import Batch, compute_gradients
from mnistnn.training.optimizer import NetworkOptimizer
from mnistnn.training.parallel import InParallel


def until(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


def with_process_id(network, loss, batch, rng):
    step = compute_gradients(network, loss, batch, rng)
    return step._replace(losses=np.full_like(step.losses, os.getpid()))


def optimizer_of(model):
    return partial(NetworkOptimizer.of, model.network, model.metadata.recipe.optimizer, 0.01)


@pytest.mark.parametrize(("recipe", "kind"), [("dense", "adamw"), ("dense", "sgd"), ("resnet", "muon")])
def test_an_update_is_the_same_whoever_makes_it(mnist, monkeypatch, recipe, kind):
    alone, shared = (Training.prepare(recipe, mnist, per_class=3, **{"optimizer.type": kind}).model for _ in range(2))
    batch, parallel = Batch(mnist.train.images[:8], mnist.train.labels[:8], 1 / 8), InParallel(compute_gradients, 4)
    monkeypatch.setattr("mnistnn.training.shared_update._WORTH_A_MESSAGE", 0)
    plain, resting = optimizer_of(alone)(), np.random.default_rng(0)
    with (
        closing(processes.Team()) as team,
        parallel.with_workers(team, 2, shared.network, shared.loss, batch, optimizer_of(shared)) as optimizer,
    ):
        until(lambda: all(worker.is_idle() for worker, _ in parallel.workers))
        monkeypatch.setattr(processes.Worker, "is_gaining", lambda worker: resting.random() < 0.5)
        for turn in range(8):
            step = compute_gradients(alone.network, alone.loss, batch, np.random.default_rng(turn))
            for each in plain, optimizer:
                each.step(step.gradients, 1 - turn / 8)
        assert all(share.job.any() for _, share, _ in optimizer.shares)
    for name, array in alone.network.arrays.items():
        assert np.array_equal(array, shared.network.arrays[name]), name


def test_a_warmed_up_worker_is_the_one_that_works_and_is_ended_if_it_is_not_needed(mnist):
    for settings, needed in ({"epochs": 1}, True), ({"samples": 1000}, False):
        team = processes.Team(2)
        team.warm_up("mnistnn.training.run")
        (worker,) = team._workers
        steps = Training.prepare("fast", mnist, **settings).run(team)
        next(steps)
        assert team._workers == [worker] * needed
        steps.close()
        assert worker._process.poll() is not None


@pytest.mark.parametrize("recipe", ["accurate", "resnet"])
def test_workers_see_the_current_weights_and_give_our_own_gradients(mnist, recipe):
    model = Training.prepare(recipe, mnist, per_class=3).model
    network, batch = model.network, Batch(mnist.train.images[:23], mnist.train.labels[:23], 1 / 23)
    alone, shared, own_arrays = InParallel(with_process_id, 5), InParallel(with_process_id, 5), network.arrays
    helped = set()

    def agree():
        network.arrays["conv1.weight"] *= 0.999
        ours, theirs = (each(network, model.loss, batch, np.random.default_rng(0)) for each in (alone, shared))
        assert all(np.array_equal(gradient, theirs.gradients[name]) for name, gradient in ours.gradients.items())
        assert np.array_equal(ours.right, theirs.right)
        helped.update(theirs.losses.tolist())
        return len(helped) == 3

    with (
        closing(processes.Team()) as team,
        shared.with_workers(team, 2, network, model.loss, batch, optimizer_of(model)),
    ):
        until(agree)
        os.kill(int(max(helped - {os.getpid()})), 9)
        for _ in range(3):
            agree()
        last = network.arrays["conv1.weight"].copy()
    assert np.array_equal(own_arrays["conv1.weight"], last)
    assert network.arrays["conv1.weight"] is own_arrays["conv1.weight"]


def test_a_worker_that_costs_more_than_it_saves_is_left_to_rest():
    with closing(processes.Team()) as team:
        (worker,) = team.hire(1, [])
        worker.assign(partial(time.sleep, 0.05))  # as if it had to wait for a core
        until(worker.is_idle)
        worker.start()
        assert worker.wait()
        assert not worker.is_idle()
        until(worker.is_idle)


def test_the_books_rule_stops_if_its_worker_dies_with_the_weights_half_changed(mnist, monkeypatch):
    real = processes.Worker.start
    monkeypatch.setattr(processes.Worker, "start", lambda worker: (worker._process.kill(), real(worker)))
    with pytest.raises(MnistnnError, match="worker process was killed"):
        list(Training.prepare("book", mnist, threads=2).run())


@pytest.mark.parametrize("recipe", ["fast", "book"])
def test_a_whole_run_is_the_same_with_workers_without_them_and_where_none_can_start(mnist, monkeypatch, recipe):
    started, real = [], processes.Worker.start
    monkeypatch.setattr(processes.Worker, "start", lambda worker, *task: (started.append(worker), real(worker, *task)))

    def trained(threads):
        training = Training.prepare(recipe, mnist, threads=threads, epochs=1)
        list(training.run())
        return b"".join(array.tobytes() for array in training.model.network.arrays.values())

    expected = trained(1)
    assert not started
    assert trained(2) == expected
    assert started
    monkeypatch.setattr(sys, "executable", "no such program")
    assert trained(2) == expected


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_a_script_needs_no_main_guard_and_a_killed_run_leaves_nothing(tmp_path):
    Path("random.py").write_text("raise SystemExit  # a learner's file that hides a standard module")
    Path("temporary").mkdir()
    script = "import mnistnn; print('once', flush=True); mnistnn.train('accurate', threads=2)"
    Path("temporary/script.py").write_text(script)
    environment = os.environ | {"TMPDIR": str(tmp_path / "temporary")}
    with subprocess.Popen([sys.executable, "temporary/script.py"], stdout=subprocess.PIPE, env=environment) as run:
        children = Path(f"/proc/{run.pid}/task/{run.pid}/children")
        until(children.read_text)
        worker = Path("/proc", children.read_text().split()[0])
        until(lambda: "(deleted)" in (worker / "maps").read_text())  # it has mapped the shared memory
        run.kill()
        assert run.stdout.read() == b"once\n"

    def gone():
        try:
            return "zombie" in (worker / "status").read_text()
        except OSError:
            return True

    until(gone)
    assert [path.name for path in Path("temporary").iterdir()] == ["script.py"]
