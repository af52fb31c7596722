"""Measures mnistnn beside its peers, and rewrites the tables in docs/benchmarks.md.

Usage: run.py [TABLE...]. Tables that are not named stay as they are. Run nothing else meanwhile.
"""

import compileall
import re
import subprocess
import sys
import tempfile
from contextlib import contextmanager
from pathlib import Path

from measure import HERE, MNISTNN, PEER_PYTHON, interleave, ours, peer, run_once, torch

PAGE = HERE.parent / "docs" / "benchmarks.md"
RECIPES = HERE / "recipes"
CPU = Path("/proc/cpuinfo")
HAS_BFLOAT16 = CPU.exists() and "bf16" in CPU.read_text()  # elsewhere PyTorch only emulates it, slowly


def make(folder, *inputs):
    subprocess.run([sys.executable, HERE / "inputs.py", *inputs], cwd=folder, check=True)


def call(*words):
    return [[sys.executable, HERE / "calls.py", *words]] * 3


def trained(folder, *configs):
    for config in configs:
        run_once([*MNISTNN, "train", "--config", config, "-o", f"{config}.npz"], folder)


def pytorch(config, rounds, *more):
    """Both of its forms, so that the faster can be taken."""
    forms = {"float32": torch(config, rounds, *more)}
    return forms | ({"bfloat16": torch(config, rounds, *more, "--bfloat16")} if HAS_BFLOAT16 else {})


@contextmanager
def one_core_busy():
    with subprocess.Popen([sys.executable, "-c", "while True: pass"]) as busy:
        try:
            yield
        finally:
            busy.kill()


# Each table yields its header, and then its rows.
def commands(folder):
    yield "`--config`", "Accuracy", "Seconds", "Peer", "Accuracy", "Seconds", "Ratio"
    races = {
        "book": {
            "JAX, same rule": {"": peer("jax_book.py", 5)},
            "The book's own loop in NumPy": {"": peer("plain_loop.py", 1)},
        },
        "dense": {
            "PyTorch, another recipe: 5 epochs of Adam": pytorch(RECIPES / "plain-dense.toml", 5),
            "scikit-learn, likewise": {"": peer("sklearn_dense.py", 2)},
            "PyTorch, same recipe": pytorch("dense", 3),
        },
        "fast": {
            "PyTorch, another recipe: the record": pytorch(RECIPES / "record.toml", 5),
            "PyTorch, same recipe": pytorch("fast", 3),
        },
        "accurate": {"PyTorch, same recipe": pytorch("accurate", 1)},
    }
    for config, peers in races.items():
        forms = {(name, form): runs for name, each in peers.items() for form, runs in each.items()}
        results = interleave({"ours": ours(config, 3 if config == "accurate" else 5)} | forms, folder)
        own = results["ours"]
        first = f"`{config}`", f"{own.accuracy:.2%}", f"{own.process:.2f}"
        for name, each in peers.items():
            form = min(each, key=lambda form, name=name: results[name, form].process)
            best, label = results[name, form], name + " (bfloat16)" * (form == "bfloat16")
            yield *first, label, f"{best.accuracy:.2%}", f"{best.process:.2f}", f"{best.process / own.process:.1f}×"
            first = "", "", ""


def loops(folder):
    yield "Recipe", "Seconds", "PyTorch", "Ratio", *("In bfloat16", "Ratio") * HAS_BFLOAT16
    untuned = [RECIPES / f"{name}.toml" for name in ("record", "deep-dense", "keras-convnet", "pytorch-example")]
    for config, samples in [*((path, 30_000) for path in untuned), ("lenet5", 30_000), ("resnet", 15_000)]:
        contenders = {"ours": ours(config, 3, "--set", f"samples={samples}")} | pytorch(config, 3, "--samples", samples)
        own, *peers = (result.loop for result in interleave(contenders, folder).values())
        cells = [cell for seconds in peers for cell in (f"{seconds:.2f}", f"{seconds / own:.2f}×")]
        yield f"`{Path(config).stem}`, {samples:,} images", f"{own:.2f}", *cells


def cores(folder):
    yield "`--config`", "One core", "Two", "Ratio", "`--threads 1`, a core busy", "Default, a core busy"
    for config, rounds in (("book", 3), ("dense", 15), ("fast", 15)):
        contenders = {count: ours(config, rounds, "--threads", count) for count in (1, 2)}
        one, two = (result.loop for result in interleave(contenders, folder).values())
        with one_core_busy():
            busy = [f"{result.loop:.2f}" for result in interleave(contenders, folder).values()]
        yield f"`{config}`", f"{one:.2f}", f"{two:.2f}", f"{one / two:.2f}×", *busy


