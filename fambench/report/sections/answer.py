"""The answer for each block: what it gains, how sure that is, what it costs and what to do next."""

from statistics import fmean

from fambench.analysis.differences import ONE_BUDGET, UNTRAINED_EARLY, Difference
from fambench.analysis.findings import Findings
from fambench.analysis.gains import Gains
from fambench.analysis.leaderboard import Leaderboard
from fambench.analysis.profiles import profile_alone
from fambench.records.variant import BASELINE, Variant
from fambench.report.document import Answer
from fambench.report.profile_wording import slow_spelling_sentence
from fambench.report.sections.answer_cost import cost_alone, cost_inside
from fambench.report.wording import baseline_name, listed


def answers(findings: Findings, board: Leaderboard) -> list[Answer]:
    """The user's own blocks come first."""
    ranked = [entry.block for entry in board.entries]
    ranked.sort(key=lambda block: findings.blocks[block].standard_name is not None)
    return [_answer(findings, block, board.networks) for block in ranked]


def _answer(findings: Findings, block: Variant, networks: list[str]) -> Answer:
    gains, name = findings.gains, str(block)
    cost = cost_inside(findings, block, networks) if networks else cost_alone(findings, block)
    cost = " ".join(filter(None, [cost, slow_spelling_sentence(profile_alone(findings, block))]))
    if not findings.trained:
        return Answer(name, f"{name}:", "no verdict", cost or "It has no count or time; see below.")
    found = gains.overall(block)
    if found.value is None:
        own, bare = (
            [findings.trained[network, each].standing for network in gains.networks]
            for each in (block, BASELINE)
        )
        is_moot = all(each.status == "not applicable" for each in own)
        is_baselines = not is_moot and not gains.ranked_networks
        why = next((s for s in (bare if is_baselines else own) if s.status != "ok"), None)
        headline = (
            f"{name} does not apply here."
            if is_moot
            else f"{name} has no verdict, since {found.reason}."
        )
        return Answer(
            name, headline, "no verdict", " ".join(filter(None, [why and why.reason, cost]))
        )
    sentences = [
        _gain(gains, block),
        _course(gains, block, found),
        cost,
        _unlearned(gains, block) or _next_step(findings, found),
    ]
    return Answer(
        name, _headline(gains, block, found), found.verdict, " ".join(filter(None, sentences))
    )


def _headline(gains: Gains, block: Variant, found: Difference) -> str:
    rival = baseline_name(found.against or BASELINE)
    if block.replace and not found.against:
        rival = "the unchanged network"
    if found.verdict == "better":
        others = (f"than {baseline_name(each)}" for each in gains.baselines_of(block)[1:])
        return f"{block} is better {listed([f'than {rival}', *others])}."
    return {
        "head start": f"{block} has a head start on {rival}, not a lasting gain.",
        "worse": f"{block} is worse than {rival}.",
        "same": f"{block} is within a point of {rival}.",
        "unresolved": f"{block} is not shown to be better than {rival}.",
        "no verdict": f"{block} has no verdict ({found.reason}).",
    }[found.verdict]


def _points(found: Difference) -> str:
    assert found.value is not None
    points = f"{100 * found.value:+z.1f} points"
    bounds = found.estimate
    return (
        f"{points} (95% interval {100 * bounds.low:+z.1f} to {100 * bounds.high:+z.1f})"
        if bounds
        else points
    )


def _gain(gains: Gains, block: Variant) -> str:
    over = {baseline: gains.over(baseline, block) for baseline in gains.baselines_of(block)}
    names = {
        b: "the unchanged network" if b == BASELINE and block.replace else baseline_name(b)
        for b in over
    }
    parts = [
        f"{_points(found)} against {names[b]}"
        for b, found in over.items()
        if found.value is not None
    ]
    count, metric = over[BASELINE].networks, gains.metric.title
    metric = metric if metric.isupper() else metric.lower()
    opening = f"Averaged over {count} networks, it" if count > 1 else "It"
    return f"{opening} changes {metric} by {', and by '.join(parts)}."


def _course(gains: Gains, block: Variant, found: Difference) -> str | None:
    if found.verdict == "head start":
        pairs = gains.pairs(block, found.against or BASELINE, gains.ranked_networks)
        short = [(a.shorter, b.shorter) for a, b in pairs if a.shorter and b.shorter]
        early = fmean((a.score or 0) - (b.score or 0) for a, b in short)
        return (
            f"After {short[0][0].budget:.0%} of the training that gain was {100 * early:+.1f} "
            "points."
        )
    if found.verdict == "no verdict" and (found.value or 0) > gains.metric.margin:
        return "That gain may be chance, or a head start."
    if found.verdict == "better" and found.networks > 1:
        alone = sum(gains.overall(block, n).verdict == "better" for n in gains.ranked_networks)
        return f"Taken one at a time, it is better in {alone} of the {found.networks} networks."
    if found.verdict == "unresolved" and found.reason:
        return f"That gain is significant, but {found.reason}."
    return None


def _unlearned(gains: Gains, block: Variant) -> str | None:
    for variant, who in ((block, "It"), (BASELINE, "The baseline")):
        rows = [gains.rows[network, variant] for network in gains.ranked_networks]
        if failed := sum(row.unlearned_seeds for row in rows):
            runs = sum(len(row.seed_scores) for row in rows)
            return (
                f"{who} did not learn under {failed} of {runs} seeds, which blurs this result. "
                "Try more --steps, or a lower train.learning_rate."
            )
    return None


def _next_step(findings: Findings, found: Difference) -> str | None:
    scoring, reason = findings.results.scoring, found.reason or ""
    assert scoring
    longer = 4 * max(row.recipe.steps for row in findings.trained.values())
    if found.verdict == "head start" or reason == UNTRAINED_EARLY:
        return f"To see what is left of it after longer training, run with --steps {longer}."
    if reason == ONE_BUDGET:
        return "Run it again without setting train.budgets."
    if found.verdict == "no verdict":
        fixes = {
            "no patient ids": "add patient ids to the data",
            "one seed": "run with --seeds 3",
            "fewer than": f"test more {scoring.unit}s, as with train.folds = 3 in a suite file",
        }
        needed = [fix for cause, fix in fixes.items() if cause in reason]
        return f"For a verdict, {listed(needed)}." if needed else None
    if found.verdict != "unresolved":
        return None
    if not found.seeds_needed:
        return (
            "No number of seeds would resolve a gain of one point; that needs more "
            f"{scoring.unit}s."
        )
    seeds = max(found.seeds_needed, findings.suite.train.seeds + 1)
    return f"To resolve a gain of one point, run with --seeds {seeds}."
