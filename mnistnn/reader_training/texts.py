"""What gets written: numbers in the forms that people use, and words that are none."""

import string
from collections.abc import Callable

from mnistnn.reader_training.draws import Rng, pick

# These stand for a shape that has no character.
REAL_WORD = "¶"  # from the data set of handwritten words
ODD_SIGN = "¤"  # a sign that the reader does not know, or a doodle
ODD_CHARACTERS = "#&@¥±~µ*<>§"  # more such signs, as the fonts have them

# In a form, # is any digit, N is any but 0, and ~ is a digit that is often 0. A form listed twice is twice as likely.
_PLAIN = ["#", "#", "##", "##", "###", "N#~", "####", "N#~~", "#####", "N#~~~", "N##~~~", "########", "##########"]
_DECIMALS = [
    "#.#", "##.#", "#,#", "##,#", "###,#", "#.##", "#,##", "##.~~", "##,~~", "N#,##", ".##", "0.###", "#·#", "#·##",
    "#·##", "##·#",
]  # fmt: skip
_AMOUNTS = [
    "N.#~~", "N#.#~~", "N##.~~~", "N,#~~", "N#,#~~", "N##,~~~", "N,###,~~~", "N.###.~~~", "N# ~~~", "###.~~",
    "N,###.~~", "·##", "N.#~~", "N#.#~~", "N##.~~~", *_DECIMALS,
]  # fmt: skip
_WITH_SIGNS = [
    "#:##", "##:##", "##:##", "#:##:##", "#/#", "#/##", "##/##", "#/#/##", "#/##/##", "##/##/##", "##/##/####",
    "##/#/##", "##.##.##", "#-##-##", "####-##-##", "###-####", "###-####", "###-###-####", "#####-####", "#-###-###",
    "(###)", "(###)", "(###) ###-####", "(###)###-####", "(##) ####", "(#)", "(##.#)", "#)", "+## ### ###", "#+#=##",
    "##-#=#", "##+##", "##%", "###%", "#.#%", "## %", "$##", "$N~~", "$ ##.~~", "$N,#~~", "##$", "##°", "##°", "###°",
    "#°", "##.#°", "##°C", "##×##", "#×#=##", "## × #", "#×", "€##", "#,~~€", "## €", "£##", "£#.~~", "N½", "N½",
    "N#½", "½", "#/#", "##/#", "#/##/##", "##/##/##", "(###) ###", "(###) ###-####", "###-####", "$N#,###",
]  # fmt: skip
_ENDINGS = [".", ".", ".", ",", ",", ".-", ".-", "-", "=", ",-"]
_UNITS = [
    "kg", "kg", "mg", "g", "cm", "mm", "m", "m", "km", "ml", "mL", "h", "hr", "min", "s", "oz", "oz", "lb", "lbs", "pm",
    "am", "th", "st", "V", "W", "mA", "Hz", "k", "K", "ft", "in", "pts", "pcs", "yrs", "p",
]  # fmt: skip
_LETTERS = "eeeeeetttttaaaaaooooiiiinnnnsssshhhrrrdddlllccuummwwffggyyppbbvkjxqz"
_LONE_LETTERS = "aabcdefhkmnprAAABBCCDEFHKMNPRVWXY"  # O, I and S would be digits, with no word around them
_LIKE_DIGITS = "SSSOOOIZBGLTAD"

# What a table's cells hold.
_COLUMNS = [["#"], ["#"], ["#"], ["#", "#", "#", "N#", "N½"], ["#", "N#"], ["N#"], ["N#", "###", "N###"], _DECIMALS]


def random_number(rng: Rng) -> str:
    kind = rng.random()
    if kind < 0.015:
        return "".join(pick(string.digits + ".,-+/:()%$", rng) for _ in range(rng.integers(2, 7)))
    if kind < 0.04:
        return pick("01123456789", rng) * int(rng.integers(3, 12))
    form = pick(_PLAIN if kind < 0.42 else _AMOUNTS if kind < 0.65 else _WITH_SIGNS, rng)
    if kind < 0.65 and rng.random() < 0.1:
        form = pick("--+", rng) + form
    elif rng.random() < (0.17 if kind < 0.65 else 0.04):
        form += pick(_ENDINGS, rng)
    return _filled(form, rng)


def _filled(form: str, rng: Rng) -> str:
    if rng.random() < 0.5:
        form = form.replace("~", "0")
    choices = {"#": string.digits, "~": string.digits, "N": "1123456789"}
    return "".join(pick(choices.get(mark, mark), rng) for mark in form)


def random_word(rng: Rng) -> str:
    kind = rng.random()
    if kind < 0.3:
        return REAL_WORD
    if kind < 0.33:
        return "".join(pick(_LIKE_DIGITS, rng) for _ in range(rng.integers(3, 5)))
    if kind < 0.38:
        return pick(_LONE_LETTERS, rng)
    word = "".join(pick(_LETTERS, rng) for _ in range(rng.integers(2, 8)))
    return pick([word, word, word, word.title(), word.upper()], rng) + pick(["", "", "", "", "", ":", ".", ","], rng)


def random_mixture(rng: Rng) -> str:
    """A number that touches something else."""
    number = _filled(pick(["#", "#", "N#", "N~", "N#~", "N~~", "#.#"], rng), rng)
    kind = rng.random()
    if kind < 0.62:
        return number + pick(["", "", " "], rng) + pick(_UNITS, rng)
    if kind < 0.87:
        sign = pick([ODD_SIGN, pick(ODD_CHARACTERS, rng)], rng)
        return pick([number + sign, sign + number], rng)
    return pick([pick(_LONE_LETTERS, rng).upper(), "No.", "Total:", "n="], rng) + number


def random_text(length: int, words: float, rng: Rng) -> str:
    """Of at least `length` characters. `words` is the share of its parts that are no numbers."""
    parts: list[str] = []
    while sum(map(len, parts)) + len(parts) <= length:
        if rng.random() < words:
            parts.append(random_word(rng))
        else:
            parts.append(random_mixture(rng) if rng.random() < 0.13 else random_number(rng))
    return " ".join(parts)


def random_digit(rng: Rng) -> str:
    return pick("001123456789", rng)


def random_cells(rng: Rng) -> Callable[[], str]:
    """What fills the cells of one table."""
    forms = pick(_COLUMNS, rng)
    any_number = pick([0, 0, 0.1, 0.6], rng)
    no_number = pick([0, 0, 0.05, 0.15, 0.5], rng)

    def cell() -> str:
        if rng.random() < no_number:
            return pick([random_word(rng), pick(_LONE_LETTERS, rng), pick("-/×", rng), ODD_SIGN], rng)
        if rng.random() < any_number:
            return random_mixture(rng) if rng.random() < 0.15 else random_number(rng)
        return _filled(pick(forms, rng), rng)

    return cell
