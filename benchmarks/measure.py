"""Runs whole processes side by side, and compares them round by round.

A shared machine speeds up and slows down from minute to minute. Runs of one round see about the same machine, so
their ratio is much steadier than their times are.
"""

import json
import os
import random
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from statistics import mean, median, quantiles
from typing import NamedTuple

HERE = Path(__file__).parent
MNISTNN = [sys.executable, "-m", "mnistnn"]
PEER_PYTHON = HERE.parent / ".venv" / "peers" / "bin" / "python"  # for ONNX Runtime; see the Makefile
# These two, where a machine sets them, hold OpenBLAS to slower code.
ENVIRONMENT = {key: value for key, value in os.environ.items() if key not in ("OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE")}
RESAMPLES = 2000


class Run(NamedTuple):
    process: float  # seconds
    loop: float | None  # seconds, as the process itself reports them
    accuracy: float | None
    megabytes: float  # at the peak
    output: bytes


class Runs(list):
    """One contender's, a run for each round."""

    def of(self, measure):
        return [getattr(run, measure) for run in self]

    def seconds(self, measure="process"):
        return median(self.of(measure))

    @property
    def accuracy(self):
        return mean(self.of("accuracy"))


def run_once(command, folder=None):
    command = [str(word) for word in command]
    with tempfile.TemporaryFile() as errors:
        began = time.perf_counter()
        child = subprocess.Popen(command, cwd=folder, env=ENVIRONMENT, stdout=subprocess.PIPE, stderr=errors)
        output = child.stdout.read()
        _, status, usage = os.wait4(child.pid, 0)
        seconds = time.perf_counter() - began
        if status:
            errors.seek(0)
            sys.exit(f"{' '.join(command)[:200]} failed:\n{errors.read().decode()}")
    report = json.loads(output.splitlines()[0]) if output.startswith(b"{") else {}
    megabytes = usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024) / 1e6
    return Run(seconds, report.get("seconds"), report.get("performance"), megabytes, output)


def race(contenders, rounds, folder=None):
    """`contenders` maps a name to a function from a seed to a command. They take turns at going first."""
    results = {name: Runs() for name in contenders}
    for seed in range(rounds):
        for name in reversed(contenders) if seed % 2 else contenders:
            results[name].append(run_once(contenders[name](seed), folder))
    return results


def with_interval(values, form):
    """Their median, and its 95% interval by the bootstrap: the medians of many random choices among them."""
    rng = random.Random(0)
    medians = [median(rng.choices(values, k=len(values))) for _ in range(RESAMPLES)]
    low, *_, high = quantiles(medians, n=40)
    return f"{median(values):{form}} ({low:{form}}–{high:{form}})"


def ratio(theirs, own, measure="process"):
    return with_interval([a / b for a, b in zip(theirs.of(measure), own.of(measure), strict=True)], ".2f")


def always(*command):
    return lambda seed: command


def ours(config, *more):
    return lambda seed: [*MNISTNN, "train", "--config", config, "--seed", seed, "-o", "w.npz", "--json", *more]


def peer(script, *more):
    return lambda seed: [sys.executable, HERE / "peers" / script, "--seed", seed, *more]
