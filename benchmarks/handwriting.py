"""How well the packaged model reads real pictures.

    python benchmarks/handwriting.py FOLDER

FOLDER holds the pictures and an index.csv with the columns `path` and `label`.
"""

import argparse
import csv
from pathlib import Path

import numpy as np

from mnistnn.handwriting.reading import DOUBTFUL, read_picture


def measure(folder: str | Path) -> dict:
    with (Path(folder) / "index.csv").open(newline="", encoding="utf-8") as file:
        rows = list(csv.DictReader(file))
    marks = {"single": [], "multi": []}
    wrong, confidences, hits = [], [], []
    for row in rows:
        reading, label = read_picture(Path(folder) / row["path"]), row["label"]
        marks["single" if len(label) == 1 else "multi"].append(reading.text == label)
        if reading.text != label:
            wrong.append({"path": row["path"], "label": label, "text": reading.text})
        if len(reading.digits) == len(label):  # otherwise no digit can be paired with its label
            confidences += [digit.confidence for digit in reading.digits]
            hits += [digit.label == name for digit, name in zip(reading.digits, label, strict=True)]
    scores = {
        kind: {"correct": sum(right), "total": len(right), "accuracy": sum(right) / max(len(right), 1)}
        for kind, right in marks.items()
    }
    return scores | {"calibration": calibration(np.array(confidences), np.array(hits, bool)), "wrong": wrong}


def calibration(confidences: np.ndarray, hits: np.ndarray) -> dict:
    """`error` is the expected calibration error: the gap between confidence and accuracy, over ten bins."""
    bins = np.minimum(confidences * 10, 9).astype(int)
    sure = confidences >= DOUBTFUL
    return {
        "digits": len(hits),
        "confidence": float(confidences.mean()),
        "accuracy": float(hits.mean()),
        "error": float(np.abs(np.bincount(bins, confidences - hits)).sum() / len(hits)),
        "doubtful": int((~sure).sum()),
        "sure_but_wrong": int((sure & ~hits).sum()),
    }


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder")
    result = measure(parser.parse_args().folder)
    for miss in result["wrong"]:
        print("{path}: read {text!r} for {label}".format(**miss))
    for kind, title in ("single", "Single digits"), ("multi", "Whole numbers"):
        print("{}: {correct} of {total} right ({accuracy:.1%})".format(title, **result[kind]))
    print(
        "Calibration over {digits} digits: mean confidence {confidence:.1%}, accuracy {accuracy:.1%}, "
        "error {error:.1%}; {doubtful} doubtful, {sure_but_wrong} sure but wrong".format(**result["calibration"])
    )
