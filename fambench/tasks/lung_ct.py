"""Lesions in lung CT: one grey channel, one class, and the shape prior as a side input."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass

import numpy as np
import torch.nn.functional as F
from torch import Tensor

from fambench.data.prepared import LESION_BIT, LUNG_BIT, PreparedData
from fambench.data.splits import Split
from fambench.records.lung_ct import LUNG_SCORING, slice_shares
from fambench.records.overlap import Confusion, overlap_shares
from fambench.records.scores import Scores
from fambench.records.task import Signature
from fambench.records.training import Floors
from fambench.tasks.task import Batch


@dataclass
class LungCt:
    data: PreparedData
    signature = Signature()
    scoring = LUNG_SCORING

    def loss(self, logits: Tensor, batch: Batch) -> Tensor:
        return F.binary_cross_entropy_with_logits(logits, batch.target)

    def head_bias(self, train: np.ndarray) -> float:
        masks = self.data.plane("masks")
        lesion = 1 + sum(np.count_nonzero(masks[index] & LESION_BIT) for index in train)
        return float(np.log(lesion / (2 + len(train) * masks[0].size - lesion)))

    def predict(self, logits: Tensor) -> np.ndarray:
        """A pixel is lesion where its logit is above 0: the test set chooses no threshold."""
        return (logits[:, 0] > 0).cpu().numpy()

    def score(self, samples: np.ndarray, predictions: Iterable[np.ndarray]) -> Scores:
        masks = self.data.plane("masks")
        pairs = zip(predictions, (masks[index] & LESION_BIT > 0 for index in samples), strict=True)
        return slice_scores(np.array([pixel_counts(*p) for p in pairs]), self.data.patient[samples])

    def floors(self, split: Split) -> Floors:
        image, masks, prior = map(self.data.plane, ("image", "masks", "prior"))
        threshold = fit_threshold(image, masks, split.train)
        guesses: dict[str, Callable[[int], np.ndarray]] = {
            "nothing": lambda i: np.zeros(image.shape[1:], bool),
            "whole lung": lambda i: masks[i] & LUNG_BIT > 0,
            "threshold": lambda i: (masks[i] & LUNG_BIT > 0) & (image[i] > threshold),
            "prior": lambda i: prior[i] > 0,
        }
        scores = {name: self.score(split.test, map(f, split.test)) for name, f in guesses.items()}
        return Floors(scores=scores, fitted={"threshold": threshold})


def pixel_counts(predicted: np.ndarray, lesion: np.ndarray) -> list[int]:
    """TP, FP and FN."""
    kinds = [predicted & lesion, predicted & ~lesion, ~predicted & lesion]
    return [int(np.count_nonzero(kind)) for kind in kinds]


def slice_scores(counts: np.ndarray, patient: np.ndarray) -> Scores:
    tp, fp, fn = counts.T
    has_lesion = tp + fn > 0
    owns = {int(number): counts[patient == number] for number in np.unique(patient)}
    patients = {number: Confusion(len(own), *own.sum(0).tolist()) for number, own in owns.items()}
    dice_sum = float((2 * tp[has_lesion] / (2 * tp + fp + fn)[has_lesion]).sum())
    left_clean = int((~has_lesion & (fp == 0)).sum())
    by_slice = slice_shares(len(counts), int(has_lesion.sum()), dice_sum, left_clean)
    return Scores(shares=overlap_shares(patients) | by_slice)


def fit_threshold(image: np.ndarray, masks: np.ndarray, train: np.ndarray) -> int:
    """The grey level above which lung pixels give the best pooled Dice on the training slices."""
    in_lung, hits, lesion_pixels = np.zeros(256), np.zeros(256), 0
    for index in train:
        lung, lesion = masks[index] & LUNG_BIT > 0, masks[index] & LESION_BIT > 0
        in_lung += np.bincount(image[index][lung], minlength=256)
        hits += np.bincount(image[index][lung & lesion], minlength=256)
        lesion_pixels += int(lesion.sum())
    predicted, found = (counts.sum() - counts.cumsum() for counts in (in_lung, hits))
    return int(np.argmax(found / np.maximum(1, predicted + lesion_pixels)))
