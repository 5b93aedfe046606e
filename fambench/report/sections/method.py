"""How the figures were made, and how to make them again."""

from fambench.analysis.findings import Findings
from fambench.analysis.paper import printed as paper
from fambench.loading.syntax import options_text
from fambench.records.results import Environment
from fambench.report import labels
from fambench.report import values as v
from fambench.report.document import Code, Column, Section, Table, Value
from fambench.report.sections.accuracy import table1
from fambench.report.sections.answer import BLOCK, NETWORK

COUNTING = (
    "Counts come from the operators that one forward pass runs in eval mode, on the plain backend. "
    "MACs are the multiply-accumulates of convolutions and matrix products. Bytes moved are each "
    "operator's inputs and output, as if nothing were fused or cached."
)
TIMING = (
    "The variants of a group are warmed up, then timed in interleaved rounds of balanced order. A "
    "ratio is the median of the rounds' ratios, with the sign test's 95% interval; 'same' means "
    "within 2%. On a GPU every sample is synchronized. On Linux, freed CPU memory is kept for "
    "reuse, so page faults are not in the times."
)
RECIPES = {
    "paper": (
        "Training follows the paper: Adam at a constant rate, binary cross-entropy, Kaiming "
        "weights "
        "and zero biases, with slices with and without a lesion in turn."
    ),
    "steady": (
        "The paper's recipe is erratic in short runs, so all blocks use a steadier one. It keeps "
        "Adam, binary cross-entropy, Kaiming weights and the alternating slices. The rate rises "
        "over the first 5% of steps and falls to zero over the last 40%. In the built-in networks "
        "the head starts small, at the lesions' log-odds, and residual branches start at zero. "
        "BatchNorm's statistics are recomputed on training slices at the end."
    ),
}
FAIRNESS = (
    "Under one seed all blocks share backbone weights and data order. The last step's weights are "
    "tested at a logit threshold of 0, so this run's test set chooses nothing."
)
DEVELOPED_ON = (
    "The prior and the lung finder were developed on six patients of COVID-19-CT-Seg, with their "
    "labels, and on MedSeg's 100 slices. On that data they may favour blocks that take the prior. "
    "The short suites' steps, widths and rates were chosen by the held-out DSC of networks without "
    "attention, on the phantom, those slices and one fold of COVID-19-CT-Seg."
)


def method_section(findings: Findings) -> Section:
    results, only = findings.results, findings.suite.only
    section = Section("Method").add("To repeat this run:", Code(results.command))
    section.add(COUNTING if "count" in only else None, TIMING if "time" in only else None)
    if findings.data:
        section.add(
            f"{RECIPES[findings.suite.train.recipe]} {FAIRNESS} {labels.split_text(findings)}",
            DEVELOPED_ON,
            "Your own networks keep their own starting weights."
            if any(not findings.networks[name].standard_name for name in findings.trained_networks)
            else None,
            _recipes_table(findings),
            table1(findings.data, results.splits),
        )
    return section.add(
        _lineup_table(findings),
        _environments_table(findings),
        f"Made by fambench {results.fambench_version}. The paper is {paper.CITATION}.",
    )


def _recipes_table(findings: Findings) -> Table:
    settings, recipes = (
        findings.suite.train,
        {n: row.recipe for (n, _), row in findings.trained.items()},
    )
    rows = [
        [
            Value(network),
            *(Value(f"{value:g}", value) for value in (r.width, r.batch, r.learning_rate)),
            *map(v.number, (r.steps, settings.seeds, r.threads)),
            *map(Value, (r.precision, r.backend, r.prior_resize)),
        ]
        for network, r in recipes.items()
    ]
    columns = [
        NETWORK,
        *map(Column, ("Width", "Batch", "Peak rate", "Steps", "Seeds", "Threads")),
        *(Column(title, is_text=True) for title in ("Precision", "Backend", "Prior resized by")),
    ]
    return Table("recipes", "Training settings, alike for all blocks", columns, rows)


def _lineup_table(findings: Findings) -> Table:
    own_networks = [network for network in findings.networks.values() if not network.standard_name]
    rows = [
        [
            v.block(each.name),
            Value(each.source),
            v.text(options_text(each.options) or None),
            v.text(options_text(each.narrowed_options or {}) or None),
        ]
        for each in [*map(findings.blocks.__getitem__, findings.attention), *own_networks]
    ]
    titles = ("Source", "Options", "Options in narrowed networks")
    columns = [BLOCK if not own_networks else Column("Block or network", is_text=True)]
    return Table(
        "options",
        "Sources and options",
        [*columns, *(Column(t, is_text=True) for t in titles)],
        rows,
    )


def _environments_table(findings: Findings) -> Table:
    used: dict[Environment, dict[str, None]] = {}
    for cell in findings.results.cells:
        if cell.outcome and cell.outcome.environment and cell.kind.startswith(("time", "train")):
            used.setdefault(cell.outcome.environment, {})[cell.kind.partition("-")[0]] = None
    rows = [
        [
            Value(", ".join(uses)),
            Value(e.hardware),
            v.text(
                e.gpu
                and (
                    f"driver {e.gpu.driver}, CUDA {e.gpu.cuda}, cuDNN {e.gpu.cudnn}, top clocks "
                    f"{e.gpu.max_clocks}"
                )
            ),
            v.text(
                e.gpu
                and (
                    f"TF32 {'on' if e.tf32 else 'off'}, cuDNN autotuning "
                    f"{'on' if e.cudnn_autotune else 'off'}"
                )
            ),
            Value("kept for reuse" if e.reuses_memory else "the allocator's default"),
            Value(f"torch {e.torch}, Python {e.python}, {e.system}"),
        ]
        for e, uses in used.items()
    ]
    columns = [
        Column(t, is_text=True)
        for t in ("Used to", "Hardware", "GPU", "Settings", "Freed memory", "Software")
    ]
    return Table("environment", "Machines", columns, rows)
