"""The look of every plot, and saving one. Nothing here needs a display."""

import io
import logging
import re
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import cache, partial
from itertools import filterfalse
from pathlib import Path
from typing import Any

import matplotlib as mpl
from matplotlib.figure import Figure
from matplotlib.font_manager import FontProperties, findfont, findSystemFonts, fontManager, get_font
from matplotlib.text import Text
from matplotlib.ticker import FixedFormatter, Formatter, FuncFormatter, NullFormatter

from mnistnn.core.errors import MnistnnError, listing, warn
from mnistnn.core.outputs import MAKER, write_output
from mnistnn.views.pictures import BLUE, FAINT, GREEN, INK, MUTED, RED

FORMATS = (".png", ".svg", ".pdf")
LEFT_TO_RIGHT = "\u200e"  # an invisible mark: after it, text runs that way again
_FONT = "DejaVu Sans"  # comes with Matplotlib


@contextmanager
def plot_style() -> Iterator[None]:
    """Our settings, for as long as a figure is being built or drawn. Other figures keep theirs."""
    with mpl.rc_context():
        _set_style()
        yield


class Plot(Figure):
    """A figure that keeps our style whenever it is drawn, and shows itself in a notebook without pyplot."""

    @plot_style()
    def draw(self, renderer: Any) -> None:
        super().draw(renderer)

    @plot_style()
    def savefig(self, fname: Any, **options: Any) -> None:
        super().savefig(fname, **options)

    def _repr_png_(self) -> bytes:
        choose_fonts(self, spell_out=True)
        self.savefig(file := io.BytesIO(), format="png", dpi=100)
        return file.getvalue()


def new_figure(width: float, height: float) -> Figure:
    """An empty figure of that many inches, to be filled under `plot_style`."""
    return Plot((width, height), dpi=130, layout="constrained")


def _set_style() -> None:
    mpl.rcdefaults()
    mpl.rc("font", family=_FONT, size=12)
    mpl.rc("text", color=INK, parse_math=False)  # users' text stays text: `$` starts no formula
    mpl.rc("axes", edgecolor=MUTED, labelcolor=MUTED, titlesize=12, axisbelow=True)
    mpl.rc("axes", prop_cycle=f"cycler(color={[BLUE, RED, GREEN, '#b7791f', '#7a4fb0', MUTED]})")
    mpl.rc("axes.spines", top=False, right=False)
    mpl.rc("xtick", color=MUTED, labelsize=11)
    mpl.rc("ytick", color=MUTED, labelsize=11)
    mpl.rc("grid", color=FAINT)
    mpl.rc("lines", linewidth=2)
    mpl.rc("legend", frameon=False)
    mpl.rc("image", interpolation="none")
    mpl.rc("svg", fonttype="none", hashsalt="mnistnn")
    mpl.rc("pdf", fonttype=42)
    mpl.rc("figure.constrained_layout", w_pad=0.08, h_pad=0.08)


def save_figure(figure: Figure, path: Path, *, keep_earlier: bool = False) -> None:
    """Writes the format that the name ends in."""
    suffix = path.suffix.lower()
    if suffix not in FORMATS:
        raise MnistnnError(f"Cannot draw into {path}. End its name in one of {listing(FORMATS)}.")
    write_output(path, render(figure, suffix), keep_earlier=keep_earlier)


@plot_style()
def render(figure: Figure, suffix: str) -> bytes:
    """The contents of a file with that ending."""
    for axes in figure.axes:
        for axis in (axes.xaxis, axes.yaxis):
            if axis.get_scale() == "log":  # its usual labels are formulas
                axis.set_major_formatter("{x:g}")
                axis.set_minor_formatter(NullFormatter())
    choose_fonts(figure, spell_out=suffix != ".svg")
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")  # an SVG is shown in its reader's fonts
        figure.savefig(
            file := io.BytesIO(), format=suffix[1:], metadata={"Software" if suffix == ".png" else "Creator": MAKER}
        )
    return file.getvalue()


def choose_fonts(figure: Figure, spell_out: bool = False) -> None:
    """Takes letters that our font lacks from an installed one. Failing that, `spell_out` writes U+304A."""
    logging.getLogger("matplotlib.font_manager").setLevel(logging.ERROR)  # a font without a bold face
    texts = [text for text in figure.findobj(Text) if not _is_plain(text.get_text())]
    letters = set(filterfalse(_is_plain, "".join(text.get_text() for text in texts))) - {LEFT_TO_RIGHT}
    fonts = {letter: _font_with(letter) for letter in filter(str.isprintable, letters)}
    lost = sorted(filterfalse(fonts.get, fonts)) if spell_out else []
    spelt = partial(_spelt, "".join([*lost, *(letters - fonts.keys())]))

    families = [_FONT, *sorted(set(filter(None, fonts.values())))]
    for text in texts:
        text.set(text=spelt(text.get_text()), fontfamily=families)
    _respell_tick_labels(figure, spelt)
    if lost:
        warn(
            f"No installed font has {listing(lost, 5)}, so the plot gives their Unicode numbers. "
            "Write an .svg, or install a font such as Noto Sans CJK."
        )


def _spelt(unseen: str, text: str) -> str:
    """Of several such letters in a row only the first, or a long name would fill the figure."""
    if not unseen:
        return text
    return re.sub(f"[{unseen}]+", lambda run: f"U+{ord(run[0][0]):04X}" + "…" * (len(run[0]) > 1), text)


def _respell_tick_labels(figure: Figure, spelt: Callable[[str], str]) -> None:
    """An axis writes its labels anew for each drawing."""

    def spelt_label(formatter: Formatter, x: float, place: int) -> str:
        return spelt(formatter(x, place))

    for axes in figure.axes:
        for axis in (axes.xaxis, axes.yaxis):
            if isinstance(formatter := axis.get_major_formatter(), FuncFormatter | FixedFormatter):
                axis.set_major_formatter(FuncFormatter(partial(spelt_label, formatter)))


def _is_plain(text: str) -> bool:
    return text.isascii() and text.replace("\n", "").isprintable()


@cache
def _font_with(letter: str) -> str | None:
    if _has(_FONT, letter):
        return _FONT
    return next((family for family in _installed_fonts() if _has(family, letter)), None)


def _has(family: str, letter: str) -> bool:
    try:
        return bool(get_font(findfont(FontProperties(family=[family]))).get_char_index(ord(letter)))
    except OSError, RuntimeError:  # a damaged font
        return False


@cache
def _installed_fonts() -> list[str]:
    # Matplotlib makes its list once, and would miss a font that was installed on our advice.
    for path in set(findSystemFonts()) - {entry.fname for entry in fontManager.ttflist}:
        with suppress(OSError, RuntimeError):
            fontManager.addfont(path)
    families = {entry.name for entry in fontManager.ttflist}
    # "Last Resort" has a box for every letter.
    return sorted(name for name in families if "lastresort" not in name.lower().replace(" ", ""))