def python(folder):
    yield "Call", "Seconds", "Peer", "Seconds", "Ratio"
    run_once([str(word) for word in ours("fast", 1)[0]], folder)
    run_once([*MNISTNN, "export", "w.npz", "-o", "w.onnx"], folder)
    make(folder, "table", "pixels")
    races = {
        "`Model.scores`, `fast`, 10,000 images": (
            "inference",
            "ONNX Runtime, its best batch size",
            [[[PEER_PYTHON, HERE / "peers" / "onnx_runtime.py", size]] * 3 for size in (32, 128, 1000)],
        ),
        "`load_data`, a CSV of 60,000 rows": ("table", "`pandas.read_csv`", [call("pandas_table")]),
    }
    for job, (own_call, name, peer_calls) in races.items():
        contenders = {"ours": call(own_call)} | dict(enumerate(peer_calls))
        own, *peers = (result.loop for result in interleave(contenders, folder).values())
        yield job, f"{own:.3f}", name, f"{min(peers):.3f}", f"{min(peers) / own:.2f}×"


def features(folder):
    yield "`mnistnn …`", "Seconds", "Peak MB"
    trained(folder, "book", "fast", "lines")
    make(folder, "photo", "page", "snapshots", "small", "sizes", "pupils")
    for words, remark in (
        ("--help", ""),
        ("evaluate book.npz", ""),
        ("evaluate class/*.npz -o marks.csv", ", thirty models"),
        ("predict photo.jpg", ", 12 megapixels"),
        ("predict page.png", ", 5,000 digits"),
        ("predict small", ", 1,000 files"),
        ("evaluate handwriting --data snapshots", ", 100 photos"),
        ("visualize fast.npz -o report.html", ""),
        ("export book.npz -o a.xlsx", ""),
        ("export lines.npz --training -o a.xlsx", ""),
        ("train --config fast --data tiny -o w.npz", ", 600 images"),
        ("train --config fast --data tenfold -o w.npz", ", 600,000 images"),
    ):
        expanded = [name for word in words.split() for name in sorted(Path(folder).glob(word)) or [word]]
        (result,) = interleave({words: [[*MNISTNN, *expanded]] * (1 if "tenfold" in words else 3)}, folder).values()
        yield f"`{words}`{remark}", f"{result.process:.2f}", f"{result.megabytes:.0f}"


def lessons(folder):
    yield "`train --config …`", "Seeds", "Accuracy", "Seconds"
    for words, seeds in (
        ("lines", 5),
        ("learned-filters", 5),
        ("learned-filters --classes all --hidden 32", 5),
    ):
        config, *more = words.split()
        (result,) = interleave({words: ours(config, seeds, *more)}, folder).values()
        yield f"`{words}`", str(seeds), f"{result.accuracy:.2%}", f"{result.process:.3g}"


def long(folder):
    yield "`--config`", "Accuracy, seed by seed", "Minutes"
    for config, seeds in (("resnet", 3), ("fashion", 1), ("fashion-resnet", 1)):
        runs = [run_once(list(map(str, words)), folder) for words in ours(config, seeds)]
        accuracies, minutes = zip(*((f"{run.accuracy:.2%}", f"{run.process / 60:.1f}") for run in runs), strict=True)
        yield f"`{config}`", ", ".join(accuracies), ", ".join(minutes)


def markdown(header, *rows):
    rule = [
        "--:" if all(re.fullmatch(r"[\d.%×]*", cell) for cell in cells) else "---" for cells in zip(*rows, strict=True)
    ]
    return "".join(f"| {' | '.join(row)} |\n" for row in (header, rule, *rows))


def main():
    compileall.compile_dir(HERE.parent / "mnistnn", quiet=1)  # as pip did for the peers, and does for our users
    tables = {table.__name__: table for table in (commands, loops, cores, python, features, lessons, long)}
    for name in sys.argv[1:] or tables:
        with tempfile.TemporaryDirectory() as folder:
            table = markdown(*tables[name](folder))
        print(table, flush=True)
        before, mark, rest = PAGE.read_text(encoding="utf-8").partition(f"<!-- {name} -->\n")
        PAGE.write_text(before + mark + table + re.sub(r"^(\|.*\n)*", "", rest), encoding="utf-8")


if __name__ == "__main__":
    main()
