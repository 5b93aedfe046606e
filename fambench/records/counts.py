"""Operation counts: ours, and those of outside counters."""

from collections.abc import Iterable
from typing import Literal

from fambench.records.base import Record, Shape

PAPER_CATEGORIES = ("conv", "linear", "pooling", "relu", "sigmoid")
PEERS = ("fvcore", "thop", "ptflops", "torch")


class Cost(Record):
    macs: int = 0
    elementwise: int = 0
    reduced: int = 0
    bytes_moved: int = 0
    # Eq. 13-17 of the paper, which leave out products, sums and biases.
    conv_flops: int = 0
    linear_flops: int = 0
    pooling_flops: int = 0
    relu_flops: int = 0
    sigmoid_flops: int = 0
    # The rule behind the FLOPs column of the paper's Table 3: thop's, as of May 2020.
    paper_rule_macs: int = 0

    @property
    def paper_flops(self) -> int:
        return sum(getattr(self, f"{category}_flops") for category in PAPER_CATEGORIES)

    @property
    def operations(self) -> int:
        """Two for each multiply-accumulate, one for each other operation."""
        return 2 * self.macs + self.elementwise + self.reduced

    @staticmethod
    def sum(costs: Iterable["Cost"]) -> "Cost":
        rows = [vars(cost) for cost in costs]
        return Cost(**{name: sum(row[name] for row in rows) for name in Cost.model_fields})


class OpCounts(Cost):
    """Totals for one forward pass in eval mode. Each breakdown sums to them."""

    params: int
    by_operator: dict[str, Cost]
    by_module: dict[str, Cost]
    # Calls of operators that have no rule. Their arithmetic is missing from the totals.
    unknown: dict[str, int]
    counted_on: Literal["shapes", "real tensors"]
    # Why each operator in `unknown` has no rule.
    unknown_reasons: dict[str, str] = {}
    # Calls of the operators and modules that were counted by a rule of the user's.
    user_rules: dict[str, int] = {}

    @property
    def is_lower_bound(self) -> bool:
        return bool(self.unknown)


class PeerCount(Record):
    """What an outside counter returned, or why it returned nothing."""

    version: str
    unit: str
    value: int | None = None
    reason: str | None = None
    # Its figure less ours, in MACs for the whole batch, by kind of operator.
    excess_macs: dict[str, int] = {}
    # The name and version of the package that gave the figure, such as "ultralytics-thop 2.0.18".
    distribution: str | None = None


class Counted(Record):
    kind: Literal["count"] = "count"
    shape: Shape
    width: float | None = None
    counts: OpCounts
    peers: dict[str, PeerCount] = {}
    # A network's sites: name, and the shape of the features there.
    sites: dict[str, Shape] = {}
