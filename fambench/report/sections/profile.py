"""Where each block's time goes: by operator, by module, and what would save some of it."""

from collections import defaultdict
from collections.abc import Callable, Hashable

from fambench.analysis.findings import Findings
from fambench.analysis.profiles import ceilings_for_profiles, profiles_of
from fambench.profiling.bounds import distance
from fambench.profiling.labels import total
from fambench.records.base import plural, shape_text
from fambench.records.profile import OTHER_CODE, REST, Profile, ProfileRow
from fambench.records.results import Cell
from fambench.records.timing import Ceilings
from fambench.report import labels
from fambench.report import values as v
from fambench.report.document import ABSENT, BLOCK, Column, Section, Table, Value
from fambench.report.profile_wording import advice_sentences, bound_sentence
from fambench.report.sections.profile_chart import profile_chart

MOST_ROWS = 12
LEAST_SHARE = 0.005
FIGURES = [
    Column("Time (ms)"),
    Column("Share (%)"),
    Column("Calls"),
    Column("Launches"),
    Column("Operations (M)"),
    Column("Moved (MB)"),
]
OPERATOR_COLUMNS = [
    *(Column(title, is_text=True) for title in ("Operator", "Line", "Module")),
    *FIGURES,
    Column("Over the ceiling"),
]


def profile_sections(findings: Findings) -> list[Section]:
    """The chart has the blocks alone, which share one setup. Networks are only in the table."""
    profiles, ceilings = profiles_of(findings), ceilings_for_profiles(findings)
    if not profiles:
        return []
    said, rows = [], []
    for cell, profile in profiles:
        name = cell_name(cell)
        setup = [f"Setup: {setup_text(findings, cell, profile)}."] if cell.network else []
        sentences = [bound_sentence(name, profile, ceilings), *advice_sentences(profile), *setup]
        said.append(" ".join(sentences))
        block = Value(name, block=str(cell.variant))
        rows += [[block, *line] for line in _operator_lines(profile, ceilings)]
    notes = [*method_notes(findings, profiles), "profile.csv has every row."]
    chart = None
    if alone := [(cell, profile) for cell, profile in profiles if not cell.network]:
        shared = setup_text(findings, *alone[0])
        chart = profile_chart({cell_name(cell): profile for cell, profile in alone}, shared)
        notes.insert(0, f"Blocks alone: {shared}.")
    table = Table("profile", "Time by operator", [BLOCK, *OPERATOR_COLUMNS], rows, notes)
    return [
        Section("Where the time goes").add(chart),
        Section("Each block's operators, and advice", is_folded=True).add(*said, table),
    ]


def cell_name(cell: Cell) -> str:
    return f"{cell.variant} in {cell.network}" if cell.network else str(cell.variant)


def setup_text(findings: Findings, cell: Cell, profile: Profile) -> str:
    assert cell.workload
    work, environment = cell.workload, findings.environment_of(cell)
    parts = [
        profile.width and labels.width_text([profile.width]),
        shape_text(profile.shape),
        work.mode,
        f"{work.precision}, eager" if environment.device == "cuda" else work.precision,
        f"{work.backend} backend",
        environment.tf32 and "TF32",
        environment.hardware,
    ]
    return ", ".join(part for part in parts if isinstance(part, str))


def operator_table(name: str, profile: Profile, ceilings: Ceilings | None) -> Table:
    lines = _operator_lines(profile, ceilings)
    return Table("profile", f"{name}, by operator", OPERATOR_COLUMNS, lines)


def module_table(name: str, profile: Profile) -> Table:
    """Each module's own operators. In a network, a site has all those of its block."""

    def module_of(row: ProfileRow) -> str:
        if row.place.site:
            return f"the block at {row.place.site}"
        if row.place.module is None:
            return REST if row.operator == REST else "(not known)"
        return _module_name(row.place.module)

    def line(rows: list[ProfileRow]) -> list[Value]:
        return [Value(module_of(rows[0])), *_figures(_summed(rows), profile)]

    lines = _lines(profile, module_of, line, 1)
    columns = [Column("Module", is_text=True), *FIGURES]
    return Table("profile-modules", f"{name}, by module", columns, lines)


