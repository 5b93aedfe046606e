"""What a task asks of a network, and how it is scored."""

from typing import Literal

from fambench.records.base import Record
from fambench.records.scores import Metric


class Signature(Record):
    """The defaults are those of lung CT."""

    spatial_dims: Literal[2, 3] = 2
    in_channels: int = 1
    # Logits for each pixel or, if the task is not dense, for each image.
    outputs: int = 1
    is_dense: bool = True
    has_prior: bool = True


class Scoring(Record):
    """All that analysis and the report know of a task."""

    # The first is the headline, on which verdicts rest.
    metrics: list[Metric]
    # Ways to score without a network, by name, with their descriptions.
    floors: dict[str, str]
    # The floors that a network must beat to count as trained.
    pass_marks: list[str]
    # What the headline is a mean over, and differences are paired by. None if it is pooled.
    unit: Literal["patient", "image"] | None
    is_at_own_size: bool = True

    @property
    def headline(self) -> Metric:
        return self.metrics[0]
