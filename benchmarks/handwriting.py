"""How well real pictures are read, by mnistnn and by RapidOCR, and how soon.

    python benchmarks/handwriting.py FOLDER...

Each FOLDER has an index.csv with the columns `path` and `label`, and perhaps `writer`. In a label,
| parts the rows of a table. Each subfolder is a set. Spaces are ignored, and in the sets named by
--digits-only all but the digits. A hash of the writer, or else of the path, halves each set: one
half may be looked at while working on the reader, and the other is only scored.
"""

import argparse
import csv
import hashlib
import json
import re
import subprocess
import sys
import time
from collections import defaultdict
from itertools import product
from pathlib import Path
from statistics import median

from measure import ENVIRONMENT, HERE, PEER_PYTHON

READERS = {
    "mnistnn": [sys.executable, "-m", "mnistnn", "predict", "--json"],
    "RapidOCR": [PEER_PYTHON, HERE / "peers" / "rapidocr_lines.py"],
}
SURE = 0.9


def sets_in(folder):
    with (folder / "index.csv").open(newline="", encoding="utf-8") as file:
        rows = list(csv.DictReader(file))
    sets = defaultdict(list)
    for row in rows:
        held_out = hashlib.sha256((row.get("writer") or row["path"]).encode()).digest()[0] % 2
        if "|" in row["label"]:
            name = row["path"]
        elif "kind" in row:  # gathered from many places, so sorted by what they show
            name = "single digits" if len(row["label"]) == 1 else "photos of numbers"
        else:
            name = Path(row["path"]).parts[0]
        sets[name].append(row | {"path": folder / row["path"], "held_out": held_out})
    return sets


def read(command, rows):
    """The answers in the rows' order, and the seconds that the whole process took."""
    began = time.perf_counter()
    done = subprocess.run([*command, *(row["path"] for row in rows)], capture_output=True, env=ENVIRONMENT)
    seconds, answers = time.perf_counter() - began, [json.loads(line) for line in done.stdout.splitlines()]
    if len(answers) != len(rows):
        sys.exit(done.stderr.decode())
    return answers, seconds


def figures(rows, answers, ignored):
    right = [
        re.sub(ignored, "", a["text"]) == re.sub(ignored, "", r["label"]) for r, a in zip(rows, answers, strict=True)
    ]
    halves = [[hit for hit, row in zip(right, rows, strict=True) if row["held_out"] == half] for half in (0, 1)]
    sure = [hit for hit, answer in zip(right, answers, strict=True) if answer["text"] and answer["confidence"] >= SURE]
    shares = [*halves, right, [True] * len(sure) + [False] * (len(right) - len(sure)), [not hit for hit in sure]]
    return [f"{sum(each) / len(each):.1%}" if each else "" for each in shares]


def cells_in_place(label, table):
    """The label may leave out rows and columns before its first, such as headings."""
    wanted = [row.split() for row in label.split("|")]
    found = {(y, x): cell.rstrip("?") for y, row in enumerate(table) for x, cell in enumerate(row)}
    right = max(
        sum(found.get((y + top, x + left)) == cell for y, row in enumerate(wanted) for x, cell in enumerate(row))
        for top, left in product(range(2), range(2))
    )
    return f"{right} of {sum(map(len, wanted))} cells, in a table of {len(table)}×{max(map(len, table), default=0)}"


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folders", nargs="+", type=Path)
    parser.add_argument("--digits-only", nargs="*", default=["cheques"], metavar="SET")
    parser.add_argument("--readers", nargs="+", default=list(READERS), choices=READERS)
    parser.add_argument("--rounds", type=int, default=3, help="of the timing")
    options = parser.parse_args()
    sets = {name: rows for folder in options.folders for name, rows in sets_in(folder).items()}
    tables = {name: rows for name, rows in sets.items() if "|" in rows[0]["label"]}
    print("| Set | Reader | Looked at | Held out | All | Given at 90% or more | Wrong of those | Process, s |")
    print("|---|---|--:|--:|--:|--:|--:|--:|")
    for name, rows in sets.items():
        if name in tables:
            continue
        rounds = [{reader: read(READERS[reader], rows) for reader in options.readers} for _ in range(options.rounds)]
        for reader, (answers, _) in rounds[0].items():
            cells = figures(rows, answers, r"\D" if name in options.digits_only else " ")
            seconds = median(each[reader][1] for each in rounds)
            print(f"| {name} ({len(rows)}) | {reader} | {' | '.join(cells)} | {seconds:.2f} |", flush=True)
    for name, rows in tables.items():
        (answer,), _ = read([*READERS["mnistnn"], "--table"], rows)
        print(f"{name}: {cells_in_place(rows[0]['label'], answer.get('table', []))}")


if __name__ == "__main__":
    main()
