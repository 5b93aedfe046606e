"""One look for each block, in every figure and table."""

from collections.abc import Iterable
from contextlib import AbstractContextManager
from dataclasses import dataclass
from math import ceil

from matplotlib import rc_context
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.typing import LineStyleType

from fambench.records.variant import Variant

# Okabe and Ito's colours, then some of Paul Tol's. No twenty colours stay apart for everyone, so
# blocks past the palette repeat it with another line and marker.
PALETTE = ["#CC79A7", "#E69F00", "#332288", "#56B4E9", "#999933", "#882255", "#44AA99"]
FIXED = {"none": "#555555", "se": "#0072B2", "cbam": "#009E73", "fam": "#D55E00"}
LINES: list[LineStyleType] = ["-", "--", ":", "-."]
WIDTH = 9.0
LEGEND_ROW_HEIGHT = 0.2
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


Looks = dict[str, Look]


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


def add_legend(figure: Figure, variants: list[Variant], looks: Looks, with_lines: bool) -> None:
    names = list(map(str, variants))
    handles = [
        Line2D(
            [],
            [],
            color=k.colour,
            linestyle=k.line if with_lines else "",
            marker="" if with_lines else k.marker,
        )
        for k in map(looks.__getitem__, names)
    ]
    widths = [len(name) + 9 for name in names]  # in characters, with the line before each
    columns = len(names) if sum(widths) <= 110 else max(1, 110 // max(widths))
    figure.set_figheight(figure.get_figheight() + LEGEND_ROW_HEIGHT * ceil(len(names) / columns))
    legend = figure.legend(handles, ["x"] * len(names), loc="outside lower center", ncols=columns)
    for text, name in zip(legend.get_texts(), names, strict=True):
        text.set_text(name)  # set afterwards, since a label that starts with "_" is dropped
