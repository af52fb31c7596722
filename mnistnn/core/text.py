"""Bytes as text, for files and names that don't say their encoding."""

import re
from collections.abc import Sequence

lazy from charset_normalizer import from_bytes

_MOST_CHAOS = 0.4  # charset_normalizer's measure of how garbled a reading is
_WORD = re.compile(rb"[@-\xff]+")
_KANA_OR_COMMON_KANJI = re.compile(rb"[\x81-\x9f]")  # their first bytes in Shift-JIS


def encoding_of(content: bytes, western: str) -> str | None:
    """UTF-8, UTF-16, Shift-JIS or the `western` code page. None if the text would be garbled in all of them."""
    if b"\0" in content:
        return _clearest(content, ["utf_16", "utf_16_le", "utf_16_be"])
    if content.isascii():
        return "utf_8"
    # In a table of numbers, a few words are all the evidence, and a sample of the whole file would miss them.
    words = b" ".join(dict.fromkeys(_odd_words(content)))
    if from_bytes(words, cp_isolation=["utf_8"], threshold=1):  # other text is never valid UTF-8 by chance
        return "utf_8"
    if max(map(len, words.split())) == 1:  # signs such as € or °, which are no evidence
        return western if "\ufffd" not in words.decode(western, "replace") else None
    return _clearest(words, ["cp932", western] if _KANA_OR_COMMON_KANJI.search(words) else [western])


def _odd_words(content: bytes) -> list[bytes]:
    lines = (line for line in content.splitlines() if not line.isascii())
    return [word for line in lines for word in _WORD.findall(line) if not word.isascii()]


def _clearest(content: bytes, encodings: Sequence[str]) -> str | None:
    """The first, among equals."""
    matches = (from_bytes(content, cp_isolation=[encoding], threshold=_MOST_CHAOS).best() for encoding in encodings)
    clear = [match for match in matches if match is not None and "\0" not in str(match)]
    return min(clear, key=lambda match: match.chaos).encoding if clear else None
