"""The paths in a weights file. It is passed on, so it names no folder beyond the way from itself to its data."""

import os
from collections.abc import Callable
from pathlib import Path

from msgspec.structs import replace

from mnistnn.core.data_choice import Labelling
from mnistnn.core.wording import file_name
from mnistnn.model.metadata import Metadata, Run


def with_paths(metadata: Metadata, change: Callable[[str], str]) -> Metadata:
    """With every source and table of labels changed."""

    def changed[Record: (Metadata, Run)](record: Record) -> Record:
        recipe = record.recipe
        return replace(
            record,
            source=change(record.source),
            recipe=replace(recipe, data=replace(recipe.data, source=change(recipe.data.source))),
            labelling=Labelling(tuple(map(change, record.labelling.tables)), record.labelling.pattern),
        )

    return replace(changed(metadata), runs=tuple(map(changed, metadata.runs)))


def way_from(weights: Path, source: str) -> str:
    """Such as `./photos` or `../data/train.csv`. A data set's name stays as it is."""
    if source == file_name(source):
        return source
    data = Path(os.path.expanduser(source))  # noqa: PTH111 (pathlib would refuse an unknown ~user)
    folder = weights.resolve().parent
    if not (data.is_absolute() and data.parent.exists() and data.drive == folder.drive):  # there is no way to it
        return f"./{file_name(source)}"
    home = Path.home().resolve()
    if home.name and data.is_relative_to(home) and not folder.is_relative_to(home):  # the way would name the user
        return from_home(str(data))
    way = data.relative_to(folder, walk_up=True).as_posix()
    return way if way.startswith("../") else f"./{way}"


def from_home(source: str) -> str:
    """With `~` for the home folder, whose name is the user's."""
    home = Path.home().resolve()
    if home.name and Path(source).is_relative_to(home):
        return f"~/{Path(source).relative_to(home).as_posix()}"
    return source


def found_from(weights: Path, stored: str) -> str:
    """The whole path again."""
    if stored.startswith(("./", "../")):
        return os.path.normpath(weights.resolve().parent / stored)
    return os.path.expanduser(stored) if stored.startswith("~/") else stored  # noqa: PTH111
