"""Samples of any channels, classes and sizes, in 2-D and 3-D."""

import json
import pickle

import cv2
import numpy as np
import pytest
import tifffile
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from fambench.data.prepared import IGNORED
from fambench.data.resizing import resized, resized_labels
from tests.data.samples import (
    as_nifti,
    assert_refused,
    blocks,
    load,
    load_own,
    mr,
    network_input,
    photo,
    save,
    save_volume,
    write_photos,
)

COLOURS = np.array([(0, 0, 0), (255, 0, 0), (0, 130, 0), (255, 255, 255)], np.uint8)
VOLUME = (6, 20, 24)


def write_pairs(root, images, masks, suffix="png"):
    for index, (image, mask) in enumerate(zip(images, masks, strict=True)):
        save(root / f"images/{index}.png", image)
        save(root / f"masks/{index}.{suffix}", mask)
    return root


def write_scan(root, name, image, label, spacing_mm=(6, 0.7, 0.7)):
    affine = np.diag([*spacing_mm[::-1], 1.0]) + np.eye(4, k=3)
    save_volume(root / f"images/{name}.nii", as_nifti(image, affine))
    save_volume(root / f"masks/{name}.nii", as_nifti(label, affine))
    return root


def test_pictures_keep_their_own_sizes_and_values(tmp_path):
    sizes = [(20, 24), (30, 26), (22, 40)]
    images = [photo(0, sizes[0]), photo(1, sizes[1])[..., 0], photo(2, sizes[2])]
    masks = [blocks(0, size, (3, 7)) for size in sizes]
    data = load_own(write_pairs(tmp_path, images, masks))
    summary = data.summary
    assert (summary.size, summary.largest_size, summary.items) == ((22, 26), (30, 40), 3)
    assert (summary.channels, summary.is_8_bit, summary.has_prior) == (3, True, False)
    assert (summary.lung_masks, summary.lung_coverage, summary.spacing_mm) == (None, None, None)
    assert data.offsets.tolist() == [0, 480, 480 + 780, 480 + 780 + 880]
    np.testing.assert_array_equal(data.sample("image", 1), np.dstack([images[1]] * 3))
    for index, size in enumerate(sizes):
        np.testing.assert_allclose(network_input(data, index).mean((0, 1)), 0, atol=1e-5)
        np.testing.assert_allclose(network_input(data, index).std((0, 1)), 1, atol=1e-5)
        np.testing.assert_array_equal(data.sample("label", index)[..., 0], blocks(0, size, (1, 2)))
    assert len(pickle.dumps(data)) < 400
    assert pickle.loads(pickle.dumps(data)).summary == summary


def test_a_given_size_keeps_the_truth_at_its_own(tmp_path):
    label = blocks(0, labels=(1, 2)).repeat(2, 0).repeat(2, 1)
    data = load(write_pairs(tmp_path, [photo(s, (40, 48)) for s in (0, 1)], [label] * 2), (24, 24))
    truth = data.truth(1)
    assert (truth.box, truth.spacing_mm) == ((slice(2, 22), slice(0, 24)), None)
    np.testing.assert_array_equal(truth.label, label)
    np.testing.assert_array_equal(data.sample("label", 1)[truth.box][..., 0], label[::2, ::2])


def with_own_palette(label):
    return Image.fromarray(COLOURS[label]).quantize(4)


@pytest.mark.parametrize("form", [COLOURS.__getitem__, with_own_palette])
def test_a_colour_is_one_class_in_all_files(tmp_path, form):
    """Red and this green have the same grey level, and each file lacks some colour."""
    labels = [blocks(0, labels=each) for each in [(1, 2), (2, 3), (3, 3, 1), (0,)]]
    data = load_own(write_pairs(tmp_path, map(photo, range(4)), map(form, labels)))
    assert data.summary.class_names[1:] == ["colour #008200", "colour #ff0000", "label 255"]
    for index, label in enumerate(labels):
        np.testing.assert_array_equal(data.truth(index).label, np.array([0, 2, 1, 3])[label])


