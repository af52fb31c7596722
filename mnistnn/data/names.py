"""What the words in a file's or a folder's name say about it."""

import re

SPLIT_WORDS = {
    **dict.fromkeys(("train", "training", "tra", "trn"), "train"),
    **dict.fromkeys(("test", "testing", "t10k", "tes", "tst"), "test"),
    **dict.fromkeys(("val", "valid", "validation"), "validation"),
}


def words_of(name: object) -> list[str]:
    """Of `Xtrain/trainLabels.npy`: x, train, train, labels, npy."""
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", str(name)).lower()
    spaced = re.sub(r"(?<![a-z])([xy]?)(train|test)(ing|)([xy]?|set)(?![a-z])", r"\1 \2\3 \4 ", spaced)
    return re.findall(r"[^\W_]+", spaced)


def split_of(name: object) -> str | None:
    """The split that it belongs to, by the last word that names one."""
    return next((SPLIT_WORDS[word] for word in reversed(words_of(name)) if word in SPLIT_WORDS), None)
