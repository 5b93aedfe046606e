"""Metrics against MONAI's, the floors, and the order of slices."""

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from monai.metrics import (
    compute_confusion_matrix_metric,
    compute_dice,
    compute_iou,
    get_confusion_matrix,
)

from fambench.data.prepared import LESION_BIT, LUNG_BIT
from fambench.tasks.lung_ct import fit_threshold, pixel_counts
from fambench.tasks.lung_ct import slice_scores as score
from fambench.training.sampler import other_samples, sample_order


@given(st.integers(0, 1000))
def test_metrics_equal_monais(seed):
    generator = np.random.default_rng(seed)
    predicted, lesion = generator.random((2, 12, 6, 6)) < 0.3
    lesion[[1, 4, 9, 10, 11]], predicted[[1, 2, 10]] = False, False  # the last patient is healthy
    patient = np.repeat(np.arange(4), 3)
    counts = np.array(list(map(pixel_counts, predicted, lesion)))
    halves = score(counts[:5], patient[:5]) + score(counts[5:], patient[5:])

    def grouped(groups):
        return [torch.tensor(masks).view(groups, 1, -1, 6).float() for masks in (predicted, lesion)]

    matrix = get_confusion_matrix(*grouped(1))
    per_slice, is_clean = compute_dice(*grouped(12)), torch.tensor(~predicted.any((1, 2)))
    expected = {
        "dsc": compute_dice(*grouped(4)).nanmean(),
        "dsc_pooled": compute_dice(*grouped(1)),
        "dsc_lesion_slices": per_slice.nanmean(),
        "dsc_all_slices_empty_is_1": per_slice[:, 0]
        .where(~per_slice[:, 0].isnan(), is_clean)
        .mean(),
        "iou": compute_iou(*grouped(1)),
        "sensitivity": compute_confusion_matrix_metric("sensitivity", matrix),
        "precision": compute_confusion_matrix_metric("precision", matrix),
        "fp": matrix[0, 0, 1] / 12,
        "fn": matrix[0, 0, 3] / 12,
        "fn_fp": (matrix[0, 0, 1] + matrix[0, 0, 3]) / 12,
    }
    ours = {name: halves.mean(name) for name in expected}
    assert ours == pytest.approx({name: value.item() for name, value in expected.items()}, rel=1e-5)


@given(st.integers(0, 1000))
def test_the_fitted_threshold_is_the_best_on_the_training_slices(seed):
    generator = np.random.default_rng(seed)
    image = generator.integers(0, 256, (5, 8, 8), dtype=np.uint8)
    lung, lesion = (
        generator.random((5, 8, 8)) < 0.8,
        image + generator.normal(0, 60, image.shape) > 170,
    )

    def dice(level):
        guess = (lung & (image > level))[:3]
        return 2 * (guess & lesion[:3]).sum() / (guess.sum() + lesion[:3].sum())

    level = fit_threshold(image, lung * LUNG_BIT + lesion * LESION_BIT, np.arange(3))
    assert dice(level) == pytest.approx(max(map(dice, range(256))))


@given(st.lists(st.booleans(), min_size=2, max_size=40), st.integers(0, 99))
def test_each_epoch_draws_each_training_slice_once(flags, seed):
    train = np.arange(1, len(flags))
    order = sample_order(train, np.array(flags), seed, 3 * len(train))
    assert np.sort(order.reshape(3, -1)).tolist() == [train.tolist()] * 3
    assert sample_order(train, np.array(flags), seed, 1).tolist() == order[:1].tolist()


def test_slices_with_and_without_a_lesion_come_in_turn():
    positive = np.arange(20) < 10
    order = sample_order(np.arange(20), positive, 0, 40)
    assert positive[order].tolist() == [True, False] * 20
    assert order[:20].tolist() != order[20:].tolist()


@given(st.integers(2, 50))
def test_no_slice_keeps_its_own_prior_in_the_control(count):
    indices = 3 * np.arange(count)
    partners = other_samples(indices, 0)
    assert (sorted(partners), (partners == indices).any()) == (indices.tolist(), False)
