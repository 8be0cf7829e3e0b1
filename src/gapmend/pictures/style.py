"""The look that all pictures share."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import matplotlib.style
from matplotlib.axis import Axis
from matplotlib.dates import AutoDateLocator, ConciseDateFormatter
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, LogLocator, NullFormatter

# Okabe and Ito's colours, which stay apart for colour-blind readers.
BLUE, ORANGE, GREEN, PURPLE, SKY, YELLOW = (
    "#0072b2", "#d55e00", "#009e73", "#cc79a7", "#56b4e9", "#e69f00",
)  # fmt: skip
INK, GREY = "#22272e", "#6e7781"
PALETTE = (ORANGE, BLUE, GREEN, PURPLE, SKY, YELLOW)

_STYLE: Any = {
    "text.parse_math": False,  # a name with two dollar signs is still a name
    "font.size": 9,
    "text.color": INK,
    "axes.edgecolor": GREY,
    "axes.labelcolor": INK,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.titlelocation": "left",
    "axes.titlesize": 10,
    "axes.grid": True,
    "axes.axisbelow": True,
    "grid.color": "#eaecef",
    "xtick.color": GREY,
    "ytick.color": GREY,
    "legend.frameon": False,
    "lines.linewidth": 1.3,
    "agg.path.chunksize": 20_000,
}


@contextmanager
def picture(path: Path, size: tuple[float, float], dpi: int = 130) -> Iterator[Figure]:
    """A figure of this size in inches, saved at the end in the format of the path's ending."""
    with matplotlib.style.context(["default", _STYLE]):
        figure = Figure(size, dpi, layout="constrained")
        yield figure
        figure.savefig(path)


def heading(figure: Figure, text: str) -> None:
    figure.suptitle(text, x=0.005, ha="left", fontsize=12, fontweight="bold")


def short(name: str, length: int = 24) -> str:
    """A user's name for a label: on one line, and with its middle cut if it is long."""
    name = "".join(letter if letter.isprintable() else " " for letter in name)
    half = (length - 1) // 2
    return name if len(name) <= length else f"{name[:half]}…{name[-half:]}"


def date_ticks(axis: Axis) -> None:
    locator = AutoDateLocator(minticks=3, maxticks=8)  # type: ignore[no-untyped-call]
    formats = ["%Y", "%b %Y", "%d %b", "%H:%M", "%H:%M", "%M:%S"]
    at_zero = ["%Y", "%b %Y", "%d %b", "%d %b", "%H:%M", "%H:%M"]
    axis.set_major_locator(locator)
    axis.set_major_formatter(
        ConciseDateFormatter(locator, None, formats, None, at_zero, show_offset=False)  # type: ignore[no-untyped-call]
    )


def plain_log_ticks(axis: Axis) -> None:
    """Matplotlib's own labels for a logarithmic axis are mathtext, which is off."""
    low, high = sorted(axis.get_view_interval())
    axis.set_major_locator(LogLocator(subs=(1, 2, 5) if high < 2000 * low else (1,)))
    axis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:,g}"))
    axis.set_minor_formatter(NullFormatter())
