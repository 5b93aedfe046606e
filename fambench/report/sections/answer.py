"""The answer for each block: what it gains, how sure that is, what it costs and what to do next."""

from statistics import fmean

from fambench.analysis.accuracy import mean_of
from fambench.analysis.differences import ONE_BUDGET, UNTRAINED_EARLY, Difference
from fambench.analysis.findings import Findings
from fambench.analysis.gains import Gains
from fambench.analysis.latency import was_busy
from fambench.analysis.leaderboard import Leaderboard
from fambench.analysis.models import Model
from fambench.analysis.profiles import profile_alone
from fambench.records.base import plural, shape_text
from fambench.records.counts import Counted
from fambench.records.variant import BASELINE, Variant
from fambench.report import labels
from fambench.report import values as v
from fambench.report.document import Answer
from fambench.report.profile_wording import slow_spelling_sentence
from fambench.report.wording import baseline_name, listed


def answers(findings: Findings, board: Leaderboard) -> list[Answer]:
    return [_answer(findings, entry.block, board.networks) for entry in board.entries]


def _answer(findings: Findings, block: Variant, networks: list[str]) -> Answer:
    gains, name = findings.gains, str(block)
    cost = _cost(findings, block, networks) if networks else _cost_alone(findings, block)
    cost = " ".join(filter(None, [cost, slow_spelling_sentence(profile_alone(findings, block))]))
    if not findings.trained:
        return Answer(name, f"{name}:", "no verdict", cost or "It has no count or time; see below.")
    found = gains.overall(block)
    if found.value is None:
        rows = (
            findings.trained[network, each]
            for each in (block, BASELINE)
            for network in gains.networks
        )
        why = next((row.standing for row in rows if row.status != "ok"), None)
        is_moot = why and why.status == "not applicable"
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
        _next_step(findings, found),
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
            "fewer than": f"test more {scoring.unit}s, for example with train.folds",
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


def _cost(findings: Findings, block: Variant, networks: list[str]) -> str | None:
    networks = [n for n in networks if n in findings.gains.networks] or networks
    models = [Model(findings, network, block) for network in networks]
    costs = []
    for quantity in ("params", "macs"):
        pairs = [(model.added(quantity), model.baseline.count(quantity)) for model in models]
        known = [(added, whole) for added, whole in pairs if added is not None and whole]
        if len(known) == len(pairs):
            share = v.share_text(fmean(added / whole for added, whole in known))
            amount = f"{fmean(added for added, _ in known):,.0f} parameters ({share})"
            costs.append(amount if quantity == "params" else f"{share} more MACs")
    times = [(model.latency.added_ms, model.latency.ratio()) for model in models]
    if all(added and ratio for added, ratio in times):
        added_ms = fmean(added.value for added, _ in times if added)
        share = v.share_text(fmean(ratio.value for _, ratio in times if ratio) - 1)
        is_clear = any(ratio and ratio.verdict in ("slower", "faster") for _, ratio in times)
        each = "a patch" if labels.is_patched(findings) else "an image"
        if was_busy([model.latency.cell for model in models]):
            costs.append("a time that other work on the machine has obscured")
        elif is_clear:
            costs.append(f"{v.significant(added_ms)} ms {each} ({share})")
        else:
            costs.append("no time that stands out from the noise")
    if not costs:
        return None
    what = "the trained network" if models[0].row and models[0].row.by_seed else "the network"
    what = f"the {plural(len(models), 'network')}, on average" if models[1:] else what
    text = f"It adds {listed(costs)} to {what}."
    if prior_ms := mean_of(model.latency.prior_ms for model in models):
        text += f" Making its prior takes {v.significant(prior_ms)} ms more."
    return text


def _cost_alone(findings: Findings, block: Variant) -> str | None:
    cell, costs = findings.block_counts.get(block), []
    if counted := cell and cell.result(Counted):
        counts = counted.counts
        costs += [
            f"has {plural(counts.params, 'parameter')}",
            f"does {counts.operations:,} operations",
        ]
    if median_ms := findings.latency(block, findings.block_timing).median_ms:
        caveat = " on a busy machine" if was_busy([findings.block_timing]) else ""
        costs.append(f"takes {v.significant(median_ms)} ms{caveat}")
    return (
        f"Alone at {shape_text(findings.suite.block_shape)}, it {listed(costs)}." if costs else None
    )
