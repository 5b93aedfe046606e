"""Classification: one class for each picture or volume."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
import torch.nn.functional as F
from torch import Tensor

from fambench.data.prepared import PreparedData
from fambench.data.splits import Split
from fambench.records.scores import Metric, Scores, Share
from fambench.records.task import Scoring, Signature
from fambench.records.training import Floors
from fambench.tasks.task import Ranges

THUMBNAIL_SIDE = 16


@dataclass
class Classification:
    data: PreparedData

    @property
    def signature(self) -> Signature:
        data = self.data.summary
        return Signature(
            spatial_dims=data.dims,
            in_channels=data.channels,
            outputs=data.classes,
            is_dense=False,
            has_prior=data.has_prior,
        )

    @property
    def scoring(self) -> Scoring:
        floors = {
            "commonest class": "The commonest class of the training data",
            "nearest mean": "The class whose mean training image is nearest",
        }
        return Scoring(
            metrics=[
                Metric(name="accuracy", title="Accuracy", detail="top-1"),
                Metric(name="accuracy_pooled", title="Accuracy", detail="top-1, pooled"),
                Metric(name="balanced_accuracy", title="Balanced accuracy", detail="mean recall"),
            ],
            floors=floors,
            pass_marks=list(floors),
            unit="patient" if self.data.summary.patients else "image",
        )

    @property
    def ranges(self) -> Ranges:
        """The shifts and mirroring that are usual for photographs."""
        return Ranges(0, 1, 0.125, 1, 1.1, 1.1, 0.1)

    def loss(self, name: str, logits: Tensor, target: Tensor) -> Tensor:
        """Dice measures the overlap of masks, so every built-in loss is cross-entropy here."""
        return F.cross_entropy(logits, target)

    def wanted(self, target: Tensor) -> Tensor:
        return target

    def codes_of(self, labels: np.ndarray) -> np.ndarray:
        return labels

    def head_bias(self, train: np.ndarray) -> list[float]:
        counts = 1 + self._class_counts(train)
        return np.log(counts / counts.sum()).tolist()

    def predict(self, logits: Tensor, sample: int | None = None) -> np.ndarray:
        return logits.argmax().cpu().numpy()

    def score(
        self, samples: np.ndarray, predictions: Iterable[np.ndarray], is_brief: bool = False
    ) -> Scores:
        classes = self.data.category[samples]
        is_right = np.array(list(predictions)) == classes

        def by(groups: np.ndarray) -> dict[int, Share]:
            right, seen = np.bincount(groups, is_right).tolist(), np.bincount(groups).tolist()
            return {unit: Share(right[unit], seen[unit]) for unit in np.unique(groups).tolist()}

        return Scores(
            shares={
                "accuracy": by(self.data.patient[samples]),
                "accuracy_pooled": by(np.zeros_like(classes)),
                "balanced_accuracy": by(classes),
            }
        )

    def floors(self, split: Split) -> Floors:
        counts = self._class_counts(split.train)
        sums = np.zeros((len(counts), len(self._thumbnail(0))))
        for sample in split.train:
            sums[self.data.category[sample]] += self._thumbnail(sample)
        seen = np.flatnonzero(counts)
        means = sums[seen] / counts[seen, None]
        halves = (means**2).sum(1) / 2
        nearest = (seen[(means @ self._thumbnail(i) - halves).argmax()] for i in split.test)
        return Floors(
            scores={
                "commonest class": self.score(
                    split.test, np.full(len(split.test), counts.argmax())
                ),
                "nearest mean": self.score(split.test, nearest),
            }
        )

    def _class_counts(self, samples: np.ndarray) -> np.ndarray:
        return np.bincount(self.data.category[samples], minlength=self.data.summary.classes)

    def _thumbnail(self, sample: int) -> np.ndarray:
        steps = (slice(None, None, -(-side // THUMBNAIL_SIDE)) for side in self.data.shapes[sample])
        return self.data.sample("image", sample)[tuple(steps)].astype(float).ravel()
