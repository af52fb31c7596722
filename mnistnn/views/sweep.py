"""A sweep's results as a table, as sentences and as CSV."""

from collections.abc import Iterator, Sequence

from mnistnn.core.tabular import csv_bytes, text_table
from mnistnn.sweep.verdicts import Row, spell

WORDS = {"best": "best", "worse": "worse", "noise": "within noise", "unknown": "", "diverged": "diverged"}

Judged = Sequence[tuple[Row, str]]  # each row with its verdict


def ranked(judged: Judged) -> Judged:
    return sorted(judged, key=lambda pair: (pair[1] != "best", 1 if pair[0].mean is None else -pair[0].mean))


def summary(judged: Judged) -> Iterator[str]:
    judged = ranked(judged)
    lines = [["setting", "mean", "spread", "by seed", "sec/run", "verdict"]]
    for row, verdict in judged:
        mean, std = ("-" if value is None else f"{value:.4f}" for value in (row.mean, row.std))
        by_seed = " ".join("     -" if score is None else f"{score:.4f}" for score in row.scores)
        lines.append([row.name, mean, std, by_seed, f"{row.seconds:.1f}", WORDS[verdict]])
    yield from text_table(lines)
    yield ""
    yield from _conclusions(judged)


def _conclusions(judged: Judged) -> Iterator[str]:
    named = {verdict: [row.name for row, given in judged if given == verdict] for verdict in WORDS}
    if named["best"]:
        yield f"Best: {named['best'][0]}."
    if named["noise"]:
        yield f"Its lead could be noise over: {'; '.join(named['noise'])}."
    if named["worse"]:
        yield f"It is really better than: {'; '.join(named['worse'])}."
    if named["unknown"]:
        yield "One seed cannot tell a real difference from noise. Use --seeds 3 or more."


def to_csv(judged: Judged) -> bytes:
    first, _ = judged[0]
    seeds = [f"seed{seed}" for seed in range(len(first.scores))]
    lines: list[list[object]] = [[*first.setting, "mean", "spread", *seeds, "seconds", "verdict"]]
    for row, verdict in judged:
        lines.append(
            [*map(spell, row.setting.values()), row.mean, row.std, *row.scores, round(row.seconds, 3), verdict]
        )
    return csv_bytes(lines)
