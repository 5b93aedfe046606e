"""What came of training a network."""

from typing import Literal

from fambench.records.base import Record, Size
from fambench.records.recipe import Recipe
from fambench.records.scores import Scores


class Floors(Record):
    kind: Literal["floors"] = "floors"
    scores: dict[str, Scores]
    # What was fitted on the training data, such as a grey level.
    fitted: dict[str, float] = {}


class SiteState(Record):
    """One site of a trained network, over the test slices."""

    size: Size
    # Of its gate's hidden layer: no unit ever fires, so the gate is a constant.
    gate_is_dead: bool | None = None
    # Among slices whose full-size prior is not empty.
    empty_prior_share: float | None = None
    # Pearson's r between the block's spatial map and the label.
    map_correlation: float | None = None


class Trained(Record):
    kind: Literal["train"] = "train"
    recipe: Recipe
    outcome: Literal["trained", "diverged", "collapsed"]
    # The mean training loss over each run of steps, and the step at which that run ends.
    losses: list[float]
    loss_steps: list[int]
    seconds: float
    scores: Scores | None
    sites: dict[str, SiteState] = {}
    # The headline metric on a given validation set, by the step at which it was measured.
    validation: dict[int, float] = {}
    # On a GPU: why it was not replayed as a graph, and why the same run could end otherwise.
    eager_because: str | None = None
    unrepeatable_because: str | None = None
    # If other runs could share its device, its seconds say nothing of it.
    shared_device: bool = False
