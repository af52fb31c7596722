"""How far a learning rule has come. With the weights, it is all that a run needs to go on exactly as it would have."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from mnistnn.nn.descent import Part
from mnistnn.nn.layers import Array
from mnistnn.parallel.shared_memory import array_fields


@dataclass
class RuleState:
    steps: int = 0  # that the rule has yielded
    noise: dict[str, Any] | None = None  # the state of the generator behind dropout and distortion
    memory: dict[str, Array] = field(default_factory=dict)  # what the optimizers remember
    _live: tuple[list[Part], np.random.Generator] | None = None

    def attach(self, parts: list[Part], rng: np.random.Generator) -> None:
        """Puts any stored state into these, and follows them from now on."""
        self._live = (parts, rng)
        if self.noise:
            rng.bit_generator.state = self.noise
            for name, array in memory_of(parts).items():
                array[...] = self.memory[name]

    def refresh(self) -> None:
        """Brings `noise` and `memory` up to date."""
        if self._live:
            parts, rng = self._live
            self.noise = dict(rng.bit_generator.state)
            self.memory = memory_of(parts)


def memory_of(parts: list[Part]) -> dict[str, Array]:
    return {
        f"optimizer.{part.name}.{part.rows.start or 0}.{name}": array
        for part in parts
        for _, name, array in array_fields([part.optimizer])
        if name != "weight"
    }
