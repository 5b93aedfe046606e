"""How a network is trained, and what came of it."""

from typing import Literal

from pydantic import Field

from fambench.records.base import Backend, Record
from fambench.records.scores import Scores


class Recipe(Record):
    """Everything that decides a training run but the data, the block and the seed."""

    # "paper": a constant rate. "steady": see docs/method.md.
    recipe: Literal["steady", "paper"] = "steady"
    width: float = Field(default=0.125, gt=0, le=8)
    steps: int = Field(default=200, ge=1, le=10_000_000)
    batch: int = Field(default=4, ge=1, le=1024)
    learning_rate: float = Field(default=0.003, gt=0)
    prior_resize: Literal["area", "bilinear"] = "area"
    precision: Literal["float32", "bfloat16"] = "float32"
    backend: Backend = "plain"
    channels_last: bool = True
    cuda_graph: bool = False
    threads: int = Field(default=1, ge=1, le=256)


class Floors(Record):
    kind: Literal["floors"] = "floors"
    scores: dict[str, Scores]
    # What was fitted on the training data, such as a grey level.
    fitted: dict[str, float] = {}


class SiteState(Record):
    """One site of a trained network, over the test slices."""

    size: tuple[int, int]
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
