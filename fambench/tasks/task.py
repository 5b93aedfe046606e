"""What training asks of a task."""

from collections.abc import Iterable
from typing import NamedTuple, Protocol

import numpy as np
from torch import Tensor

from fambench.data.prepared import PreparedData
from fambench.data.splits import Split
from fambench.records.scores import Scores
from fambench.records.task import Scoring, Signature
from fambench.records.training import Floors


class Batch(NamedTuple):
    image: Tensor
    prior: Tensor | None
    # Labels as N x 1 x sides, or each image's class.
    target: Tensor


class Ranges(NamedTuple):
    """How far augmentation may change a sample of this task, either way."""

    degrees: float
    zoom: float
    # As a share of the patch.
    shift: float
    # Counted from the last side, which runs from left to right.
    flipped_sides: int
    gamma: float
    gain: float
    offset: float
    # The share of samples that are turned and zoomed, which blurs them.
    resampled: float = 1


class Task(Protocol):
    data: PreparedData

    @property
    def signature(self) -> Signature: ...

    @property
    def scoring(self) -> Scoring: ...

    @property
    def ranges(self) -> Ranges: ...

    def loss(self, name: str, logits: Tensor, target: Tensor) -> Tensor:
        """`name` is one of the built-in losses."""

    def wanted(self, target: Tensor) -> Tensor:
        """The target as a user's loss gets it."""

    def codes_of(self, labels: np.ndarray) -> np.ndarray:
        """Labels as a right prediction would hold them."""

    def head_bias(self, train: np.ndarray) -> list[float]:
        """The logits that predict the base rates."""

    def predict(self, logits: Tensor, sample: int | None = None) -> np.ndarray:
        """From one sample's logits; at that sample's own size, if it is named."""

    def score(
        self, samples: np.ndarray, predictions: Iterable[np.ndarray], is_brief: bool = False
    ) -> Scores:
        """`is_brief` leaves out what is slow and is not the headline."""

    def floors(self, split: Split) -> Floors: ...
