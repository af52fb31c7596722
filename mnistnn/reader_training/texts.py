"""What gets written: numbers in the forms that people use, and words that are none."""

import string

from mnistnn.reader_training.draws import Rng, pick

# In a form, # is any digit, N is any but 0, and ~ is a digit that is often 0. A form listed twice is twice as likely.
_PLAIN = ["#", "#", "##", "##", "###", "N#~", "####", "N#~~", "#####", "N#~~~", "N##~~~", "########", "##########"]
_AMOUNTS = [
    "N.#~~", "N#.#~~", "N##.~~~", "N,#~~", "N#,#~~", "N##,~~~", "N,###,~~~", "N.###.~~~", "N# ~~~", "#.#", "##.#",
    "#,#", "##,#", "###,#", "#.##", "##.~~", "###.~~", "##,~~", "N,###.~~", ".##",
]  # fmt: skip
_OTHERS = [
    "#:##", "##:##", "##:##", "#:##:##", "#/#", "#/##", "##/##", "#/#/##", "#/##/##", "##/##/##", "##/##/####",
    "##.##.##", "#-##-##", "####-##-##", "###-####", "###-####", "###-###-####", "#####-####", "#-###-###", "(###)",
    "(###)", "(###) ###-####", "(###)###-####", "(##) ####", "(#)", "(##.#)", "#)", "+## ### ###", "#+#=##", "##-#=#",
    "##+##", "##%", "###%", "#.#%", "## %", "$##", "$N~~", "$ ##.~~", "$N,#~~", "##$",
]  # fmt: skip
_ENDINGS = [".", ".", ".", ",", ",", ".-", ".-", "-", "=", ",-"]
_LETTERS = "eeeeeetttttaaaaaooooiiiinnnnsssshhhrrrdddlllccuummwwffggyyppbbvkjxqz"


def random_number(rng: Rng) -> str:
    kind = rng.random()
    if kind < 0.02:
        return "".join(pick(string.digits + ".,-+/:()%$", rng) for _ in range(rng.integers(2, 7)))
    form = pick(_PLAIN if kind < 0.45 else _AMOUNTS if kind < 0.67 else _OTHERS, rng)
    if kind < 0.67 and rng.random() < 0.12:
        form = pick("--+", rng) + form
    elif rng.random() < (0.2 if kind < 0.67 else 0.04):
        form += pick(_ENDINGS, rng)
    if rng.random() < 0.5:
        form = form.replace("~", "0")
    choices = {"#": string.digits, "~": string.digits, "N": "1123456789"}
    return "".join(pick(choices.get(mark, mark), rng) for mark in form)


def random_word(rng: Rng) -> str:
    if rng.random() < 0.08:  # those that are most like numbers
        return "".join(pick("SSSOOOIZBGLTAD", rng) for _ in range(rng.integers(3, 5)))
    word = "".join(pick(_LETTERS, rng) for _ in range(rng.integers(2, 8)))
    if rng.random() < 0.08:
        return pick("aAEFHKkMmNnPRVWwXxY?&#", rng)
    return pick([word, word, word.title(), word.title(), word.upper()], rng) + pick(["", "", "", "", ":", "."], rng)


def random_text(length: int, rng: Rng) -> str:
    """Of at least `length` characters."""
    parts: list[str] = []
    words = pick([0, 0, 0, 0, 0, 0.1, 0.3, 0.6], rng)
    short = rng.random() < 0.1  # as in a table
    while sum(map(len, parts)) + len(parts) <= length:
        part = random_word(rng) if rng.random() < words else random_number(rng)
        parts.append(part[: rng.integers(1, 3)] if short and part[0].isdigit() else part)
    return " ".join(parts)


def lone_digit_or(text: str, probability: float, rng: Rng) -> str:
    return pick("01123456789", rng) if rng.random() < probability else text
