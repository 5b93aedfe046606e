"""The sentences of an answer that say what a block costs."""

from statistics import fmean

from fambench.analysis.accuracy import mean_of
from fambench.analysis.findings import Findings
from fambench.analysis.latency import was_busy
from fambench.analysis.models import Model
from fambench.records.base import plural, shape_text
from fambench.records.counts import Counted
from fambench.records.variant import Variant
from fambench.report import labels
from fambench.report import values as v
from fambench.report.wording import listed

BUSY = "Its time is uncertain, since the machine was busy."


def cost_inside(findings: Findings, block: Variant, networks: list[str]) -> str | None:
    networks = [n for n in networks if n in findings.gains.networks] or networks
    models = [Model(findings, network, block) for network in networks]
    is_busy = was_busy(model.latency.cell for model in models)
    counts, time = _added_counts(models), None if is_busy else _added_time(findings, models)
    if not (counts or time):
        return BUSY if is_busy else None
    what = "the trained network" if models[0].row and models[0].row.by_seed else "the network"
    what = f"the {plural(len(models), 'network')}, on average" if models[1:] else what
    counted = labels.scale_of_counts(model.count_cell for model in models)
    timed = labels.scale_of_times(model.latency.cell for model in models)
    if counts and time and counted != timed:
        text = f"At {counted}, it adds {listed(counts)} to {what}. At {timed}, it adds {time}."
    else:
        opening = "It" if findings.trained else f"At {counted or timed}, it"
        text = f"{opening} adds {listed(filter(None, [*counts, time]))} to {what}."
    if is_busy:
        text += f" {BUSY}"
    elif prior_ms := mean_of(model.latency.prior_ms for model in models):
        text += f" Making its prior takes {v.significant(prior_ms)} ms more."
    return text


def _added_counts(models: list[Model]) -> list[str]:
    costs = []
    for quantity in ("params", "macs"):
        pairs = [(model.added(quantity), model.baseline.count(quantity)) for model in models]
        known = [(added, whole) for added, whole in pairs if added is not None and whole]
        if len(known) == len(pairs):
            share = v.share_text(fmean(added / whole for added, whole in known))
            amount = f"{fmean(added for added, _ in known):,.0f} parameters ({share})"
            costs.append(amount if quantity == "params" else f"{share} more MACs")
    return costs


def _added_time(findings: Findings, models: list[Model]) -> str | None:
    latencies = [model.latency for model in models]
    added = [each.added_ms.value for each in latencies if each.added_ms]
    ratios = [ratio for each in latencies if (ratio := each.ratio())]
    if min(len(added), len(ratios)) < len(models):
        return None
    if not any(ratio.verdict in ("slower", "faster") for ratio in ratios):
        return "no time that stands out from the noise"
    each = "a patch" if labels.is_patched(findings) else "an image"
    if (shape := latencies[0].shape) and shape[0] > 1:
        each = f"a batch of {shape[0]}"
    share = v.share_text(fmean(ratio.value for ratio in ratios) - 1)
    return f"{v.significant(fmean(added))} ms {each} ({share})"


def cost_alone(findings: Findings, block: Variant) -> str | None:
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
