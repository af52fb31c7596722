"""A progress bar, shown only where somebody is watching."""

import sys
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from typing import TextIO

lazy from tqdm import tqdm

Advance = Callable[..., None]


@contextmanager
def progress_bar(total: int | None, unit: str, label: str, screen: TextIO | None) -> Iterator[Advance]:
    """Yields `advance(done, clear=False)`, which does nothing without a screen. `clear` makes room for a line."""
    if screen is None:
        yield lambda done, clear=False: None
        return
    with tqdm(total=total, unit=unit, unit_scale=True, desc=label, leave=False, dynamic_ncols=True, file=screen) as bar:

        def advance(done: int, clear: bool = False) -> None:
            bar.update(done - bar.n)
            if clear:
                bar.clear()

        yield advance


def notebook_progress_bar(total: int, unit: str) -> AbstractContextManager[Advance]:
    """A library keeps quiet in a script, but a notebook's cell should show that it is alive."""
    return progress_bar(total, unit, "", sys.stdout if "ipykernel" in sys.modules else None)
