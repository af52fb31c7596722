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

from measure import HERE, MNISTNN, PEER_PYTHON, always, ours, peer, race, ratio, run_once, with_interval

PAGE = HERE.parent / "docs" / "benchmarks.md"
RECIPES = HERE / "recipes"
CPU = Path("/proc/cpuinfo")
HAS_BFLOAT16 = CPU.exists() and "bf16" in CPU.read_text()  # elsewhere PyTorch only emulates it, slowly


def make(folder, *inputs):
    subprocess.run([sys.executable, HERE / "inputs.py", *inputs], cwd=folder, check=True)


def call(name):
    return always(sys.executable, HERE / "calls.py", name)


def trained(folder, *configs):
    for config in configs:
        run_once([*MNISTNN, "train", "--config", config, "-o", f"{config}.npz"], folder)


def pytorch(config, *more):
    """Each of its forms that this processor has."""
    forms = {"float32": [], "bfloat16": ["--bfloat16"]} if HAS_BFLOAT16 else {"float32": []}
    return {form: peer("torch_recipe.py", "--config", config, *more, *flags) for form, flags in forms.items()}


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
    for config, rounds, name, forms in (
        ("book", 9, "JAX, same rule", {"float32": peer("jax_book.py")}),
        ("book", 3, "The book's own loop in NumPy", {"float64": peer("plain_loop.py")}),
        ("dense", 11, "PyTorch, 5 epochs of Adam", pytorch(RECIPES / "plain-dense.toml")),
        ("dense", 5, "scikit-learn, likewise", {"float32": peer("sklearn_dense.py")}),
        ("dense", 7, "PyTorch, same recipe", pytorch("dense")),
        ("fast", 11, "PyTorch, the record recipe", pytorch(RECIPES / "record.toml")),
        ("fast", 7, "PyTorch, same recipe", pytorch("fast")),
        ("accurate", 3, "PyTorch, same recipe", pytorch("accurate")),
    ):
        results = race({"ours": ours(config)} | forms, rounds, folder)
        form = min(forms, key=lambda form, results=results: results[form].seconds())
        own, theirs = results["ours"], results[form]
        label = f"{name} (bfloat16)" if form == "bfloat16" else name
        yield f"`{config}`", *accuracy_and_time(own), label, *accuracy_and_time(theirs), ratio(theirs, own)


def accuracy_and_time(runs):
    return f"{runs.accuracy:.2%}", f"{runs.seconds():.2f}"


def loops(folder):
    yield "Recipe", "Seconds", "PyTorch", "Ratio", *("In bfloat16", "Ratio") * HAS_BFLOAT16
    for config, samples in (
        (RECIPES / "record.toml", 30_000),
        (RECIPES / "deep-dense.toml", 30_000),
        (RECIPES / "keras-convnet.toml", 20_000),
        (RECIPES / "pytorch-example.toml", 10_000),
        ("lenet5", 30_000),
        ("resnet", 15_000),
        ("vit", 30_000),
    ):
        contenders = {"ours": ours(config, "--set", f"samples={samples}")} | pytorch(config, "--samples", samples)
        own, *peers = race(contenders, 7, folder).values()
        cells = [cell for theirs in peers for cell in (f"{theirs.seconds('loop'):.2f}", ratio(theirs, own, "loop"))]
        yield f"`{Path(config).stem}`, {samples:,} images", f"{own.seconds('loop'):.2f}", *cells


def cores(folder):
    yield "`--config`", "One core", "Two", "Ratio", "Ratio with one core busy", "Outside the loop"
    for config, rounds in (("book", 7), ("dense", 15), ("fast", 15)):
        contenders = {count: ours(config, "--threads", count) for count in (1, 2)}
        one, two = race(contenders, rounds, folder).values()
        with one_core_busy():
            when_busy = ratio(*race(contenders, 5, folder).values(), "loop")
        outside = with_interval([1 - run.loop / run.process for run in two], ".0%")
        seconds = [f"{runs.seconds('loop'):.2f}" for runs in (one, two)]
        yield f"`{config}`", *seconds, ratio(one, two, "loop"), when_busy, outside


