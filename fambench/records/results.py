"""A whole run: its cells, their outcomes, and what they were measured on. This is results.json."""

from typing import Annotated, Any, Literal, TypeVar

from pydantic import Field

from fambench.records.base import Absence, Record, Shape, plural, shape_text
from fambench.records.checks import Checked
from fambench.records.counts import Counted
from fambench.records.data import DataSummary, SplitSummary
from fambench.records.profile import Profile
from fambench.records.recipe import Recipe
from fambench.records.suite import Suite
from fambench.records.task import Scoring, Signature
from fambench.records.timing import Ceilings, SiteTimings, TimingGroup, Workload
from fambench.records.training import Floors, Trained
from fambench.records.variant import Variant

FORMAT_VERSION = 2
Result = Checked | Counted | TimingGroup | SiteTimings | Ceilings | Profile | Floors | Trained
SomeResult = TypeVar("SomeResult", bound=Result)
NOT_MEASURED = Absence(status="missing", reason="Not measured yet. Run the same command again.")


class Gpu(Record):
    name: str
    driver: str | None
    max_clocks: str | None
    cuda: str | None
    cudnn: int | None


class Environment(Record):
    device: Literal["cpu", "cuda"]
    processor: str
    threads: int
    gpu: Gpu | None = None
    tf32: bool
    cudnn_autotune: bool
    # Whether the C library was told to keep freed memory, which keeps page faults out of times.
    reuses_memory: bool = False
    torch: str
    python: str
    system: str

    @property
    def hardware(self) -> str:
        threads = plural(self.threads, "thread")
        return self.gpu.name if self.gpu else f"{self.processor}, {threads}"


class Outcome(Record):
    result: Annotated[Result, Field(discriminator="kind")] | None = None
    absence: Absence | None = None
    seconds: float = 0.0
    environment: Environment | None = None

    @property
    def absences(self) -> dict[str | None, Absence]:
        """The cell's own, under None, and those of variants in a timing group."""
        absences: dict[str | None, Absence] = {None: self.absence} if self.absence else {}
        groups = self.result.groups if isinstance(self.result, SiteTimings) else [self.result]
        for group in groups:
            for name, absence in group.absences.items() if isinstance(group, TimingGroup) else ():
                if name not in absences or absence.is_failure:
                    absences[name] = absence
        return absences

    @property
    def failures(self) -> dict[str | None, Absence]:
        return {name: absence for name, absence in self.absences.items() if absence.is_failure}


class Cell(Record):
    """One unit of work. Names live here and not in the outcome, so renaming reruns nothing."""

    key: str
    kind: str
    network: str | None = None
    variant: Variant | None = None
    shape: Shape | None = None
    workload: Workload | None = None
    recipe: Recipe | None = None
    seed: int | None = None
    fold: int | None = None
    # The share of the suite's steps for which it trains.
    budget: float = 1
    outcome: Outcome | None = None

    @property
    def absence(self) -> Absence | None:
        return self.outcome.absence if self.outcome else NOT_MEASURED

    @property
    def block(self) -> str | None:
        return self.variant.block if self.variant else None

    def result(self, kind: type[SomeResult]) -> SomeResult | None:
        found = self.outcome.result if self.outcome else None
        return found if isinstance(found, kind) else None

    def __str__(self) -> str:
        work = self.workload
        shape = work.shape if work else self.shape
        parts = [
            self.kind,
            self.network,
            self.variant and str(self.variant),
            shape and shape_text(shape),
            work and f"{work.precision} {work.mode}",
            work and work.cuda_graph and "as a graph",
            self.seed is not None and f"seed {self.seed}",
            self.fold is not None and f"fold {self.fold}",
            self.budget != 1 and f"at {self.budget:g} of the steps",
        ]
        return " ".join(part for part in parts if isinstance(part, str))


class Described(Record):
    """A block or a network of the run."""

    name: str
    source: str
    options: dict[str, Any]
    # Where narrowed networks build the block with other options.
    narrowed_options: dict[str, Any] | None = None
    # Set for a built-in with its default options: only those stand beside the paper's figures.
    standard_name: str | None = None
    sites: str | None = None
    replace: str | None = None
    takes_prior: bool = False
    # Set in a tuned run, for a block that uses no primitive with a tuned form.
    stays_plain: bool = False

    @property
    def is_baseline(self) -> bool:
        return self.source == "none"

    @property
    def variant(self) -> Variant:
        return Variant(block=self.name, sites=self.sites, replace=self.replace)


class Results(Record):
    format_version: int = FORMAT_VERSION
    fambench_version: str
    command: str
    suite: Suite
    environment: Environment
    blocks: list[Described]
    networks: list[Described]
    data: DataSummary | None
    scoring: Scoring | None
    # What `build_network` needs to rebuild a trained network.
    signature: Signature | None = None
    splits: list[SplitSummary]
    cells: list[Cell]

    def of_kind(self, kind: str) -> list[Cell]:
        return [cell for cell in self.cells if cell.kind == kind]

    def failures(self) -> list[tuple[str, Absence]]:
        return [
            (f"{cell}: {variant}" if variant else str(cell), absence)
            for cell in self.cells
            if cell.outcome
            for variant, absence in cell.outcome.failures.items()
        ]
