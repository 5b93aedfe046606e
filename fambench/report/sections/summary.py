"""The one table that a paper needs, each seed's score, and what is missing."""

from fambench.analysis.findings import Findings
from fambench.analysis.models import Model, models_of
from fambench.report import labels
from fambench.report import values as v
from fambench.report.document import ABSENT, BLOCK, NETWORK, STATUS, Column, Table, Value

MOST_SEED_COLUMNS = 10


def summary_table(findings: Findings) -> Table:
    models = models_of(findings)
    metrics = (
        {m.name: m for m in findings.results.scoring.metrics} if findings.results.scoring else {}
    )
    works = (
        [each.cell.workload for each in models[0].latencies if each.cell and each.cell.workload]
        if models
        else []
    )
    # Inference at the first shape gives latencies. The last at a larger batch gives the rate.
    single = [
        i for i, w in enumerate(works) if (w.shape, w.mode) == (works[0].shape, works[0].mode)
    ]
    batched = [i for i, work in enumerate(works) if work.shape[0] > works[0].shape[0]][-1:]
    has_sd = findings.suite.train.seeds > 1
    counted = labels.scale_of_counts(model.count_cell for model in models)
    timed = labels.scale_of_times(model.latency.cell for model in models)
    if not (counted and timed) or counted == timed:
        counted = timed = ""  # the notes say it once
    ways = [labels.workload_text(findings, work) if single[1:] else "" for work in works]
    columns = [
        NETWORK,
        Column("Method", is_text=True),
        Column("Params (k)", counted),
        Column("GMACs", counted),
        *(Column("Latency (ms)", ", ".join(filter(None, [timed, ways[i]]))) for i in single),
        *(
            Column(
                "Patches/s" if labels.is_patched(findings) else "Images/s",
                ", ".join(filter(None, [f"batch {works[i].shape[0]}", ways[i]])),
            )
            for i in batched
        ),
        Column(f"{labels.score_title(findings)} (%)", "mean ± SD" if has_sd else ""),
        Column(f"HD95 ({metrics['hd95'].detail})" if "hd95" in metrics else "HD95"),
        STATUS,
    ]
    # Four digits of the smallest, so that a block's MACs can show.
    smallest = min((macs for model in models if (macs := model.count("macs"))), default=1)
    digits = min(6, max(2, 13 - len(str(smallest))))

    def line(model: Model) -> list[Value]:
        row, counted, latencies = model.row, model.counted, model.latencies
        macs = v.number(model.count("macs"), digits, 1e-9)
        return [
            Value(model.network),
            v.block(model.variant),
            v.number(model.count("params"), 2, 1e-3),
            v.at_least(macs, counted and counted.counts.is_lower_bound),
            *(v.measured(latencies[i].median_ms) for i in single),
            *(v.measured(latencies[i].images_per_second) for i in batched),
            v.mean_and_sd(row.score, row.score_sd) if row else ABSENT,
            v.number(row.metric("hd95"), 2) if row else ABSENT,
            v.unless_ok(model.standing),
        ]

    title = "Cost and accuracy of each method" if findings.trained else "Cost of each method"
    rows = list(map(line, models))
    has_figures = any(value.sort is not None for row in rows for value in row)
    return Table(
        "summary",
        title,
        columns,
        rows if has_figures else [],
        _notes(findings, models),
        has_cards=True,
    )


def _notes(findings: Findings, models: list[Model]) -> list[str]:
    notes, timed = [], [model.latency.cell for model in models]
    if scale := labels.scale_of_counts(model.count_cell for model in models):
        notes.append(f"Counts are at {scale}.")
    if scale := labels.scale_of_times(timed):
        notes.append(f"Latency is at {scale}: {labels.timing_setup(findings, *timed)}.")
    if any(model.latency.prior_ms for model in models):
        notes.append("It leaves out the making of the prior.")
    if findings.trained:
        seeds = findings.suite.train.seeds
        spread = f"The SD is over {seeds} seeds." if seeds > 1 else "There is one seed."
        notes.append(
            f"{labels.score_title(findings)} on {labels.tested_on(findings)}: "
            f"{labels.score_detail(findings)}. {spread}"
        )
    if any(model.variant.control == "prior-input" for model in models):
        notes.append(
            "“none + prior-input” has no attention, and gets the prior as an input channel."
        )
    return notes


def seeds_table(findings: Findings) -> Table:
    seeds = range(findings.suite.train.seeds)
    rows = []
    for (network, variant), row in findings.trained.items() if len(seeds) > 1 else ():
        scores = [
            row.by_seed[s].mean(findings.metric.name) if s in row.by_seed else None for s in seeds
        ]
        if row.by_seed:
            rows.append([Value(network), v.block(variant), *map(v.percent, scores)])
    columns = [NETWORK, BLOCK, *(Column(f"Seed {seed}") for seed in seeds)]
    title = f"{labels.score_title(findings)} (%) of each seed"
    return Table("seeds", title, columns, rows, is_folded=len(seeds) > MOST_SEED_COLUMNS)


def absences_table(findings: Findings) -> Table:
    """Each distinct reason once, with the first cells that it hit."""
    hit: dict[tuple[str, str], list[str]] = {}
    for cell in findings.results.cells:
        absences = cell.outcome.absences if cell.outcome else {None: cell.absence}
        # A block without a tuned form is not worth a row.
        beside = {str(each.but(backend="tuned")) for each in findings.attention}
        for variant, absence in absences.items():
            if absence and (absence.is_failure or variant not in beside):
                hit.setdefault((absence.status, absence.reason), []).append(
                    f"{cell} {variant or ''}".strip()
                )
    for (network, name), row in findings.trained.items():
        if row.status in ("undertrained", "collapsed", "diverged"):
            hit.setdefault((row.status, str(row.standing.reason)), []).append(
                f"train {network} {name}"
            )
        for short in (each for each in row.earlier if each.status == "diverged"):
            where = f"train {network} {name} at {short.budget:.0%} of the steps"
            hit.setdefault((short.status, str(short.standing.reason)), []).append(where)
    rows = [
        [
            v.status(status),
            Value(", ".join(cells[:4]) + (f", and {len(cells) - 4} more" if cells[4:] else "")),
            Value(reason),
        ]
        for (status, reason), cells in hit.items()
    ]
    columns = [Column(title, is_text=True) for title in ("Status", "Cell", "Reason")]
    return Table("absences", "What is missing, and why", columns, rows, has_cards=True)