def _operator_lines(profile: Profile, ceilings: Ceilings | None) -> list[list[Value]]:
    def line(rows: list[ProfileRow]) -> list[Value]:
        row, modules = _summed(rows), {each.place.module for each in rows}
        found = distance(row, ceilings)
        module = plural(len(modules), "module") if len(modules) > 1 else row.place.module
        return [
            Value(f"{row.title} *" if any(map(profile.advice_for, rows)) else row.title),
            v.text(row.place.line),
            v.text(None if module is None else _module_name(module)),
            *_figures(row, profile),
            Value(f"{found.factor:,.1f}x {found.ceiling}", found.factor) if found else ABSENT,
        ]

    def operator_of(row: ProfileRow) -> Hashable:
        return row.title, row.place.line, row.place.site is None, bool(profile.advice_for(row))

    lines = _lines(profile, operator_of, line, 3)
    return [each + [ABSENT] * (len(OPERATOR_COLUMNS) - len(each)) for each in lines]


def _module_name(path: str) -> str:
    return path or "(its own forward)"


def _lines(
    profile: Profile,
    key_of: Callable[[ProfileRow], Hashable],
    line: Callable[[list[ProfileRow]], list[Value]],
    name_columns: int,
) -> list[list[Value]]:
    """The slowest groups of rows, then one line for all others, so that the times still sum."""
    grouped = defaultdict(list)
    for row in profile.rows:
        grouped[key_of(row)].append(row)
    groups = sorted(grouped.values(), key=lambda rows: -_summed(rows).time_ms)
    large = sum(_summed(rows).time_ms >= LEAST_SHARE * profile.time_ms for rows in groups)
    count = min(large, MOST_ROWS)
    if len(groups) <= count + 1:
        return list(map(line, groups))
    others = _summed([row for rows in groups[count:] for row in rows])
    names = [Value(f"({len(groups) - count} others)"), *[ABSENT] * (name_columns - 1)]
    return [*map(line, groups[:count]), [*names, *_figures(others, profile)]]


def _summed(rows: list[ProfileRow]) -> ProfileRow:
    """What is no operator adds its time, and leaves the counts as they are."""
    operators = [row for row in rows if row.calls] or rows
    counts = ("calls", "launches", "operations", "bytes_moved")
    sums = {name: total(getattr(row, name) for row in operators) for name in counts}
    return rows[0].model_copy(update={"time_ms": sum(row.time_ms for row in rows), **sums})


def _figures(row: ProfileRow, profile: Profile) -> list[Value]:
    return [
        v.measured(row.time_ms),
        v.percent(row.time_ms / profile.time_ms, 1),
        v.number(row.calls or None),
        v.number(row.launches),
        v.measured(row.operations, 1e-6),
        v.measured(row.bytes_moved, 1e-6),
    ]


def method_notes(findings: Findings, profiles: list[tuple[Cell, Profile]]) -> list[str]:
    on_gpu = findings.environment_of(profiles[0][0]).device == "cuda"
    slower = max(profile.profiled_ms / profile.time_ms for _, profile in profiles) - 1
    notes = ["Rows sum to the time of a call without the profiler."]
    if on_gpu:
        notes.append("An operator's time is that of its kernels, and between them the GPU is idle.")
    elif slower > 0.05:
        notes.append(
            f"A call took up to {slower:.0%} longer under it, and its cost for each event is "
            "taken off."
        )
    rows = [(profile, row) for _, profile in profiles for row in profile.rows]
    if any(r.operator == OTHER_CODE and r.time_ms >= LEAST_SHARE * p.time_ms for p, r in rows):
        notes.append(
            "Other code, such as NumPy or a backend's kernels, has the line of the operator "
            "before it."
        )
    if ceilings := ceilings_for_profiles(findings):
        notes.append(
            f"The ceilings are {ceilings.bytes_per_second / 1e9:,.0f} GB/s and "
            f"{ceilings.flops_per_second / 1e9:,.0f} GFLOP/s{'' if on_gpu else ' in float32'}; "
            "they are measured, so a cached map or a better kernel can beat them."
        )
    if any(profile.advice_for(row) for profile, row in rows):
        notes.append("A star marks a slow spelling.")
    if any(profile.was_busy for _, profile in profiles):
        notes.append("Other work ran on the machine meanwhile, so these times may be far off.")
    return notes
