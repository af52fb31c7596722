"""How the learning rate changes over a run."""

import math
from collections.abc import Callable

# From the share of the way gone since the warm-up, to the share of the rate to use.
DECAYS: dict[str, Callable[[float], float]] = {
    "constant": lambda gone: 1.0,
    "linear": lambda gone: 1 - gone,
    "cosine": lambda gone: (1 + math.cos(math.pi * gone)) / 2,
}


def lr_factor(progress: float, decay: str, warmup: float) -> float:
    """The share of the rate to use when `progress` (0 to 1) of the run is done."""
    if progress < warmup:
        return progress / warmup
    return DECAYS[decay]((progress - warmup) / (1 - warmup))
