"""Results as text: the □/■ marks and the tables under them."""

from collections.abc import Iterator, Sequence

import numpy as np

from mnistnn.nn.layers import Array
from mnistnn.training.evaluation import Evaluation
from mnistnn.training.metrics import SIGNIFICANCE, paired_test

SQUARES, ASCII = "□■", ".X"  # right, wrong
ROW = 50


def marks(right: Array, symbols: str = SQUARES) -> str:
    return right.tobytes().decode("ascii").translate({1: symbols[0], 0: symbols[1]})


def symbols_for(encoding: str | None) -> str:
    """The squares if the console has both; cp437, for one, has only the black."""
    return SQUARES if SQUARES.encode(encoding or "ascii", "ignore").decode(encoding or "ascii") == SQUARES else ASCII


def mark_rows(right: Array, symbols: str) -> Iterator[str]:
    """Rows of marks in groups of ten, each led by the number of its first image."""
    for start in range(0, len(right), ROW):
        row = marks(right[start : start + ROW], symbols)
        yield f"{start:>6} " + " ".join(row[place : place + 10] for place in range(0, len(row), 10))


def table(rows: Sequence[Sequence[str]]) -> Iterator[str]:
    """The first column to the left and the others to the right."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for first, *others in rows:
        yield "  ".join([first.ljust(widths[0]), *map(str.rjust, others, widths[1:])]).rstrip()


def class_table(evaluation: Evaluation) -> Iterator[str]:
    split, confusion = evaluation.exam.split, evaluation.confusion
    rows = [["class", "images", "right", "accuracy", "most often read as"]]
    for label, count in enumerate(np.bincount(split.labels)):
        if count:
            right, wrong = confusion[label, label], confusion[label] * (np.arange(len(confusion)) != label)
            taken_for = f"{split.classes[wrong.argmax()]} ({wrong.max()})" if wrong.any() else ""
            rows.append([split.classes[label], str(count), str(right), f"{right / count:.4f}", taken_for])
    return table(rows)


def vote_table(evaluation: Evaluation, votes: Array, most: int = 10) -> Iterator[str]:
    """Each map's vote and confidence on the first images, and each map's accuracy on all."""
    split = evaluation.exam.split
    rows = [["image", "true", *(f"map {number + 1}" for number in range(votes.shape[1])), "mean"]]
    for index, image in enumerate(votes[:most]):
        cells = [f"{split.classes[vote.argmax()]} ({vote.max():.0%})" for vote in (*image, image.mean(axis=0))]
        rows.append([str(index), split.classes[split.labels[index]], *cells])
    right = votes.argmax(axis=2) == split.labels[:, None]
    rows.append(["right", "", *(f"{share:.1%}" for share in right.mean(axis=0)), f"{evaluation.performance:.1%}"])
    yield from table(rows)
    yield f"Per map {right.mean():.1%}; per image, by the mean of its maps, {evaluation.performance:.1%}."


def comparison(names: Sequence[str], evaluations: Sequence[Evaluation]) -> Iterator[str]:
    """A table of scores, and a verdict on each model against the best."""
    rows = [["weights", "right", "performance", "95% interval"]]
    for name, each in zip(names, evaluations, strict=True):
        rows.append([name, str(each.correct), f"{each.performance:.4f}", "{:.4f} to {:.4f}".format(*each.interval)])
    yield from table(rows)
    best = max(range(len(names)), key=lambda index: evaluations[index].correct)
    # Any pair could have come up, so the bar rises with the number of pairs (Bonferroni).
    bar = SIGNIFICANCE / (len(names) * (len(names) - 1) / 2)
    for other in (index for index in range(len(names)) if index != best):
        test = paired_test(evaluations[best].right, evaluations[other].right)
        verdict = (
            "is better: the difference is real"
            if test.p < bar
            else "is not clearly better: the difference could be noise"
        )
        p = f"p = {test.p:.2g}" if test.p >= 1e-4 else "p < 0.0001"
        yield ""
        yield f"Against {names[other]}, {names[best]} {verdict}."
        yield f"Images that only one gets right: {test.only_first} to {test.only_second} (McNemar's paired test, {p})."
