"""What gets written: numbers in the forms that people use, and words that are none."""

import string
from collections.abc import Callable

from mnistnn.reader_training.draws import Rng, pick, pick_by_share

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
    "kg", "kg", "mg", "g", "g", "cm", "mm", "m", "m", "km", "ml", "mL", "h", "hr", "min", "s", "oz", "oz", "lb",
    "lbs", "pm", "am", "th", "st", "V", "W", "mA", "Hz", "k", "K", "ft", "in", "pts", "pcs", "yrs", "p",
]  # fmt: skip
_LETTERS = "eeeeeetttttaaaaaooooiiiinnnnsssshhhrrrdddlllccuummwwffggyyppbbvkjxqz"
_LONE_LETTERS = "aabcdefhkmnprAAABBCCDEFHKMNPRVWXY"  # O, I and S would be digits, with no word around them
_LIKE_DIGITS = "SSSOOOIZBGLTAD"

# What a table's cells hold.
_COLUMNS = [["#"], ["#"], ["#"], ["#", "#", "#", "N#", "N½"], ["#", "N#"], ["N#"], ["N#", "###", "N###"], _DECIMALS]

# Kinds of text, in percent.
_NUMBERS = {"any symbols": 1.5, "one digit repeated": 2.5, "plain": 40, "amount": 24, "with signs": 32}
_WORDS = {"real": 30, "like digits": 3, "one letter": 5, "any letters": 62}
_MIXTURES = {"unit": 62, "odd sign": 25, "label": 13}

# How often.
_SIGNED = 0.1
_PLAIN_WITH_ENDING = 0.17
_SIGNS_WITH_ENDING = 0.04
_ROUND = 0.5  # every ~ is a 0
_MIXTURE = 0.13


def random_number(rng: Rng) -> str:
    kind = pick_by_share(_NUMBERS, rng)
    if kind == "any symbols":
        return "".join(pick(string.digits + ".,-+/:()%$", rng) for _ in range(rng.integers(2, 7)))
    if kind == "one digit repeated":
        return pick("01123456789", rng) * int(rng.integers(3, 12))
    form = pick({"plain": _PLAIN, "amount": _AMOUNTS, "with signs": _WITH_SIGNS}[kind], rng)
    has_signs = kind == "with signs"
    if not has_signs and rng.random() < _SIGNED:
        form = pick("--+", rng) + form
    elif rng.random() < (_SIGNS_WITH_ENDING if has_signs else _PLAIN_WITH_ENDING):
        form += pick(_ENDINGS, rng)
    return _filled(form, rng)


def _filled(form: str, rng: Rng) -> str:
    if rng.random() < _ROUND:
        form = form.replace("~", "0")
    choices = {"#": string.digits, "~": string.digits, "N": "1123456789"}
    return "".join(pick(choices.get(mark, mark), rng) for mark in form)


def random_word(rng: Rng) -> str:
    kind = pick_by_share(_WORDS, rng)
    if kind == "real":
        return REAL_WORD
    if kind == "like digits":
        return "".join(pick(_LIKE_DIGITS, rng) for _ in range(rng.integers(3, 5)))
    if kind == "one letter":
        return pick(_LONE_LETTERS, rng)
    word = "".join(pick(_LETTERS, rng) for _ in range(rng.integers(2, 8)))
    return pick([word, word, word, word.title(), word.upper()], rng) + pick(["", "", "", "", "", ":", ".", ","], rng)


def random_mixture(rng: Rng) -> str:
    """A number that touches something else."""
    number = _filled(pick(["#", "#", "N#", "N~", "N#~", "N~~", "#.#"], rng), rng)
    kind = pick_by_share(_MIXTURES, rng)
    if kind == "unit":
        return number + pick(["", "", " "], rng) + pick(_UNITS, rng)
    if kind == "odd sign":
        sign = pick([ODD_SIGN, pick(ODD_CHARACTERS, rng)], rng)
        return pick([number + sign, sign + number], rng)
    return pick([pick(_LONE_LETTERS, rng).upper(), "No.", "Total:", "n="], rng) + number


def _number_or_mixture(rng: Rng) -> str:
    return random_mixture(rng) if rng.random() < _MIXTURE else random_number(rng)


def random_text(length: int, words: float, rng: Rng) -> str:
    """Of at least `length` characters. `words` is the share of its parts that are no numbers."""
    parts: list[str] = []
    while sum(map(len, parts)) + len(parts) <= length:
        if rng.random() < words:
            parts.append(random_word(rng))
        else:
            parts.append(_number_or_mixture(rng))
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
            return _number_or_mixture(rng)
        return _filled(pick(forms, rng), rng)

    return cell
