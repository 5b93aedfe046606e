"""How the figures were made, and how to make them again."""

from fambench.analysis.findings import Findings
from fambench.loading.syntax import options_text
from fambench.records.results import Environment
from fambench.report import values as v
from fambench.report.document import BLOCK, NETWORK, Code, Column, Section, Table, Value
from fambench.report.sections.data import data_table
from fambench.report.sections.methods_paragraph import methods_paragraph, references

GLOSSARY = (
    "A cell is one unit of work, such as one training run. A site is a place in a network where a "
    "block goes. A prior is a map of where to look, made from the image, that some blocks take "
    "beside their features. A floor is a score reached without a network. A narrowed network has "
    "fewer channels than the published one, and its blocks keep a hidden width of at least 4."
)
DEVELOPED_ON = (
    "The prior and the lung finder were developed on six patients of COVID-19-CT-Seg, with their "
    "labels, and on MedSeg's 100 slices. On that data they may favour blocks that take the prior."
)


def method_section(findings: Findings) -> Section:
    results = findings.results
    section = Section("Methods, references and data", is_folded=True).add(
        "The next paragraph can be pasted into a paper. It is also tables/methods.tex, and its "
        "references are in tables/references.bib.",
        methods_paragraph(findings),
        Code("\n".join(map(str, references(findings)))) if references(findings) else None,
        "To repeat this run:",
        Code(results.command),
        GLOSSARY,
    )
    if findings.data:
        section.add(
            data_table(findings.data, results.splits),
            DEVELOPED_ON if findings.is_lung_ct and findings.trained else None,
            _recipes_table(findings),
        )
    return section.add(_lineup_table(findings), _environments_table(findings))


def gpu_training_table(findings: Findings) -> Table:
    """Runs that trained eagerly, and those that would not repeat exactly."""
    rows = []
    for (network, variant), row in findings.trained.items():
        runs = row.runs.values()
        eager = next(filter(None, (run.eager_because for run in runs)), None)
        varying = next(filter(None, (run.unrepeatable_because for run in runs)), None)
        if eager or varying:
            rows.append([Value(network), v.block(variant), v.text(eager), v.text(varying)])
    titles = ("Trained eagerly, because", "Would not repeat exactly, because")
    columns = [NETWORK, BLOCK, *(Column(title, is_text=True) for title in titles)]
    return Table("gpu-training", "Runs that the GPU handled differently", columns, rows)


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
            *map(Value, (r.recipe, r.precision, r.backend, "yes" if r.compile else "no")),
            v.text(r.prior_resize if findings.data and findings.data.has_prior else None),
        ]
        for network, r in recipes.items()
    ]
    columns = [
        NETWORK,
        *(
            Column(title, is_condition=True)
            for title in ("Width", "Batch", "Peak rate", "Steps", "Seeds", "Threads")
        ),
        *(
            Column(title, is_text=True, is_condition=True)
            for title in ("Recipe", "Precision", "Backend", "Compiled", "Prior resized by")
        ),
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
