"""What a profile says, in sentences."""

from collections import Counter

from fambench.profiling.bounds import (
    NEAR,
    Bound,
    block_rows,
    bound_of,
    shares_by_bound,
    verdict,
    whole_distance,
)
from fambench.records.base import shape_text
from fambench.records.profile import Profile, Saving, Spelling, Wait
from fambench.records.timing import Ceilings
from fambench.report import values as v
from fambench.report.document import ABSENT, Value
from fambench.report.wording import listed

VERDICTS: dict[Bound, str] = {
    "memory": "is bound by memory",
    "arithmetic": "is bound by arithmetic",
    "launches": "is bound by the host's launches",
    "slow operators": "is bound by slow operators, not by memory or arithmetic",
    "uncounted": "has no known bound",
}
WHERE: dict[Bound, str] = {
    "memory": "in operators near the memory's ceiling",
    "arithmetic": "in operators near the ceiling of arithmetic",
    "launches": "in Python and in starting small operators",
    "slow operators": f"in operators that take over {NEAR} times as long as both ceilings allow",
    "uncounted": "in code that could not be held against the ceilings",
}
LEAST_SHARE_SAID = 0.15


def time_sentence(profile: Profile) -> str:
    text = f"A call takes {v.significant(profile.time_ms)} ms"
    if blocks_ms := sum(row.time_ms for row in block_rows(profile)):
        text += f", of which the blocks take {v.significant(blocks_ms)} ms"
        text += f" ({v.share_text(blocks_ms / profile.time_ms)})"
    return f"{text}."


def bound_sentence(name: str, profile: Profile, ceilings: Ceilings | None) -> str:
    opening = f"{name} {VERDICTS[verdict(profile, ceilings)]}"
    if whole := whole_distance(profile, ceilings):
        work = "moving its input and output" if whole.ceiling == "memory" else "its arithmetic"
        return f"{opening}: a call takes {whole.factor:.1f} times what {work} must take."
    (bound, share), *others = shares_by_bound(profile, ceilings).items()
    times = Counter[str]()
    for row in block_rows(profile) or profile.rows:
        if bound_of(row, ceilings) == bound:
            times[row.title] += round(1e6 * row.time_ms)
    chiefly = "" if bound == "launches" else f", chiefly {times.most_common(1)[0][0]}"
    text = f"{opening}: {share:.0%} of its time is spent {WHERE[bound]}{chiefly}."
    more = [f"{part:.0%} {WHERE[each]}" for each, part in others if part >= LEAST_SHARE_SAID]
    return f"{text} It also spends {listed(more)}." if more else text


def advice_sentences(profile: Profile) -> list[str]:
    """One for each thing that was found, whether or not it led to a saving."""
    sentences = [_saving(each, each.saving) for each in profile.spellings if each.saves]
    if len(profile.edits) > 1 and profile.edited and profile.edited.is_significant:
        what = "the blocks take" if block_rows(profile) else "it takes"
        sentences.append(f"With every edit above, {what} {_both_times(profile.edited)}.")
    if idle := [each for each in profile.spellings if each.saving and not each.saves]:
        sentences.append(f"These were timed in another form, with no clear saving: {_named(idle)}.")
    if unlike := [each for each in profile.spellings if not each.saving]:
        sentences.append(f"These gave other results in another form: {_named(unlike)}.")
    if profile.waits:
        sentences += map(_wait, profile.waits)
        sentences.append("Waiting has no equivalent form that could be derived, so none was timed.")
    return [*sentences, *profile.remarks]


def _named(spellings: list[Spelling]) -> str:
    return listed(
        f"{each.name} ({', '.join(each.lines)})" if each.lines else each.name for each in spellings
    )


def _both_times(saving: Saving) -> str:
    return f"{v.significant(saving.after_ms)} ms in place of {v.significant(saving.before_ms)} ms"


def _saving(spelling: Spelling, saving: Saving | None) -> str:
    assert saving
    saved = saving.saved_ms
    agreement = {
        None: "The outputs agree.",
        True: "The outputs and gradients agree.",
        False: "The outputs agree. The gradients differ, as they do where maxima are tied.",
    }
    return (
        f"{listed(spelling.lines) or spelling.name}: {spelling.advice} That saves "
        f"{v.significant(saved.value)} ms (95% interval {v.significant(saved.low)} to "
        f"{v.significant(saved.high)}). {agreement[spelling.gradients_agree]}"
    )


def _wait(wait: Wait) -> str:
    opening = f"{wait.place.line}: " if wait.place.line else ""
    if wait.waited_ms is None:
        return f"{opening}On a GPU, the host would wait here because of {wait.cause}."
    return (
        f"{opening}The host waits {v.significant(wait.waited_ms)} ms for the GPU in {wait.cause}, "
        "and launches nothing meanwhile."
    )


def slow_spelling_times(profile: Profile | None) -> Value:
    """The leaderboard's mark."""
    if not (profile and profile.edited and profile.is_mostly_slow_spelling):
        return ABSENT
    before_ms, after_ms = profile.edited.before_ms, profile.edited.after_ms
    return Value(f"{v.significant(before_ms)} to {v.significant(after_ms)}", before_ms)


def slow_spelling_sentence(profile: Profile | None) -> str | None:
    """For the first screen of a report."""
    if not (profile and profile.edited and profile.is_mostly_slow_spelling):
        return None
    lines = listed(profile.lines_to_change) or "it"
    return (
        f"Most of its time is a slow spelling: with {lines} changed, it takes "
        f"{_both_times(profile.edited)}, alone at {shape_text(profile.shape)}."
    )
