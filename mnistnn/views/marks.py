"""Results as text: the □/■ marks and the tables under them."""

from collections.abc import Iterator

from mnistnn.core.tabular import text_table
from mnistnn.nn.layers import Array
from mnistnn.scoring.evaluation import Evaluation
from mnistnn.views.labels import format_confidence

# Right, wrong.
SQUARES = "□■"
ASCII = ".X"
ROW = 50


def marks(right: Array, symbols: str = SQUARES) -> str:
    return right.tobytes().decode("ascii").translate({1: symbols[0], 0: symbols[1]})


def mistakes(result: Evaluation) -> list[dict[str, object]]:
    """`number` counts among the marks, and `image` says where the source has it."""
    split = result.exam.split
    return [
        {
            "number": number,
            "image": split.place(number),
            "label": split.classes[split.positions[number]],
            "answer": split.classes[result.answers[number]],
        }
        for number in (~result.right).nonzero()[0].tolist()
    ]


def symbols_for(encoding: str | None) -> str:
    """The squares if the console has both; cp437, for one, has only the black."""
    return SQUARES if SQUARES.encode(encoding or "ascii", "ignore").decode(encoding or "ascii") == SQUARES else ASCII


def mark_rows(right: Array, symbols: str) -> Iterator[str]:
    """Rows of marks in groups of ten, each led by the number of its first image."""
    for start in range(0, len(right), ROW):
        row = marks(right[start : start + ROW], symbols)
        yield f"{start:>6} " + " ".join(row[place : place + 10] for place in range(0, len(row), 10))


def vote_table(evaluation: Evaluation, votes: Array, most: int = 10) -> Iterator[str]:
    """Each map's vote and confidence on the first images, and each map's accuracy on all."""
    split = evaluation.exam.split
    rows = [["image", "true", *(f"map {number + 1}" for number in range(votes.shape[1])), "mean"]]
    for index, image in enumerate(votes[:most]):
        cells = [
            f"{split.classes[vote.argmax()]} ({format_confidence(vote.max())})" for vote in (*image, image.mean(axis=0))
        ]
        rows.append([str(index), split.classes[split.positions[index]], *cells])
    right = votes.argmax(axis=2) == split.positions[:, None]
    rows.append(["right", "", *(f"{share:.1%}" for share in right.mean(axis=0)), f"{evaluation.performance:.1%}"])
    yield from text_table(rows)
    yield f"Per map {right.mean():.1%}; per image, by the mean of its maps, {evaluation.performance:.1%}."
