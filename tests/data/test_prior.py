import doctest
import inspect

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

import fambench
from fambench.data.lung_ct.prior import adaptive_threshold, prior_support, shape_prior, window_for
from fambench.errors import InputError
from tests.data.recipe import released_prior
from tests.data.samples import (
    IMAGES,
    LESIONS,
    LUNGS,
    SIZE,
    load,
    save,
    stack_of,
    white,
    write_slices,
)


def test_the_authors_sample(shared_data):
    folder = shared_data / "paper-slice"
    image, lung = (
        np.asarray(Image.open(folder / f"{n}.png").convert("L")) for n in ("image", "lung")
    )
    prior = shape_prior(image, lung > 127, threshold=70)
    np.testing.assert_allclose(prior, np.load(folder / "prior.npz")["prior"], rtol=0, atol=1e-6)
    assert (prior.dtype, np.count_nonzero(prior)) == (np.float32, 22_854)


@given(
    st.integers(0, 1000),
    st.sampled_from([((37, 50), 3), ((256, 40), 5), ((24, 352), 7)]),
    st.floats(0, 255),
)
def test_it_is_the_median_filter_recipe(seed, shape_and_window, threshold):
    shape, window = shape_and_window
    random = np.random.default_rng(seed)
    coarse, lung = (cv2.resize(field, shape[::-1]) for field in random.random((2, 5, 6)))
    image, lung = (255 * coarse + random.normal(0, 20, shape)).clip(0, 255).astype("u1"), lung > 0.3
    expected = released_prior(image, lung, threshold, window)
    np.testing.assert_allclose(shape_prior(image, lung, threshold), expected, rtol=0, atol=1e-6)
    np.testing.assert_array_equal(prior_support(image, lung, threshold), expected > 0)


def test_windows_of_over_255_votes_do_not_overflow():
    image = np.zeros((40, 852), np.uint8)
    image[2:38, 100:170] = 200
    expected = released_prior(image, image > 0, 70, 17)
    assert expected.any()
    np.testing.assert_allclose(shape_prior(image, image > 0, 70), expected, atol=1e-6)


@pytest.mark.parametrize(("side", "window"), [(752, 15), (630, 13), (512, 11), (256, 5), (64, 3)])
def test_the_window_is_the_nearest_odd_size(side, window):
    assert window_for((side, 10)) == window_for((10, side)) == window


@pytest.mark.parametrize("threshold", [None, 70])
@pytest.mark.parametrize(("grey", "inside"), [(0, True), (200, True), (200, False)])
def test_empty_and_constant_maps_give_zeros(grey, inside, threshold):
    assert not shape_prior(np.full((9, 9), grey, "u1"), np.full((9, 9), inside), threshold).any()


def test_the_threshold_is_a_fifth_of_the_way_from_healthy_to_bright():
    assert adaptive_threshold(np.bincount([60] * 70 + [100] * 25 + [210] * 5)) == 90


def test_the_default_follows_the_exports_brightness():
    image, lung = IMAGES[0], LUNGS[0]
    np.testing.assert_array_equal(shape_prior(image + 30, lung), shape_prior(image, lung))
    assert not shape_prior(image + 30, lung)[~LESIONS[0]].any()
    assert shape_prior(image + 30, lung, 70)[~LESIONS[0]].any()


def test_a_scans_slices_share_one_threshold(tmp_path):
    # Alone, the healthy slice's noise would set a threshold within that noise.
    for index in (2, 3):
        for folder, plane in {"images": IMAGES, "masks": white(LESIONS), "lungs": LUNGS}.items():
            save(tmp_path / folder / f"a_z{index}.png", plane[index])
    assert shape_prior(IMAGES[3], LUNGS[3]).any()
    assert stack_of(load(tmp_path), "prior").any((1, 2)).tolist() == [True, False]


@pytest.mark.parametrize("lung", [None, "lungs/{i}.png"])
def test_the_prior_holds_no_detail_that_the_networks_lack(tmp_path, lung):
    """Two sets differ only in a pattern that vanishes when they are halved."""
    checks = np.tile([[4, -4], [-4, 4]], SIZE)

    def doubled(plane):
        return plane.repeat(2, 0).repeat(2, 1)

    prepared = []
    for name, detail in {"plain": 0, "checked": 3 * checks}.items():
        root = write_slices(
            tmp_path / name,
            as_image=lambda image, detail=detail: (doubled(image) + 12 + detail).astype("u1"),
            as_mask=lambda mask: white(doubled(mask)),
        )
        for index in range(6 if lung else 0):
            save(root / lung.format(i=index), white(doubled(LUNGS[index])))
        prepared.append(load(root, task="lung-ct"))
    plain, checked = prepared
    for name in ("image", "lung", "prior"):
        np.testing.assert_array_equal(plain.plane(name), checked.plane(name))
    image, lungs = stack_of(plain)[0], stack_of(plain, "lung")[0] > 0
    np.testing.assert_allclose(stack_of(plain, "prior")[0], shape_prior(image, lungs), atol=5e-4)
    np.testing.assert_array_equal(plain.truth(0).label, doubled(LESIONS[0]))
    assert plain.plane("prior").any()


def test_the_docstrings_example():
    assert doctest.testmod(inspect.getmodule(fambench.shape_prior)) == (0, 4)


def test_views_are_accepted_and_left_alone():
    image, lung = IMAGES[0].copy(), LUNGS[0].copy()
    np.testing.assert_allclose(shape_prior(image.T, lung.T).T, shape_prior(image, lung), atol=1e-6)
    np.testing.assert_array_equal(image, IMAGES[0])
    np.testing.assert_array_equal(lung, LUNGS[0])


@pytest.mark.parametrize(
    ("image", "lung", "threshold", "fix"),
    [
        (IMAGES[0].astype(np.int16), LUNGS[0], None, "Window Hounsfield units"),
        (IMAGES, LUNGS, None, "2-D"),
        (IMAGES[0], white(LUNGS[0]), None, "mask > 127"),
        (IMAGES[0], LUNGS[0].T, None, "of shape"),
        (IMAGES[0], LUNGS[0], -600, "between 0 and 255"),
        (IMAGES[0], LUNGS[0], np.nan, "between 0 and 255"),
    ],
)
def test_wrong_input(image, lung, threshold, fix):
    with pytest.raises(InputError, match=fix):
        shape_prior(image, lung, threshold)