def test_many_grey_levels_are_classes_and_no_blur(tmp_path):
    label = np.arange(12, dtype=np.uint8).repeat(4)[None].repeat(20, 0)
    spread = np.rint(np.linspace(0, 255, 12)).astype(np.uint8)[label]
    data = load_own(write_pairs(tmp_path, [photo(0, (20, 48))], [spread]), ignore_label=-1)
    np.testing.assert_array_equal(data.truth(0).label, label)


@pytest.mark.parametrize("suffix", ["jpg", "png"])
def test_blurred_masks_of_several_classes_are_not_merged(tmp_path, suffix):
    masks = [COLOURS[blocks(0, labels=each)].repeat(3, 0).repeat(3, 1) for each in [(1,), (2,)]]
    masks = [cv2.GaussianBlur(mask, (0, 0), 1) for mask in masks]
    write_pairs(tmp_path, [photo(seed, (60, 72)) for seed in (0, 1)], masks, suffix)
    assert_refused(tmp_path, "several classes", "PNG")


def test_too_many_labels(tmp_path):
    objects = np.arange(480, dtype=np.uint16).reshape(20, 24)
    assert_refused(write_pairs(tmp_path, [photo(0)], [objects]), "masks/0.png", "limit of 254")


def test_chosen_labels_become_one_class(tmp_path):
    data = load_own(write_photos(tmp_path, "ab", labels=(1, 2, 3)), lesion_labels=[1, 3])
    np.testing.assert_array_equal(data.truth(0).label, blocks(0, labels=(1, 0, 1)))
    assert data.summary.classes == 2


def test_patches_are_aimed_at_all_classes_alike_and_never_at_ignored_pixels(tmp_path):
    rare = blocks(0, labels=(1, 1, 9))
    rare[19, 23] = 2
    masks = [rare, blocks(0, labels=(9,))]
    data = load_own(write_pairs(tmp_path, [photo(0), photo(1)], masks), ignore_label=9)
    assert np.bincount(rare[tuple(data.foreground[0].T)]).tolist() == [0, 16, 16]
    assert (data.foreground[1] == -1).all()
    assert data.positive.tolist() == [True, False]
    assert data.truth(1).label.max() == IGNORED
    with np.load(data.examples) as examples:
        np.testing.assert_array_equal(examples["0/image"], photo(0))
        assert set(examples) == {"0/image", "0/label", "1/image", "1/label"}


