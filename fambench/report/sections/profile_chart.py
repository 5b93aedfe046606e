"""The chart of where each block's time goes."""

from collections import defaultdict

from matplotlib.axes import Axes
from matplotlib.patches import Patch

from fambench.records.profile import Profile
from fambench.report import values as v
from fambench.report.document import Picture
from fambench.report.style import WIDTH, new_figure

# Light colours, most of them Paul Tol's, which take black text and are none of the blocks' own.
COLOURS = ["#77AADD", "#EE8866", "#EEDD88", "#44BB99", "#FFAABB", "#99DDFF", "#BBCC33", "#CCBBEE"]
GREY, HATCH = "#DDDDDD", "///"
LEAST_SHARE = 0.03
SHARE_FOR_A_LETTER = 0.011
# An operator's name, and whether these calls of it are a slow spelling.
Segment = tuple[str, bool]


def profile_chart(profiles: dict[str, Profile], setup: str) -> Picture:
    bars = {name: _segments(profile) for name, profile in profiles.items()}
    summed: defaultdict[str, float] = defaultdict(float)
    for segments in bars.values():
        for (operator, _), share in segments.items():
            summed[operator] += share
    colours = dict(zip(sorted(summed, key=lambda name: -summed[name]), COLOURS, strict=False))
    figure = new_figure(WIDTH, 1.25 + 0.45 * len(bars))
    axes = figure.subplots()
    for place, segments in enumerate(bars.values()):
        _draw_bar(axes, place, segments, colours)
    names = [f"{name}\n{v.significant(each.time_ms)} ms" for name, each in profiles.items()]
    axes.set_yticks(range(len(bars)), names)
    axes.set(xlim=(0, 100), ylim=(len(bars) - 0.5, -0.5), xlabel="Share of one call's time (%)")
    axes.set_title(setup)
    axes.spines["left"].set_visible(False)
    axes.tick_params("y", length=0)

    keys = {name: Patch(color=colour) for name, colour in colours.items()}
    keys["all else"] = Patch(color=GREY)
    caption = "Each block's time by operator, from a timing of its own."
    if any(is_slow for segments in bars.values() for _, is_slow in segments):
        keys["slow spelling"] = Patch(facecolor="white", edgecolor="#555555", hatch=HATCH)
        caption += " For hatched operators, an edit was timed and found faster."
    legend = figure.legend(keys.values(), "x" * len(keys), loc="outside lower center", ncols=6)
    for text, name in zip(legend.get_texts(), keys, strict=True):
        text.set_text(name)  # set afterwards, since a label that starts with "_" is dropped
    return Picture("profile", caption, figure)


def _segments(profile: Profile) -> dict[Segment, float]:
    """The shares that are large enough to draw, the largest first."""
    shares: defaultdict[Segment, float] = defaultdict(float)
    for row in profile.rows:
        is_slow = any(edit.covers(row) for edit in profile.edits)
        shares[row.operator, is_slow] += row.time_ms / profile.time_ms
    ordered = sorted(shares.items(), key=lambda item: -item[1])
    return {segment: share for segment, share in ordered if share >= LEAST_SHARE}


def _draw_bar(
    axes: Axes, place: int, segments: dict[Segment, float], colours: dict[str, str]
) -> None:
    axes.barh(place, 100, 0.72, color=GREY)
    left = 0.0
    for (operator, is_slow), share in segments.items():
        colour, hatch = colours.get(operator, GREY), HATCH if is_slow else None
        axes.barh(place, 100 * share, 0.72, left, color=colour, edgecolor="white", hatch=hatch)
        texts = [f"{operator} {share:.0%}", f"{share:.0%}", ""]
        text = next(each for each in texts if SHARE_FOR_A_LETTER * len(each) < share)
        box = {"facecolor": colour, "edgecolor": "none", "pad": 1.5}
        axes.text(left + 50 * share, place, text, ha="center", va="center", size=8, bbox=box)
        left += 100 * share
