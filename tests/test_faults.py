"""Signals, full disks and other accidents: nothing is lost, and nobody sees a traceback."""

import os
import signal
import subprocess
import sys
import tracemalloc
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from files_for_tests import write_idx_folder

import mnistnn
from mnistnn.core.files import write_whole

resource = pytest.importorskip("resource", reason="needs POSIX signals and limits")
MNISTNN = [sys.executable, "-m", "mnistnn"]


@pytest.fixture
def small(mnist):
    write_idx_folder("small", mnist.train.take(slice(1000)), splits=["train"])
    return write_idx_folder("small", mnist.test.take(slice(100)), splits=["t10k"])


@pytest.mark.parametrize(
    ("number", "recipe"), [(signal.SIGINT, "book"), pytest.param(signal.SIGTERM, "fast", marks=pytest.mark.slow)]
)
def test_an_interrupted_run_leaves_a_usable_model(cli, number, recipe):
    Path("my.npz").write_bytes(b"precious")
    command = [*MNISTNN, "train", "--config", recipe, "--classes", "0,1,2", "--epochs", "20", "-o", "my.npz"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        next(line for line in process.stderr if line.startswith("epoch"))
        process.send_signal(number)
        said = process.stderr.read()
    assert process.returncode == 130
    assert "my.partial.npz" in said
    assert Path("my.npz").read_bytes() == b"precious"
    partial = mnistnn.load_model("my.partial.npz")
    assert mnistnn.evaluate(partial).performance > 0.9
    assert (partial.metadata.runs[0].ending, 1 <= partial.metadata.runs[0].epochs < 20) == ("stopped early", True)
    cli("train", "--from", "my.partial.npz", "--epochs", 1, "-o", "more.npz")


@pytest.mark.parametrize("keep_earlier", [False, True])
def test_sigkill_during_a_write_leaves_the_earlier_file(keep_earlier):
    Path("file").write_bytes(b"precious")
    script = f"""
import os, pathlib
from mnistnn.core.files import write_whole
with write_whole(pathlib.Path("file"), keep_earlier={keep_earlier}) as file:
    file.write(bytes(100000))
    os.kill(os.getpid(), 9)
"""
    assert subprocess.run([sys.executable, "-c", script], check=False).returncode == -9
    assert Path("file").read_bytes() == b"precious"


@pytest.mark.parametrize(
    "arguments",
    [
        "train --data small --epochs 1 -o out.npz",
        "export {} -o out.xlsx",
        "export {} -o out.onnx",
        "visualize {} -o out.html",
    ],
)
@pytest.mark.slow
def test_a_full_disk_leaves_the_earlier_file(cli, small, weights, arguments):
    words = [word.format(weights("dense")) for word in arguments.split()]
    cli(*(word.format(weights("learned-filters")) for word in arguments.split()))
    earlier = Path(words[-1]).read_bytes()
    result = cli(*words, status=1, preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (50_000, 50_000)))
    assert f"Cannot write {words[-1]}" in result.stderr
    assert {path.name: path.read_bytes() for path in Path().iterdir() if path.is_file()} == {words[-1]: earlier}


@pytest.mark.filterwarnings("ignore::mnistnn.core.errors.MnistnnWarning")
def test_runs_that_share_a_folder_all_keep_their_files():
    def save(number):
        with write_whole(Path("weights.npz"), keep_earlier=True) as file:
            file.write(b"%d" % number)

    with ThreadPoolExecutor(8) as pool:
        list(pool.map(save, range(60)))
    assert sorted(int(path.read_bytes()) for path in Path().iterdir()) == list(range(60))


def test_a_rewritten_file_stays_private_and_a_link_stays_a_link():
    Path("real").touch(mode=0o600)
    Path("link").symlink_to("real")
    with write_whole(Path("link")) as file:
        file.write(b"new")
    assert (Path("link").is_symlink(), Path("real").read_bytes(), Path("real").stat().st_mode & 0o777) == (
        True,
        b"new",
        0o600,
    )


def test_closed_pipes_cost_neither_the_weights_nor_a_traceback(small):
    reader, closed = os.pipe()
    os.close(reader)
    subprocess.run([*MNISTNN, "train", "--data", small, "--epochs", "1"], stdout=closed, stderr=closed, check=False)
    result = subprocess.run([*MNISTNN, "evaluate", "weights.npz"], stdout=closed, stderr=subprocess.PIPE, check=False)
    os.close(closed)
    assert (Path("weights.npz").exists(), result.stderr) == (True, b"")


def test_a_closed_output_gives_no_traceback(cli, weights):
    cli("evaluate", weights("book"), preexec_fn=lambda: os.close(1))


@pytest.mark.parametrize("module", ["click", "numpy._core", "msgspec"])
def test_ctrl_c_during_start_up_gives_no_traceback(module):
    script = f"""
import signal, sys
sys.addaudithook(lambda event, about: event == "import" and about[0] == {module!r} and signal.raise_signal(2))
from mnistnn.cli import main
main()
"""
    result = subprocess.run([sys.executable, "-c", script, "train"], capture_output=True, text=True, check=False)
    assert (result.returncode, result.stderr.strip()) == (130, "Interrupted.")


def test_a_home_that_cannot_be_written(cli, monkeypatch):
    Path("not a folder").touch()  # unlike permissions, this stops root too
    monkeypatch.delenv("MNISTNN_DATA")
    for name in ("HOME", "XDG_CACHE_HOME", "XDG_CONFIG_HOME"):
        monkeypatch.setenv(name, str(Path("not a folder", "home").resolve()))
    cli("train", "--config", "learned-filters", "--epochs", 1)
    cli("visualize", "weights.npz", "--show", "curves", "-o", "curves.png")
    assert "--dir" in cli("download", "--mirror", "http://127.0.0.1:9/", status=1).stderr


def test_a_terminal_gets_a_progress_bar(small):
    import pty
    import termios

    screen, terminal = pty.openpty()
    termios.tcsetwinsize(terminal, (24, 80))
    subprocess.run([*MNISTNN, "train", "--data", small, "--epochs", "1"], stderr=terminal, check=True)
    assert b"0%|" in os.read(screen, 10_000)
    os.close(screen), os.close(terminal)


@pytest.mark.slow
def test_sizes_past_the_limits_are_refused_within_four_gigabytes(cli):
    def capped():
        resource.setrlimit(resource.RLIMIT_AS, (4 << 30, 4 << 30))

    with Path("huge.csv").open("wb") as file:
        file.truncate(3 << 30)  # a hole: it takes no room
    for arguments in ("--hidden 900000000", "--data huge.csv"):
        assert "limit" in cli("train", *arguments.split(), status=1, preexec_fn=capped).stderr


def test_evaluation_needs_little_memory_beyond_the_images(weights, mnist):
    model, peaks = mnistnn.load_model(weights("fast")), []
    for count in (7_000, 57_000):  # all but the 3,000 that the model has trained on
        data = mnistnn.Dataset.from_arrays(mnist.train.images[-count:], mnist.train.labels[-count:].astype(np.uint8))
        tracemalloc.start()
        mnistnn.evaluate(model, data, threads=1)
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert (peaks[1] - peaks[0]) / 50_000 < 16  # bytes for each further image of 784
