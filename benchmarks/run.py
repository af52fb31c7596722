"""Measures mnistnn beside its peers and rewrites the table in docs/benchmarks.md.

Usage: run.py [GROUP...]. Groups that are not named keep their rows. Run nothing else meanwhile.
"""

import subprocess
import sys
import tempfile
from pathlib import Path

from measure import HERE, MNISTNN, Result, interleave, ours, peer, run_once, torch

PAGE = HERE.parent / "docs" / "benchmarks.md"
HEADER = [
    "| Group | What runs | Accuracy | Process, s | Loop or call, s | Peak MB | Process ratio | Loop ratio |",
    "|---|---|--:|--:|--:|--:|--:|--:|",
]
RECORD = HERE / "recipes" / "record.toml"


def make(folder, *inputs):
    subprocess.run([sys.executable, HERE / "inputs.py", *inputs], cwd=folder, check=True)


def call(*words):
    return [[sys.executable, HERE / "calls.py", *words]] * 3


def trained(folder, *configs):
    for config in configs:
        run_once([*MNISTNN, "train", "--config", config, "-o", f"{config}.npz"], folder)


# Each group yields races. A race's first entry is ours; the others are given as multiples of it.
def book(folder):
    peers = {"JAX, same rule": peer("jax_book.py", 3), "Plain NumPy loop": peer("plain_loop.py", 1)}
    yield interleave({"**`book`**": ours("book", 5)} | peers, folder)
    yield only_calls(interleave({"**`NeuralNetwork`**, one epoch of single samples": call("textbook_class")}, folder))


def dense(folder):
    peers = {
        "PyTorch, 5 epochs of Adam": torch(HERE / "recipes" / "plain-dense.toml", 5),
        "scikit-learn, 5 epochs": peer("sklearn_dense.py", 5),
    }
    yield interleave({"**`dense`**": ours("dense", 5)} | peers, folder)


def cnn(folder):
    record = "PyTorch, record recipe"
    results = interleave(
        {
            "**`fast`**": ours("fast", 5),
            record: torch(RECORD, 5),
            f"{record}, bfloat16": torch(RECORD, 1, "--bfloat16"),
            "PyTorch, our `fast` recipe": torch("fast", 3),
            "**Record recipe**, our engine": ours(RECORD, 5),
            "**`accurate`**": ours("accurate", 5),
            "PyTorch, our `accurate` recipe": torch("accurate", 1),
        },
        folder,
    )
    names = list(results)
    for race in (names[:4], [names[4], record], [*names[5:], record]):
        yield {name: results[name] for name in race}


def untuned(folder):
    for config in (
        "lenet5",
        *(HERE / "recipes" / f"{name}.toml" for name in ("keras-convnet", "pytorch-example", "deep-dense")),
    ):
        yield interleave(
            {f"**`{Path(config).stem}`**": ours(config, 2), "PyTorch, same recipe": torch(config, 2)}, folder
        )


def fashion(folder):
    for config, rounds in (("fast", 5), ("accurate", 1), ("fashion", 1)):
        yield interleave({f"**`{config}`** on Fashion-MNIST": ours(config, rounds, "--data", "fashion")}, folder)


def lesson(folder):
    ten = "--classes", "all", "--hidden", 32
    yield interleave({"**`lines`**, 4 against 5": ours("lines", 5)}, folder)
    yield interleave({"**`learned-filters`**, 4 against 5": ours("learned-filters", 5)}, folder)
    yield interleave({"**`learned-filters`**, ten digits, 32 hidden": ours("learned-filters", 5, *ten)}, folder)


def inference(folder):
    run_once([str(word) for word in ours("fast", 1)[0]], folder)
    peers = {size: call("onnx_runtime", size)[:1] for size in (32, 128, 1000)}
    results = only_calls(interleave({"ours": call("inference")} | peers, folder))
    best = min((results[size] for size in peers), key=lambda result: result.loop)
    yield {"**`Model.scores`**, `fast`, 10,000 images": results["ours"], "ONNX Runtime, its best batch size": best}


