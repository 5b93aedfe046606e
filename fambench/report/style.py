"""One look for each block, in every figure and table."""

from collections.abc import Iterable
from contextlib import AbstractContextManager
from dataclasses import dataclass

from matplotlib import rc_context
from matplotlib.figure import Figure
from matplotlib.typing import LineStyleType

# Okabe and Ito's colours, then some of Paul Tol's. No twenty colours stay apart for everyone, so
# blocks past the palette repeat it with another line and marker.
PALETTE = ["#56B4E9", "#CC79A7", "#E69F00", "#332288", "#999933", "#882255", "#44AA99"]
FIXED = {"none": "#555555", "se": "#0072B2", "cbam": "#009E73", "fam": "#D55E00"}
LINES: list[LineStyleType] = ["-", "--", ":", "-."]
MARKERS = "osD^vP"
SETTINGS = {
    "text.parse_math": False,  # names are text, whatever dollar signs they hold
    "font.size": 9,
    "axes.titlesize": 9.5,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "legend.frameon": False,
    "pdf.fonttype": 42,
}


@dataclass(frozen=True)
class Look:
    colour: str
    line: LineStyleType = "-"
    marker: str = "o"


def looks_for(names: Iterable[str]) -> dict[str, Look]:
    names = list(dict.fromkeys(names))
    looks = {name: Look(FIXED[name]) for name in names if name in FIXED}
    for index, name in enumerate(name for name in names if name not in FIXED):
        lap, place = divmod(index, len(PALETTE))
        looks[name] = Look(PALETTE[place], LINES[lap % len(LINES)], MARKERS[lap % len(MARKERS)])
    return looks


def styled() -> AbstractContextManager[None]:
    return rc_context(SETTINGS)  # type: ignore[arg-type]


def new_figure(width: float, height: float) -> Figure:
    return Figure((width, height), layout="constrained")
