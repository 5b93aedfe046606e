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
    prior: Tensor
    target: Tensor


class Task(Protocol):
    data: PreparedData
    signature: Signature
    scoring: Scoring

    def loss(self, logits: Tensor, batch: Batch) -> Tensor: ...

    def head_bias(self, train: np.ndarray) -> float:
        """The logits that predict the base rate."""

    def predict(self, logits: Tensor) -> np.ndarray: ...

    def score(self, samples: np.ndarray, predictions: Iterable[np.ndarray]) -> Scores: ...

    def floors(self, split: Split) -> Floors: ...
