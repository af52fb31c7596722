"""Which part of a corrected text belongs to which word that was read."""

from contextlib import suppress
from difflib import SequenceMatcher

from mnistnn.handwriting.networks import OTHER


def corrected_words(words: list[str], text: str) -> list[str]:
    """For each word, what it should have been. Empty if the text has nothing for it."""
    read = " ".join(words)
    owners = [number for number, word in enumerate(words) for _ in word + " "]
    meant = [symbol if symbol == OTHER else "" for symbol in read]  # a text leaves the letters out
    corrected = [""] * len(words)
    for kind, start, stop, first, last in SequenceMatcher(None, read, text, autojunk=False).get_opcodes():
        part = text[first:last]
        if kind == "equal":
            meant[start:stop] = part
        elif kind == "replace":
            _replace(meant, read, range(start, stop), part)
        elif kind == "insert" and read[start - 1 : start].strip():  # it ends the word before, or lies within it
            meant[start - 1] += part.partition(" ")[0]
        elif kind == "insert" and words:  # it starts the next. Whole numbers that were not found have no place
            corrected[owners[start]] += part.rpartition(" ")[2]
    for owner, symbols in zip(owners, meant, strict=False):
        corrected[owner] += symbols.strip()
    return [word if _same_number(word, new) else new for word, new in zip(words, corrected, strict=True)]


def _replace(meant: list[str], read: str, places: range, part: str) -> None:
    """The right symbols are spread evenly over the wrong ones."""
    symbols = part.replace(" ", "")
    inked = [place for place in places if read[place] != " "]
    numeric = [place for place in inked if read[place] != OTHER]
    targets = numeric if len(numeric) >= len(symbols) else inked
    for number, place in enumerate(targets):
        meant[place] = symbols[number * len(symbols) // len(targets) : (number + 1) * len(symbols) // len(targets)]


def _same_number(read: str, corrected: str) -> bool:
    """A spreadsheet saves 007 as 7 and 3.50 as 3.5, so that is no correction."""
    with suppress(ValueError):
        return float(read.replace(",", ".")) == float(corrected.replace(",", "."))
    return False
