"""Patches, and what augmentation may and may not do to them."""

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from fambench.data.cache import prepare
from fambench.records.data import Reading
from fambench.tasks.augmentation import augmented, draw
from fambench.tasks.task import Batch, Ranges
from fambench.training.batches import Batches
from fambench.training.windows import Windows
from tests.tasks import folders
from tests.training.helpers import CPU, experiment


@pytest.fixture(scope="module", params=[2, 3])
def data(request, tmp_path_factory):
    make = folders.colour_pictures if request.param == 2 else folders.volumes
    return prepare(make(tmp_path_factory.mktemp("data")), None, Reading(dims=request.param))


def batches_of(data, **recipe):
    planned = experiment(
        "none", data=data, **{"patch": (16, 32, 16)[-data.summary.dims :]} | recipe
    )
    batches = Batches(planned, Windows(data, planned.split, CPU), CPU)
    return batches, [batches.at(torch.tensor([step])) for step in range(planned.recipe.steps)]


def test_a_patch_is_the_samples_own_pixels_with_zeros_beyond_its_edge(data):
    batches, found = batches_of(data, augment=False)
    for samples, origins, batch in zip(batches.samples, batches.origins, found, strict=True):
        for sample, origin, image, label in zip(
            samples, origins, batch.image, batch.target, strict=True
        ):
            box = tuple(
                slice(40 + at, 40 + at + side)
                for at, side in zip(origin, batches.patch, strict=True)
            )
            normalised = (data.sample("image", sample) - data.mean[sample]) / data.std[sample]
            for ours, whole in ((image, normalised), (label, data.sample("label", sample))):
                expected = np.pad(whole, [(40, 40)] * len(box) + [(0, 0)])[box]
                np.testing.assert_allclose(ours.movedim(0, -1), expected, atol=1e-5)


def test_sampling_without_a_change_gives_the_plain_patch(data, monkeypatch):
    plain = batches_of(data, augment=False)[1]
    still = property(lambda _: Ranges(20, 1.25, 0, 0, 1, 1, 0, resampled=0))
    monkeypatch.setattr("fambench.tasks.segmentation.Segmentation.ranges", still)
    for ours, expected in zip(batches_of(data)[1], plain, strict=True):
        torch.testing.assert_close(ours.image, expected.image, atol=1e-4, rtol=0)
        assert torch.equal(ours.target, expected.target)


def test_each_seed_has_its_own_draws_and_all_variants_share_them():
    def images(block, seed):
        planned = experiment(block, seed=seed)
        return (
            Batches(planned, Windows(planned.task.data, planned.split, CPU), CPU)
            .at(torch.tensor([3]))
            .image
        )

    assert torch.equal(images("none", 1), images("fam", 1))
    assert not torch.equal(images("none", 1), images("none", 2))


@given(st.integers(0, 99))
def test_the_prior_and_the_label_move_with_the_image_and_keep_their_tone(seed):
    data = prepare(None, (32, 32))
    draws = draw(
        data,
        np.arange(4),
        (32, 32),
        Ranges(20, 1.25, 0.05, 2, 1.6, 1.3, 0.1),
        ["spatial", "flip", "intensity"],
        seed,
    )
    mask = torch.zeros(4, 1, 32, 32)
    mask[..., 6:16, 8:14] = 1
    theta, tone = (torch.tensor(table).float() for table in (draws.theta, draws.tone))
    moved, toned = (
        augmented(Batch(mask, mask, mask.byte()), (32, 32), theta, each) for each in (None, tone)
    )
    assert torch.equal(moved.image, moved.prior) and torch.equal(toned.prior, moved.prior)
    assert not torch.equal(moved.image, mask) and not torch.equal(toned.image, moved.image)
    assert (moved.target[moved.image > 0.9] == 1).all() and (
        moved.target[moved.image < 0.1] == 0
    ).all()


def test_a_turn_keeps_a_circle_round_in_a_patch_that_is_not_square():
    data = prepare(None, (64, 128))
    draws = draw(data, np.arange(8), (64, 128), Ranges(90, 1, 0, 0, 1, 1, 0), ["spatial"], 0)
    y, x = np.indices((64, 128))
    disc = torch.tensor(np.hypot(y - 31.5, x - 63.5) < 20).float().expand(8, 1, -1, -1)
    turned = augmented(
        Batch(disc, None, torch.zeros(8)), (64, 128), torch.tensor(draws.theta).float(), None
    )
    assert (turned.image - disc).abs().sum() < 0.05 * disc.sum()