def tables(folder):
    make(folder, "table")
    yield only_calls(
        interleave({"**`load_data`**, 60,000 rows": call("table"), "`pandas.read_csv`": call("pandas_table")}, folder)
    )


def commands(folder):
    trained(folder, "book", "fast", "lines", "learned-filters")
    make(folder, "photo", "small")
    numpy = {'`python -c "import numpy"`': [[sys.executable, "-c", "import numpy"]] * 15}
    for words in ("--help", "evaluate book.npz"):
        yield interleave({f"**`{words}`**": [[*MNISTNN, *words.split()]] * 15} | numpy, folder)
    for words, remark in (
        ("predict photo.jpg", ", 12 megapixels"),
        ("predict small", ", 1,000 files"),
        ("visualize fast.npz -o report.html", ""),
        ("export book.npz -o a.xlsx", ""),
        ("export lines.npz --training -o a.xlsx", ""),
        ("export learned-filters.npz --training -o a.xlsx", ""),
    ):
        rounds = 1 if "--training" in words else 3
        yield interleave({f"**`{words}`**{remark}": [[*MNISTNN, *words.split()]] * rounds}, folder)


def sweep(folder):
    words = [*MNISTNN, "sweep", "--set", "lr=0.01,0.1,0.3", "--set", "hidden=50,200", "--seeds", 2]
    jobs = {"**`sweep --jobs 2`**, 12 runs of `book`": 2, "`sweep --jobs 1`": 1}
    yield interleave({name: [[*words, "--jobs", count, "-o", count]] for name, count in jobs.items()}, folder)


def scale(folder):
    make(folder, "sizes")
    for size, images in (("tiny", "600"), ("whole", "60,000"), ("tenfold", "600,000")):
        for config in ("book", "fast"):
            runs = interleave(
                {f"**`{config}`**, one epoch of {images}": ours(config, 1, "--data", size, "--epochs", 1)}, folder
            )
            yield {name: result._replace(accuracy=None) for name, result in runs.items()}
    yield interleave({"**`evaluate`**, `fast`, 100,000 images": [[*MNISTNN, "evaluate", "w.npz"]]}, folder)
    busy = subprocess.Popen([sys.executable, "-c", "while True: pass"])
    try:
        for config in ("book", "fast"):
            yield interleave({f"**`{config}`**, with one core busy": ours(config, 1)}, folder)
    finally:
        busy.kill()


def only_calls(results):
    return {name: Result(None, result.loop) for name, result in results.items()}


def rows(group, race):
    def cell(value, form):
        return "" if value is None else format(value, form)

    first = next(iter(race.values()))
    for name, result in race.items():
        pairs = zip(result[:2], first[:2], strict=True)
        ratios = [f"{theirs / own:.2f}×" if theirs and own and result is not first else "" for theirs, own in pairs]
        figures = cell(result.accuracy, ".2%"), cell(result.process, ".2f"), cell(result.loop, ".3g")
        yield f"| {' | '.join([group, name, *figures, cell(result.megabytes, '.0f'), *ratios])} |"


def main():
    every = book, dense, cnn, untuned, inference, fashion, lesson, tables, commands, sweep, scale
    groups = {group.__name__: group for group in every}
    for name in sys.argv[1:] or groups:
        with tempfile.TemporaryDirectory() as folder:
            fresh = [row for race in groups[name](folder) for row in rows(name, race)]
        print("\n".join(fresh), flush=True)
        before, _, rest = PAGE.read_text(encoding="utf-8").partition(HEADER[0])
        old, _, after = rest.partition("\n\n")
        kept = {each: [row for row in old.splitlines() if row.startswith(f"| {each} |")] for each in groups}
        table = [*HEADER, *(row for each in (kept | {name: fresh}).values() for row in each)]
        PAGE.write_text(before + "\n".join(table) + "\n\n" + after, encoding="utf-8")


if __name__ == "__main__":
    main()