@pytest.mark.parametrize("options", [{}, {"planarconfig": "contig", "photometric": "minisblack"}])
def test_pictures_of_many_channels_keep_their_depth(tmp_path, options):
    write_photos(tmp_path, "ab", "images/{}.tif")
    for seed, name in enumerate("ab"):
        image = (100 * mr(seed, (20, 24, 5)) // 3).astype(np.uint16)
        tifffile.imwrite(tmp_path / f"images/{name}.tif", image, **options)
    data = load_own(tmp_path)
    assert data.plane("image").dtype == np.float16
    expected = (image - image.mean((0, 1))) / image.std((0, 1))
    np.testing.assert_allclose(network_input(data, 1), expected, atol=4e-3)
    save(tmp_path / "images/a.tif", photo(0))
    assert_refused(tmp_path, "a.tif has 3 channel(s)", "b.tif has 5")


def test_slices_are_normalised_with_their_volume(tmp_path):
    for seed in range(2):
        write_scan(tmp_path, seed, mr(seed) * 1000**seed, blocks(0, VOLUME))
    data = load_own(tmp_path)
    assert data.scan.tolist() == data.patient.tolist() == [0] * 6 + [1] * 6
    assert data.truth(7).spacing_mm == data.summary.spacing_mm == (6, 0.7, 0.7)
    found = np.stack([network_input(data, index)[..., 0] for index in range(6, 12)])
    np.testing.assert_allclose(found, (mr(1) - mr(1).mean()) / mr(1).std(), atol=4e-3)


def test_a_stripped_brain_is_normalised_inside_itself(tmp_path):
    brain = blocks(0, VOLUME, (1, 1)) > 0
    data = load_own(write_scan(tmp_path, "a", mr(0) * brain, blocks(0, VOLUME)), dims=3)
    inside = mr(0)[brain]
    expected = (mr(0) - inside.mean()) / inside.std() * brain
    np.testing.assert_allclose(data.sample("image", 0)[..., 0], expected, atol=4e-3)


@pytest.mark.parametrize("is_named", [False, True])
def test_ct_is_normalised_by_the_training_cases_labelled_voxels(tmp_path, is_named):
    """Half of those are 0 HU and half 100: they are clipped to that range, about 50, by 50."""
    label = blocks(0, VOLUME)
    for seed, (part, organ) in enumerate([("test", 900), ("train", 0), ("train", 100)]):
        image = np.where(label, organ, 2 * mr(seed) - 1000)
        write_scan(tmp_path / part, seed, image, label)
    if is_named:
        (tmp_path / "dataset.json").write_text(json.dumps({"channel_names": {"0": "CT"}}))
    data = load_own(tmp_path, dims=3)
    expected = (image.clip(0, 100) - 50) / 50
    np.testing.assert_allclose(network_input(data, 2)[..., 0], expected, atol=1e-3)


def test_volumes_are_resampled_to_the_median_spacing(tmp_path):
    label = blocks(0, VOLUME, (1, 2))
    fine = label.repeat(3, 0).repeat(2, 1)
    ramp = np.broadcast_to(np.arange(1.0, 19)[:, None, None], fine.shape) + mr(2, fine.shape) / 1e5
    write_scan(write_scan(tmp_path, 0, mr(0), label), 1, mr(1), label)
    data = load_own(write_scan(tmp_path, 2, ramp, fine, (2, 0.35, 0.7)), dims=3)
    assert (data.shapes.tolist(), data.summary.spacing_mm) == ([[*VOLUME]] * 3, (6, 0.7, 0.7))
    np.testing.assert_array_equal(data.sample("label", 2)[..., 0], label)
    depths = (np.arange(2, 19, 3) - ramp.mean()) / ramp.std()
    np.testing.assert_allclose(data.sample("image", 2)[:, 5, 5, 0], depths, atol=5e-3)
    truth = data.truth(2)
    np.testing.assert_array_equal(truth.label, fine)
    assert truth.spacing_mm == (2, 0.35, 0.7)
    assert label[tuple(data.foreground[2].T)].all()
    with np.load(data.examples) as examples:
        assert (examples["0/image"].shape, examples["0/image"].dtype) == ((20, 24), np.uint8)
    assert load(tmp_path, (4, 10, 12), dims=3).summary.spacing_mm == (12, 1.4, 1.4)


def test_a_crop_that_happens_to_have_two_equal_sides_lies_like_the_others(tmp_path):
    shapes = [(14, 20, 14), (15, 21, 16)]
    for seed, shape in enumerate(shapes):
        save_volume(tmp_path / f"images/{seed}.nii", as_nifti(mr(seed, shape), np.eye(4)))
        save_volume(tmp_path / f"masks/{seed}.nii", as_nifti(blocks(0, shape), np.eye(4)))
    data = load_own(tmp_path, dims=3)
    np.testing.assert_array_equal(data.shapes, shapes)
    assert data.summary.spacing_mm is data.truth(0).spacing_mm is None


def test_3d_needs_volumes_and_three_sides(tmp_path):
    write_photos(tmp_path, "ab")
    assert_refused(tmp_path, "a.png is a picture", "--dims", size=None, dims=3)
    assert_refused(tmp_path, "2 sides", "3-D", dims=3)


@given(st.lists(st.integers(1, 9), min_size=2, max_size=3), st.integers(1, 3), st.integers(0, 99))
def test_shrinking_undoes_repeating(sides, factor, seed):
    values = enlarged = np.random.default_rng(seed).integers(0, 5, sides, np.uint8)
    for axis in range(len(sides)):
        enlarged = enlarged.repeat(factor, axis)
    np.testing.assert_array_equal(resized_labels(enlarged, tuple(sides)), values)
    np.testing.assert_array_equal(resized(enlarged[..., None], tuple(sides))[..., 0], values)
