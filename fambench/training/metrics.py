"""Scoring predicted masks, and the floors that a network must beat."""

from collections.abc import Callable

import numpy as np

from fambench.data.prepared import LESION_BIT, LUNG_BIT, PreparedData
from fambench.data.splits import Split
from fambench.records.training import Confusion, Floors, Scores


def pixel_counts(predicted: np.ndarray, lesion: np.ndarray) -> np.ndarray:
    """TP, FP and FN of each slice in two boolean stacks, as N x 3."""
    kinds = [predicted & lesion, predicted & ~lesion, ~predicted & lesion]
    return np.stack([kind.reshape(len(kind), -1).sum(1) for kind in kinds], 1)


def score(counts: np.ndarray, patient: np.ndarray) -> Scores:
    tp, fp, fn = counts.T
    has_lesion = tp + fn > 0
    patients = {}
    for number in np.unique(patient):
        own = counts[patient == number]
        own_tp, own_fp, own_fn = own.sum(0).tolist()
        patients[int(number)] = Confusion(slices=len(own), tp=own_tp, fp=own_fp, fn=own_fn)
    return Scores(
        patients=patients,
        lesion_slices=int(has_lesion.sum()),
        lesion_slice_dice_sum=float((2 * tp[has_lesion] / (2 * tp + fp + fn)[has_lesion]).sum()),
        clean_slices_left_clean=int((~has_lesion & (fp == 0)).sum()),
    )


def measure_floors(data: PreparedData, split: Split) -> Floors:
    image, masks, prior = map(data.plane, ("image", "masks", "prior"))
    threshold = fit_threshold(image, masks, split.train)

    def scores(predict: Callable[[int], np.ndarray]) -> Scores:
        counts = [
            pixel_counts(predict(i)[None], masks[i][None] & LESION_BIT > 0) for i in split.test
        ]
        return score(np.concatenate(counts), data.patient[split.test])

    return Floors(
        intensity_threshold=threshold,
        scores={
            "nothing": scores(lambda i: np.zeros(image.shape[1:], bool)),
            "whole lung": scores(lambda i: masks[i] & LUNG_BIT > 0),
            "threshold": scores(lambda i: (masks[i] & LUNG_BIT > 0) & (image[i] > threshold)),
            "prior": scores(lambda i: prior[i] > 0),
        },
    )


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


def lesion_log_odds(data: PreparedData, train: np.ndarray) -> float:
    masks = data.plane("masks")
    lesion = 1 + sum(np.count_nonzero(masks[index] & LESION_BIT) for index in train)
    return float(np.log(lesion / (2 + len(train) * masks[0].size - lesion)))
