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
import sys
from collections import defaultdict
from itertools import product
from pathlib import Path

from measure import HERE, PEER_PYTHON, always, race, ratio, run_once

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


def reading(command, rows):
    return always(*command, *(row["path"] for row in rows))


def answers_in(run):
    return [json.loads(line) for line in run.output.splitlines()]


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
    parser.add_argument("--rounds", type=int, default=5, help="of the timing")
    options = parser.parse_args()
    sets = {name: rows for folder in options.folders for name, rows in sets_in(folder).items()}
    tables = {name: rows for name, rows in sets.items() if "|" in rows[0]["label"]}
    print("| Set | Reader | Looked at | Held out | All | Given at 90% or more | Wrong of those | Seconds | Ratio |")
    print("|---|---|--:|--:|--:|--:|--:|--:|--:|")
    for name, rows in sets.items():
        if name in tables:
            continue
        results = race({reader: reading(READERS[reader], rows) for reader in options.readers}, options.rounds)
        for reader, runs in results.items():
            cells = figures(rows, answers_in(runs[0]), r"\D" if name in options.digits_only else " ")
            speed = ratio(runs, results["mnistnn"]) if "mnistnn" in results.keys() - {reader} else ""
            print(f"| {name} ({len(rows)}) | {reader} | {' | '.join(cells)} | {runs.seconds():.2f} | {speed} |")
    for name, rows in tables.items():
        (answer,) = answers_in(run_once(reading([*READERS["mnistnn"], "--table"], rows)(0)))
        print(f"{name}: {cells_in_place(rows[0]['label'], answer.get('table', []))}")


if __name__ == "__main__":
    main()
