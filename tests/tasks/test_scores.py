"""Scores and losses against MONAI's, and the floors."""

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from monai.losses import DiceCELoss
from monai.metrics import (
    compute_confusion_matrix_metric,
    compute_dice,
    compute_hausdorff_distance,
    compute_iou,
    compute_surface_dice,
    get_confusion_matrix,
)

from fambench.data.cache import prepare
from fambench.data.splits import make_splits
from fambench.records.data import Reading
from fambench.tasks import task_for
from fambench.tasks.lung_ct import fit_threshold
from fambench.tasks.structures import Structures
from fambench.tasks.surfaces import surface_scores
from tests.tasks import folders


@settings(max_examples=5)
@given(st.integers(0, 1000))
def test_lung_metrics_equal_monais_at_the_slices_own_size(seed):
    task, samples = task_for(prepare(None, (32, 32))), np.arange(24)
    lesion = np.stack([task.data.truth(sample).label > 0 for sample in samples])
    predicted = np.roll(lesion, np.random.default_rng(seed).integers(1, 9, 2), (1, 2))
    predicted[[1, 2, 10]], predicted[[3, 4, 5], :3] = False, True
    assert lesion.shape[1:] == (128, 128) and not lesion.any((1, 2)).all()
    halves = [
        task.score(samples[part], predicted[part].view(np.uint8), True) for part in np.s_[:13, 13:]
    ]

    def grouped(groups):
        return [
            torch.tensor(masks).view(groups, 1, -1, 128).float() for masks in (predicted, lesion)
        ]

    matrix = get_confusion_matrix(*grouped(1))
    per_slice, is_clean = compute_dice(*grouped(24))[:, 0], torch.tensor(~predicted.any((1, 2)))
    expected = {
        "dsc": compute_dice(*grouped(3)).nanmean(),
        "dsc_pooled": compute_dice(*grouped(1)),
        "dsc_lesion_slices": per_slice.nanmean(),
        "dsc_all_slices_empty_is_1": per_slice.where(~per_slice.isnan(), is_clean).mean(),
        "iou": compute_iou(*grouped(1)),
        "sensitivity": compute_confusion_matrix_metric("sensitivity", matrix),
        "precision": compute_confusion_matrix_metric("precision", matrix),
        "fp": matrix[0, 0, 1] / 24,
        "fn": matrix[0, 0, 3] / 24,
        "fn_fp": (matrix[0, 0, 1] + matrix[0, 0, 3]) / 24,
    }
    ours = {name: (halves[0] + halves[1]).mean(name) for name in expected}
    assert ours == pytest.approx({name: value.item() for name, value in expected.items()}, rel=1e-5)


@pytest.mark.parametrize("dims", [2, 3])
def test_a_volumes_classes_are_scored_in_millimetres_whether_it_is_sliced_or_whole(tmp_path, dims):
    task = task_for(prepare(folders.volumes(tmp_path), None, Reading(dims=dims)))
    samples = np.flatnonzero(task.data.scan == 0)
    true = np.stack([task.data.truth(sample).label for sample in samples]).reshape(12, 20, 18)
    predicted = np.roll(true, (1, 3), (0, 2))
    found = task.score(samples, predicted if dims == 2 else [predicted])
    pair = [
        torch.nn.functional.one_hot(torch.tensor(each).long()).movedim(-1, 0)[None]
        for each in (predicted, true)
    ]
    spacing, dices = (3.0, 0.5, 0.5), compute_dice(*pair, include_background=False)[0]
    expected = {
        "dsc": dices.mean(),
        "dsc_2": dices[1],
        "hd95": compute_hausdorff_distance(*pair, percentile=95, spacing=spacing).mean(),
        "surface_dice": compute_surface_dice(*pair, [2, 2], spacing=spacing).mean(),
    }
    assert {name: found.mean(name) for name in expected} == pytest.approx(
        {k: v.item() for k, v in expected.items()}, rel=1e-5
    )
    assert task.scoring.metrics[1].detail == "mm"


def test_an_empty_prediction_gets_the_worst_surface_scores():
    assert surface_scores(np.zeros((3, 8), bool), np.eye(3, 8, dtype=bool), (1, 0.5)) == (5, 0)


def test_ignored_pixels_are_neither_trained_on_nor_scored(tmp_path):
    task = task_for(
        prepare(folders.colour_pictures(tmp_path, ignored=True), None, Reading(ignore_label=255))
    )
    label = task.data.truth(0).label
    assert (
        task.score(np.array([0]), [np.where(label == 255, 1, label).astype(np.uint8)]).mean("dsc")
        == 1
    )
    target, logits = (
        torch.tensor(label)[None, None],
        torch.randn(1, 3, *label.shape, requires_grad=True),
    )
    loss = task.loss("dice+cross-entropy", logits, target)
    theirs = DiceCELoss(
        include_background=False,
        to_onehot_y=True,
        softmax=True,
        batch=True,
        smooth_nr=1,
        smooth_dr=1,
    )
    assert loss.item() == pytest.approx(
        theirs(logits[:, :, 4:], target[:, :, 4:].long()).item(), rel=1e-5
    )
    assert not torch.autograd.grad(loss, logits)[0][:, :, :4].any()


def test_regions_overlap():
    regions, label = (
        Structures({"whole": [1, 2], "core": [2]}, True),
        np.array([0, 1, 2, 255], np.uint8),
    )
    masks = [regions.mask(regions.code_of_label[label], number).tolist() for number in (0, 1)]
    assert (
        masks
        == [[0, 1, 1, 0], [0, 0, 1, 0]]
        == regions.one_hot(torch.tensor(label)[None, None])[0].tolist()
    )


def test_a_prediction_returns_to_the_pictures_own_size_without_its_padding(tmp_path):
    task = task_for(prepare(folders.colour_pictures(tmp_path), (96, 96)))
    on_grid = torch.tensor(task.data.sample("label", 0)).movedim(-1, 0)[None]
    predicted = task.predict(task.structures.one_hot(on_grid)[0], 0)
    assert predicted.shape == (40, 56)
    assert task.score(np.array([0]), [predicted]).mean("dsc") > 0.97


def test_accuracy_by_hand(tmp_path):
    task = task_for(prepare(folders.classes(tmp_path), None))
    samples = np.r_[
        np.flatnonzero(task.data.category == 0)[:3], np.flatnonzero(task.data.category == 1)[:1]
    ]
    found = task.score(samples, [0, 0, 1, 0])
    assert (found.mean("accuracy"), found.mean("balanced_accuracy")) == pytest.approx(
        (2 / 4, 1 / 3)
    )
    floors = task.floors(make_splits(task.data)[0]).scores
    assert floors["commonest class"].mean("accuracy") == 0.5


def test_colour_solves_a_task_that_place_does_not(tmp_path):
    task = task_for(prepare(folders.colour_pictures(tmp_path), None))
    floors = task.floors(make_splits(task.data)[0]).scores
    assert floors["colour"].mean("dsc") > 0.9 > 0.6 > floors["place"].mean("dsc") > 0


def test_the_fitted_threshold_is_the_best_on_the_training_slices():
    data = prepare(None, (32, 32))
    image, lung, lesion = (data.plane(name)[: 20 * 32 * 32] for name in ("image", "lung", "label"))

    def dice(level):
        guess = (lung > 0) & (image > level)
        return 2 * (guess & (lesion > 0)).sum() / (guess.sum() + lesion.sum())

    assert dice(fit_threshold(data, np.arange(20))) == pytest.approx(max(map(dice, range(256))))
