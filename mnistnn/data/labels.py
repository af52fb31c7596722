"""Other people's labels, brought to ours: one spelling for each class, and nothing that is no class."""

import re
from collections import Counter
from collections.abc import Callable

import numpy as np
from numpy.typing import ArrayLike

from mnistnn.core import limits
from mnistnn.core.errors import MnistnnError, listing, warn
from mnistnn.nn.layers import Array

# What NumPy, pandas and spreadsheets write where a value is missing.
_MISSING = re.compile(r"|nan|NaN|-?inf|<NA>|N/A|#[A-Z/0]+[!?]|#N/A|Err:\d+")
_MISSING_AMONG_NUMBERS = {"na", "n/a", "nan", "null", "none", "?"}  # among words, these may be classes


def find_classes(
    labels: ArrayLike, count: int, origin: object, place: Callable[[int], str] | None = None, trusted: bool = False
) -> tuple[Array, tuple[str, ...]]:
    """Each of `count` images' position among the classes, and the classes.

    `place` says where a label stands. `trusted` labels are all meant as classes, even `nan`.
    """
    given = _one_each(np.asarray(labels), count, origin)
    if len(given) != count:
        raise MnistnnError(f"{origin} has {count:,} images and {len(given):,} labels. Give one label for each image.")
    distinct, inverse = np.unique(given, return_inverse=True)
    if len(distinct) > max(62, 0.9 * count) and not trusted:  # 62 leaves room for one of each digit and letter
        raise MnistnnError(f"{origin}: nearly every image has a label of its own. Are they row numbers or names?")
    if len(distinct) > limits.CLASSES:
        raise MnistnnError(f"{origin} has more than {limits.CLASSES:,} different labels. Are they classes?")
    spelt = [class_name(label) for label in distinct.tolist()]
    if len({unpadded(name) for name in spelt}) < len(set(spelt)):  # 01 beside 1
        spelt = [unpadded(name) for name in spelt]
    for image in np.flatnonzero(_no_class(spelt)[inverse] & (not trusted))[:1].tolist():
        where = place(image) if place else f"{origin}, image {image + 1:,}"
        name = spelt[inverse[image]]
        raise MnistnnError(f"{where}: {quoted(name)} is not a label. Give that image its class, or remove it.")
    classes = tuple(sorted(set(spelt), key=natural_order))
    _remark_on_case(classes, origin)
    position = {name: index for index, name in enumerate(classes)}
    return np.array([position[name] for name in spelt], np.int16)[inverse], classes


def is_one_hot(columns: Array) -> bool:
    """Whether each row marks one column, as with 1 among 0s, 1 among -1s or 0.99 among 0.01s."""
    if columns.dtype.kind not in "buif" or columns.shape[1] < 2 or not columns.max() <= 1:
        return False
    return bool((np.count_nonzero(columns > 0.5, axis=1) == 1).all())


def class_name(label: object) -> str:
    """One spelling for a label: 5, 5.0, ' 5', '5,0' and '5e+00' are all '5', but '007' stays."""
    text = (label.decode(errors="replace") if isinstance(label, bytes) else str(label)).strip()
    if re.fullmatch(r"\d|\+\d+|[-+]?\d+[.,]\d+|-?\d([.,]\d+)?[eE][-+]?\d\d?", text):
        value = float(text.replace(",", "."))
        if value.is_integer() and abs(value) < 1e15:
            return str(int(value))
    return text


def unpadded(name: str) -> str:
    return (name.lstrip("0") or "0") if name.isdecimal() else name


def natural_order(name: str) -> list[str]:
    """Sorts 2 before 10."""
    return [part.zfill(20) if part.isdigit() else part for part in re.split(r"(\d+)", name)]


def quoted(cell: str) -> str:
    return f"`{cell[:20]}`" if cell else "an empty cell"


def _one_each(labels: Array, count: int, origin: object) -> Array:
    if labels.ndim == 3 and labels.shape[2] == 1:  # one-hot columns, as in Nielsen's book
        labels = labels[..., 0]
    if labels.ndim == 2 and labels.size:
        labels = _from_table(labels, count)
    if labels.ndim != 1 or labels.dtype.kind not in "buifSUOT":
        raise MnistnnError(
            f"{origin} has labels of the shape {labels.shape} and type {labels.dtype}. "
            "Give one number or name for each image, or one-hot rows with one mark each."
        )
    if labels.dtype.kind in "OT":
        return np.array([_as_text(label)[: limits.LABEL_LENGTH + 1] for label in labels])
    return labels


def _from_table(labels: Array, count: int) -> Array:
    """One row or column of labels, or one-hot marks."""
    if len(labels) != count == labels.shape[1]:
        labels = labels.T
    if is_one_hot(labels):
        return np.asarray(labels.argmax(axis=1))
    return labels.ravel() if 1 in labels.shape else labels


def _as_text(label: object) -> str:
    if label is None:
        return ""
    return label if isinstance(label, str) else class_name(label)


def _no_class(names: list[str]) -> Array:
    """Which of these distinct labels stand for a missing one, or are too long to be one."""
    missing = {name for name in names if _MISSING.fullmatch(name) or len(name) > limits.LABEL_LENGTH}
    doubtful = {name for name in names if name.casefold() in _MISSING_AMONG_NUMBERS}
    sure = set(names) - missing - doubtful
    if sure and all(name.lstrip("-").isdecimal() for name in sure):
        missing |= doubtful
    elif not all(re.fullmatch("[A-Z]{1,3}", name) for name in sure):  # R writes NA, but so do KA, NA and MA
        missing.add("NA")
    return np.array([name in missing for name in names])


def _remark_on_case(classes: tuple[str, ...], origin: object) -> None:
    """The letters a and A differ, but `zero` and `ZERO` are probably one class that was typed in two ways."""
    spellings = Counter(name.casefold() for name in classes if len(name) > 1)
    if alike := [name for name in classes if spellings[name.casefold()] > 1]:
        warn(f"{origin}: {listing(alike)} are separate classes. If only their case differs, spell them alike.")
