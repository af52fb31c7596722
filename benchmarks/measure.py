"""Runs whole processes side by side and measures their time and memory."""

import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from statistics import mean, median
from typing import NamedTuple

HERE = Path(__file__).parent
MNISTNN = [sys.executable, "-m", "mnistnn"]
PEER_PYTHON = HERE.parent / ".venv" / "peers" / "bin" / "python"  # for ONNX Runtime; see the Makefile
# These two, where a machine sets them, hold OpenBLAS to slower code.
ENVIRONMENT = {key: value for key, value in os.environ.items() if key not in ("OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE")}


class Result(NamedTuple):
    process: float  # seconds, the median
    loop: float | None = None  # seconds, the median
    accuracy: float | None = None  # the mean
    megabytes: float | None = None  # the peak


def run_once(command, folder):
    with tempfile.TemporaryFile() as errors:
        began = time.perf_counter()
        child = subprocess.Popen(command, cwd=folder, env=ENVIRONMENT, stdout=subprocess.PIPE, stderr=errors)
        output = child.stdout.read()
        _, status, usage = os.wait4(child.pid, 0)
        seconds = time.perf_counter() - began
        if status:
            errors.seek(0)
            sys.exit(f"{command} failed:\n{errors.read().decode()}")
    report = json.loads(output.splitlines()[0]) if output.startswith(b"{") else {}
    megabytes = usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024) / 1e6
    return Result(seconds, report.get("seconds"), report.get("performance"), megabytes)


def interleave(contenders, folder):
    """`contenders` maps a name to a list of commands, one for each round. A round runs everyone once."""
    runs = {name: [] for name in contenders}
    for turn in range(max(map(len, contenders.values()))):
        for name, commands in contenders.items():
            if turn < len(commands):
                runs[name].append(run_once([str(word) for word in commands[turn]], folder))
    return {name: summarise(each) for name, each in runs.items()}


def summarise(runs):
    columns = zip(*runs, strict=True)
    ways = median, median, mean, max
    return Result(*(None if None in column else way(column) for way, column in zip(ways, columns, strict=True)))


def ours(config, rounds, *more):
    return [[*MNISTNN, "train", "--config", config, "--seed", n, "-o", "w.npz", "--json", *more] for n in range(rounds)]


def peer(script, rounds, *more):
    return [[sys.executable, HERE / "peers" / script, "--seed", seed, *more] for seed in range(rounds)]


def torch(config, rounds, *more):
    return peer("torch_recipe.py", rounds, "--config", config, *more)
