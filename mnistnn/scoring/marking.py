"""Many weights files at once: each is scored as it would be alone, and only then compared with the others."""

import hashlib
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from mnistnn.core.data_choice import DataChoice
from mnistnn.core.errors import MnistnnError
from mnistnn.data.dataset import Dataset
from mnistnn.model.model import Model, load_classifier
from mnistnn.scoring.evaluation import Evaluation, open_source, score, select_eval_set
from mnistnn.scoring.metrics import SIGNIFICANCE, PairedTest, paired_test


@dataclass(eq=False)
class Entry:
    name: str
    model: Model | None = None
    result: Evaluation | None = None
    problem: MnistnnError | None = None  # why there is no result
    same_weights: list[str] = field(default_factory=list)  # other files with the very same weights
    best: bool = False
    against_best: PairedTest | None = None  # None if it was scored on other images
    worse: bool = False  # by more than luck explains


def score_files(paths: Sequence[Path], data: DataChoice) -> list[Entry]:
    entries = [Entry(str(path)) for path in paths]
    datasets: dict[object, Dataset] = {}
    by_weights: dict[bytes, list[Entry]] = {}
    for path, entry in zip(paths, entries, strict=True):
        try:
            entry.model = model = load_classifier(path)
            by_weights.setdefault(_digest(model), []).append(entry)
            key = data.or_else(model.metadata.source, model.metadata.labelling), model.metadata.image_stats
            datasets[key] = dataset = datasets.get(key) or open_source(model, data)
            entry.result = score(model, select_eval_set([model], dataset, own=not data, quiet=True))
        except MnistnnError as error:
            entry.problem = error
    for same in by_weights.values():
        for entry in same:
            entry.same_weights = [other.name for other in same if other is not entry]
    return entries


def compare(entries: Sequence[Entry]) -> None:
    """Finds the best entry, and tests the others against it. Only scores on the same images can be compared."""
    results = {entry: entry.result for entry in entries if entry.result}
    if not results:
        return
    images = {entry: (result.exam.kind, result.exam.split.hashes.tobytes()) for entry, result in results.items()}
    popularity = Counter(images.values())

    def standing(entry: Entry) -> tuple[bool, int, int, int, int]:
        # An easier task wins nothing: first come unseen images, with the fewest left out, that most were scored on.
        exam = results[entry].exam
        result = results[entry]
        left_out = exam.unknown_images + exam.seen
        return exam.kind != "training", -left_out, popularity[images[entry]], result.total, result.correct

    best = max(results, key=standing)
    best.best = True
    rivals = [entry for entry in results if images[entry] == images[best]]
    # Any pair could have come up, so the bar rises with the number of pairs (Bonferroni).
    pairs = max(1, len(rivals) * (len(rivals) - 1) // 2)
    for entry in rivals:
        entry.against_best = paired_test(results[best].right, results[entry].right)
        entry.worse = entry.against_best.p < SIGNIFICANCE / pairs


def _digest(model: Model) -> bytes:
    digest = hashlib.sha256()
    for array in model.network.parameters.values():
        digest.update(array.tobytes())
    return digest.digest()