def python(folder):
    yield "Call", "Seconds", "Peer", "Seconds", "Ratio"
    run_once(ours("fast")(0), folder)
    run_once([*MNISTNN, "export", "w.npz", "-o", "w.onnx"], folder)
    make(folder, "table", "pixels")
    batch_sizes = {size: always(PEER_PYTHON, HERE / "peers" / "onnx_runtime.py", size) for size in (32, 128, 1000)}
    for job, own_call, name, forms in (
        ("`Model.scores`, `fast`, 10,000 images", "inference", "ONNX Runtime, its best batch size", batch_sizes),
        ("`load_data`, a CSV of 60,000 rows", "table", "`pandas.read_csv`", {"pandas": call("pandas_table")}),
    ):
        own, *peers = race({"ours": call(own_call)} | forms, 7, folder).values()
        best = min(peers, key=lambda runs: runs.seconds("loop"))
        yield job, f"{own.seconds('loop'):.3f}", name, f"{best.seconds('loop'):.3f}", ratio(best, own, "loop")


def features(folder):
    yield "`mnistnn …`", "Seconds", "Peak MB"
    trained(folder, "book", "fast", "lines")
    make(folder, "photo", "page", "snapshots", "small", "sizes", "pupils", "named", "parquet", "sheets", "corrected")
    run_once([*MNISTNN, "train", "--config", "vit", "--epochs", 1, "-o", "vit.npz"], folder)
    for words, remark in (
        ("--help", ""),
        ("evaluate book.npz", ""),
        ("evaluate class/*.npz -o marks.csv", ", thirty models"),
        ("evaluate fast.npz --answers answers.csv", ""),
        ("evaluate fast.npz --data named --labels named.csv", ", 10,000 files"),
        ("evaluate fast.npz --data test.parquet", ", 10,000 pictures"),
        ("predict photo.jpg", ", 12 megapixels"),
        ("predict page.png", ", 5,000 digits"),
        ("predict small", ", 1,000 files"),
        ("predict sheet.jpg --table -o a.xlsx", ", 160 cells"),
        ("predict sheets.pdf --table", ", ten such pages"),
        ("train --from reader --data corrected -o mine.npz", ", 100 pictures"),
        ("evaluate handwriting --data snapshots", ", 100 photos"),
        ("visualize fast.npz -o report.html", ""),
        ("visualize fast.npz --show gradients -o a.png", ""),
        ("visualize fast.npz --show embedding -o a.png", ""),
        ("visualize fast.npz --show adversarial -o a.png", ""),
        ("visualize vit.npz --show attention -o a.png", ""),
        ("export book.npz -o a.xlsx", ""),
        ("export lines.npz --training -o a.xlsx", ""),
        ("train --config fast --data tiny -o w.npz", ", 600 images"),
        ("train --config fast --data tenfold -o w.npz", ", 600,000 images"),
    ):
        expanded = [name for word in words.split() for name in sorted(Path(folder).glob(word)) or [word]]
        (runs,) = race({words: always(*MNISTNN, *expanded)}, 3, folder).values()
        yield f"`{words}`{remark}", f"{runs.seconds():.2f}", f"{max(runs.of('megabytes')):.0f}"


def lessons(folder):
    yield "`train --config …`", "Accuracy", "Seconds"
    for words in ("lines", "learned-filters", "learned-filters --classes all --hidden 32"):
        (runs,) = race({words: ours(*words.split())}, 5, folder).values()
        yield f"`{words}`", *accuracy_and_time(runs)


def long(folder):
    yield "`--config`", "Accuracy, seed by seed", "Minutes"
    for config, seeds in (("vit", 3), ("resnet", 1), ("fashion", 1), ("fashion-resnet", 1)):
        (runs,) = race({config: ours(config)}, seeds, folder).values()
        yield f"`{config}`", ", ".join(f"{run.accuracy:.2%}" for run in runs), f"{runs.seconds() / 60:.1f}"


def markdown(header, *rows):
    rule = [
        "--:" if all(re.fullmatch(r"[\d.% (–)]*", cell) for cell in cells) else "---"
        for cells in zip(*rows, strict=True)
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
