"""What a command's options say about its data. Nothing here is slow to import, so a command can start at once."""

from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class Labelling:
    """Where pictures have their labels, if not in the names of their folders."""

    tables: tuple[str, ...] = ()  # paths, from `--labels`
    pattern: str | None = None  # from `--label-pattern`

    def __bool__(self) -> bool:
        return bool(self.tables or self.pattern)


@dataclass(frozen=True)
class DataChoice:
    """Without a `source`, it is false, and a model's or a recipe's own data is meant."""

    source: str | Path | None = None
    pixels: str | tuple[float, float] | None = None
    labelling: Labelling = Labelling()

    def __bool__(self) -> bool:
        return self.source is not None

    def or_else(self, source: str, labelling: Labelling | None = None) -> DataChoice:
        if self.source is not None:
            return self
        return DataChoice(source, self.pixels, self.labelling or labelling or Labelling())
