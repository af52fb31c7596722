"""Worker processes: they do their share, and nothing that happens to them changes the result."""

import os
import signal
import subprocess
import sys
import threading
import time
from functools import partial
from pathlib import Path
from unittest.mock import Mock

import numpy as np
import psutil
import pytest
from threadpoolctl import threadpool_info, threadpool_limits

import mnistnn
from mnistnn import Training
from mnistnn.parallel import threads
from mnistnn.parallel.pool import BackOff, Pool
from mnistnn.parallel.worker import Worker
from mnistnn.training.loop import Batch, compute_gradients
from mnistnn.training.optimizer import recipe_optimizer
from mnistnn.training.parallel import InShards, ShardTask, sharing_work
from mnistnn.training.shared_update import RepeatableUpdate

posix_only = pytest.mark.skipif(sys.platform == "win32", reason="sends POSIX signals")
SHORT_RUNS = {"book": {"epochs": 1, "per_class": 1500}, "fast": {"samples": 20_000}, "dense": {"samples": 30_000}}


def until(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


@pytest.fixture
def requests(monkeypatch):
    """The workers that were asked, once for each request. They are waited for and never paused: no clock matters."""
    asked = []
    begin, assign = Worker.begin, Worker.assign

    def assign_and_wait(worker, *buffers):
        assign(worker, *buffers)
        until(lambda: worker.is_ready() or worker.process.poll() is not None)

    monkeypatch.setattr(Worker, "assign", assign_and_wait)
    monkeypatch.setattr(Worker, "begin", lambda worker, *request: (asked.append(worker), begin(worker, *request)))
    monkeypatch.setattr(BackOff, "record", lambda *times, **named: None)
    monkeypatch.setattr("mnistnn.training.backprop._WORTH_A_PROCESS", 0)
    return asked


def trained(recipe, mnist, cores):
    training = Training.prepare(recipe, mnist, threads=cores, min_updates=0, **SHORT_RUNS[recipe])
    list(training.run())
    return b"".join(array.tobytes() for array in training.model.network.arrays.values())


@pytest.fixture(scope="module")
def alone(mnist):
    return {recipe: trained(recipe, mnist, cores=1) for recipe in SHORT_RUNS}


@pytest.mark.parametrize("recipe", SHORT_RUNS)
def test_a_run_is_the_same_with_workers_even_if_they_print(mnist, alone, requests, monkeypatch, tmp_path, recipe):
    Path("sitecustomize.py").write_text("print('.' * 5000, flush=True); print('and this is flushed later')")
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(time, "thread_time", lambda: 0.0)  # on Windows it hardly ticks
    assert trained(recipe, mnist, cores=2) == alone[recipe]
    assert len(requests) > 50


@posix_only
@pytest.mark.parametrize("recipe", SHORT_RUNS)
@pytest.mark.parametrize(
    ("fate", "at_request"),
    [
        ("SIGKILL", 20),
        pytest.param("SIGKILL", 21, marks=pytest.mark.slow),
        pytest.param("SIGSTOP", 21, marks=pytest.mark.slow),
    ],
)
def test_a_run_is_the_same_if_a_worker_dies_or_hangs(mnist, alone, requests, monkeypatch, recipe, fate, at_request):
    begin = Worker.begin

    def begin_and_strike(worker, *request):
        begin(worker, *request)
        if len(requests) == at_request:
            time.sleep(0.0002)  # some way into the task
            worker.process.send_signal(getattr(signal, fate))

    monkeypatch.setattr(Worker, "begin", begin_and_strike)
    assert trained(recipe, mnist, cores=2) == alone[recipe]
    assert at_request <= len(requests) <= at_request + 1


def test_a_run_is_the_same_where_no_worker_can_start(mnist, alone, requests, monkeypatch):
    monkeypatch.setattr(sys, "executable", "no such program")
    assert trained("fast", mnist, cores=2) == alone["fast"]
    assert not requests


@posix_only
@pytest.mark.parametrize("bytes_short", [1, 1_000_000])
def test_a_nearly_full_temporary_folder_means_no_workers(bytes_short):
    script = f"""
import resource
from mnistnn.parallel.pool import Pool
with Pool(2) as pool:
    size = len(pool.start(1, 1_000_000, 0).bytes)
resource.setrlimit(resource.RLIMIT_FSIZE, (size - {bytes_short},) * 2)
with Pool(2) as pool:
    print(pool.start(1, 1_000_000, 0), pool.workers, pool.submit(sum, [1, 2])())
"""
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "None [] 3\n"


@pytest.mark.parametrize("kind", ["adamw", "sgd", "muon"])
def test_an_update_that_was_cut_off_can_be_repeated(mnist, kind):
    once, twice = (Training.prepare("resnet", mnist, per_class=3, **{"optimizer.type": kind}).model for _ in range(2))
    plain = optimizer_of(once)()
    update = RepeatableUpdate(optimizer_of(twice)().parts)
    batch = Batch(mnist.train.images[:8], mnist.train.labels[:8], 1 / 8)
    for number in range(1, 4):
        gradients = compute_gradients(once.network, once.loss, batch, np.random.default_rng(number)).gradients
        plain.step(gradients, 0.5)
        needed = [gradients[part.name][part.rows] for part in update.parts]
        with pytest.raises(ValueError, match="shorter"):
            update(needed[: len(needed) // 2], 0.5, number)
        update(needed, 0.5, number)
    for name, array in once.network.arrays.items():
        assert np.array_equal(array, twice.network.arrays[name]), name


def with_process_id(network, loss, batch, rng):
    step = compute_gradients(network, loss, batch, rng)
    return step._replace(losses=np.full_like(step.losses, os.getpid()))


def optimizer_of(model):
    return partial(recipe_optimizer, model.network, model.metadata.recipe.optimizer, 0.01)


@pytest.mark.parametrize("recipe", ["accurate", "resnet"])
def test_two_workers_see_the_current_weights_and_give_our_own_gradients(mnist, requests, recipe):
    model, plain = (Training.prepare(recipe, mnist, per_class=3).model for _ in range(2))
    own_arrays = model.network.arrays
    batch = Batch(mnist.train.images[:23], mnist.train.labels[:23], 1 / 23)
    task = ShardTask(with_process_id, model.network, model.loss)
    plain_shards = InShards(ShardTask(compute_gradients, plain.network, plain.loss), 5, Pool(1))
    plain_optimizer = optimizer_of(plain)()
    with Pool() as pool, sharing_work(pool, 2, task, optimizer_of(model), batch.take(slice(5))) as optimizer:
        for seed in range(3):
            step = InShards(task, 5, pool)(model.network, model.loss, batch, np.random.default_rng(seed))
            assert len(set(step.losses.tolist())) == 3
            optimizer.step(step.gradients, 1.0)
            step = plain_shards(plain.network, plain.loss, batch, np.random.default_rng(seed))
            plain_optimizer.step(step.gradients, 1.0)
    for name, array in model.network.arrays.items():
        assert array is own_arrays[name]
        assert np.array_equal(array, plain.network.arrays[name]), name


@pytest.mark.parametrize(("settings", "needed"), [({"epochs": 1}, True), ({"samples": 1000}, False)])
def test_a_warmed_up_worker_is_the_one_that_works_and_is_ended_if_it_is_not_needed(mnist, settings, needed):
    pool = Pool(2)
    pool.warm_up("mnistnn.training.run")
    (worker,) = pool.workers
    steps = Training.prepare("fast", mnist, **settings).run(pool)
    next(steps)
    assert pool.workers == [worker] * needed
    steps.close()
    assert worker.process.poll() is not None


def test_time_spent_without_a_core_counts_as_waiting():
    pool = Pool(2)
    pool.workers = [Mock()]
    pool._tasks = [print]
    result = pool.submit(print)
    time.sleep(0.1)  # as when the worker has taken our core
    result()
    assert pool._back_off.paused_until > 0


def test_workers_that_cost_more_than_they_save_are_paused_for_longer_each_time():
    back_off = BackOff()
    back_off.record(worked=0.005, waited=0.001, now=1)
    back_off.record(worked=0.005, waited=0.008, now=2)  # what was saved makes up for one slow answer
    assert back_off.paused_until < 2
    back_off.record(worked=0.005, waited=0.02, now=3)
    first_pause = back_off.paused_until - 3
    back_off.record(worked=0.005, waited=0.02, now=4)
    assert back_off.paused_until - 4 > 2 * first_pause > 0
    back_off.record(worked=1, waited=0, now=5)
    back_off.record(worked=0, waited=0.1, now=6)  # a good spell is no credit for ever, but it resets the pause
    assert back_off.paused_until - 6 == pytest.approx(first_pause)


@pytest.mark.parametrize(
    ("files", "cores"),
    [
        ({}, 16),
        ({"cpu.max": "max 100000\n"}, 16),
        ({"cpu.max": "150000 100000\n"}, 2),
        ({"cpu.max": "6400000 100000\n"}, 16),
        ({"cpu/cpu.cfs_quota_us": "-1\n", "cpu/cpu.cfs_period_us": "100000\n"}, 16),
        ({"cpu/cpu.cfs_quota_us": "50000\n", "cpu/cpu.cfs_period_us": "100000\n"}, 1),
    ],
)
def test_the_count_of_cores_heeds_a_containers_quota(tmp_path, monkeypatch, files, cores):
    Path("cpu").mkdir()
    for name, text in files.items():
        Path(name).write_text(text)
    monkeypatch.setattr(threads, "CGROUP", tmp_path)
    monkeypatch.setattr(os, "process_cpu_count", lambda: 16)
    assert threads.core_count() == cores


def test_overlapping_runs_in_threads_give_the_callers_blas_its_threads_back(mnist):
    def blas_threads():
        return {library["num_threads"] for library in threadpool_info() if "numpy" in library["filepath"]}

    first, second = (Training.prepare("dense", mnist, per_class=3, threads=1).run() for _ in range(2))
    with threadpool_limits(2):
        before = blas_threads()
        for step in partial(next, first), partial(next, second), first.close:
            thread = threading.Thread(target=step)
            thread.start()
            thread.join()
        assert blas_threads() <= {1}
        second.close()
        assert blas_threads() == before


def busy_worker(run):
    """The worker of a command, once it has mapped the shared memory."""
    parent = psutil.Process(run.pid)
    until(parent.children)
    (worker,) = parent.children()
    until(lambda: "(deleted)" in Path(f"/proc/{worker.pid}/maps").read_text())
    return worker


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
@pytest.mark.parametrize("recipe", ["book", "fast"])
@pytest.mark.parametrize(
    ("to_worker", "to_parent"),
    [("SIGTERM", "SIGTERM"), ("SIGINT", "SIGINT"), pytest.param("SIGSTOP", "SIGINT", marks=pytest.mark.slow)],
)
def test_a_signal_to_the_whole_job_saves_what_was_learnt(recipe, to_worker, to_parent):
    command = [sys.executable, "-m", "mnistnn", "train", "--config", recipe, "--epochs", "500", "--threads", "2"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as run:
        worker = busy_worker(run)
        time.sleep(0.3)
        worker.send_signal(getattr(signal, to_worker))
        run.send_signal(getattr(signal, to_parent))
        said = run.communicate(timeout=60)[1]
    assert (run.returncode, "Traceback" in said) == (130, False), said
    assert mnistnn.load_model("weights.partial.npz").metadata.runs[-1].samples > 0
    assert not worker.is_running()


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_a_script_needs_no_main_guard_and_a_killed_run_leaves_nothing(tmp_path):
    Path("random.py").write_text("raise SystemExit  # a learner's file that hides a standard module")
    Path("temporary").mkdir()
    script = "import mnistnn; print('once', flush=True); mnistnn.train('accurate', threads=2)"
    Path("temporary/script.py").write_text(script)
    environment = os.environ | {"TMPDIR": str(tmp_path / "temporary")}
    with subprocess.Popen([sys.executable, "temporary/script.py"], stdout=subprocess.PIPE, env=environment) as run:
        worker = busy_worker(run)
        run.kill()
        assert run.stdout.read() == b"once\n"

    def gone():
        try:
            return worker.status() == psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return True

    until(gone)
    assert [path.name for path in Path("temporary").iterdir()] == ["script.py"]
