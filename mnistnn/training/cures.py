"""Short trials of other settings, after a run that failed."""

from collections.abc import Callable, Iterable

type Settings = dict[str, object]  # recipe keys
type Trial = Callable[[Settings], float]  # gives the accuracy after a short run with them

_CURED = 0.6  # of the way from the failed run's accuracy to 100%
_BETTER = 0.25


def first_cure(candidates: Iterable[Settings], accuracy: float, trial: Trial) -> tuple[Settings, float] | None:
    """The first that plainly works, or else the best if it helps; with the accuracy that it reached."""
    best: Settings = {}
    best_accuracy = accuracy
    for settings in candidates:
        reached = trial(settings)
        if reached > best_accuracy:
            best = settings
            best_accuracy = reached
        if reached >= accuracy + _CURED * (1 - accuracy):
            break
    return (best, best_accuracy) if best_accuracy >= accuracy + _BETTER * (1 - accuracy) else None


def spelt(settings: Settings) -> str:
    """As options of `train`."""
    return " ".join(f"--lr {value:g}" if key == "lr" else f"--set {key}={value}" for key, value in settings.items())
