"""Lesions in lung CT: one grey channel, one class, and the shape prior as a side input."""

import numpy as np

from fambench.data.prepared import PreparedData
from fambench.data.splits import Split
from fambench.records.lung_ct import lung_scoring, slice_shares
from fambench.records.task import Scoring
from fambench.records.training import Floors
from fambench.tasks.mask_scores import MaskTally, Shares
from fambench.tasks.segmentation import Segmentation
from fambench.tasks.task import Ranges


class LungCt(Segmentation):
    @property
    def scoring(self) -> Scoring:
        return lung_scoring(bool(self.data.summary.patients), self.surface_metrics)

    @property
    def ranges(self) -> Ranges:
        """Exports differ in their windows and may be flipped, so tones and sides vary widely."""
        return Ranges(20, 1.25, 0.05, 2, 1.6, 1.3, 0.1)

    def shares(self, tally: MaskTally) -> Shares:
        tp, fp, fn = tally.counts[:, 0].T
        has_lesion = tp + fn > 0
        dice_sum = float((2 * tp[has_lesion] / (2 * tp + fp + fn)[has_lesion]).sum())
        left_clean = int((~has_lesion & (fp == 0)).sum())
        return tally.shares() | slice_shares(len(tp), int(has_lesion.sum()), dice_sum, left_clean)

    def floors(self, split: Split) -> Floors:
        def plane(name: str, sample: int) -> np.ndarray:
            return self.data.sample(name, sample)[..., 0]

        threshold = fit_threshold(self.data, split.train)
        found = self.scored_guesses(
            split,
            {
                "nothing": lambda i: 0 * plane("lung", i),
                "whole lung": lambda i: plane("lung", i) > 0,
                "threshold": lambda i: (plane("lung", i) > 0) & (plane("image", i) > threshold),
                "prior": lambda i: plane("prior", i) > 0,
            },
        )
        return found.model_copy(update={"fitted": {"threshold": threshold}})


def fit_threshold(data: PreparedData, train: np.ndarray) -> int:
    """The grey level above which lung pixels give the best pooled Dice on the training slices."""
    in_lung, hits, lesion_pixels = np.zeros(256), np.zeros(256), 0
    for index in train:
        image, lung, label = (data.sample(name, index) for name in ("image", "lung", "label"))
        in_lung += np.bincount(image[lung > 0], minlength=256)
        hits += np.bincount(image[(lung > 0) & (label == 1)], minlength=256)
        lesion_pixels += int(np.count_nonzero(label == 1))
    predicted, found = (counts.sum() - counts.cumsum() for counts in (in_lung, hits))
    return int(np.argmax(found / np.maximum(1, predicted + lesion_pixels)))
