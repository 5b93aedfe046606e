from itertools import permutations

import cv2
import nibabel
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from fambench.data.decoding.masks import number_mask
from fambench.data.lung_ct import intensity
from tests.data.samples import (
    BY_PATIENT,
    IMAGES,
    LESIONS,
    LUNGS,
    as_nifti,
    assert_is_the_sample,
    assert_refused,
    hounsfield,
    lesions_of,
    load,
    notes_of,
    save,
    stack_of,
    white,
    write_nnunet,
    write_slices,
)

IMAGE_FORMS = {
    "rgb.png": lambda grey: Image.fromarray(grey).convert("RGB"),
    "rgba.png": lambda grey: Image.fromarray(grey).convert("RGBA"),
    "grey-alpha.png": lambda grey: Image.fromarray(grey).convert("LA"),
    "palette.png": lambda grey: Image.fromarray(grey).quantize(256),
    "16-bit.png": lambda grey: grey * np.uint16(257),
    "8-in-16-bit.png": lambda grey: grey.astype(np.uint16),
    "big-endian.tif": lambda grey: (grey * np.uint16(257)).astype(">u2"),
    "hu.tif": lambda grey: hounsfield(grey).astype(np.int32),
    "hu-float.tif": lambda grey: hounsfield(grey).astype(np.float32),
    "hu+32768.png": lambda grey: (hounsfield(grey).astype(int) + 32768).astype(np.uint16),
    "unit.tif": lambda grey: grey / np.float32(255),
    "float.tif": lambda grey: grey.astype(np.float32),
}


def paint(mask, colour, background=0):
    return np.where(mask[..., None], colour, background).astype(np.uint8)


def with_palette(indices, *colours):
    picture = Image.fromarray(indices.astype(np.uint8))
    picture.putpalette([value for colour in colours for value in colour])
    return picture


def two_labels(mask):
    return (mask * np.where(np.arange(48) < 13, 1, 2)).astype(np.uint8)


MASK_FORMS = {
    "0-1.png": lambda mask: mask.astype(np.uint8),
    "1-bit.png": lambda mask: mask,
    "16-bit.png": lambda mask: mask * np.uint16(65535),
    "0-1-in-16-bit.png": lambda mask: mask.astype(np.uint16),
    "float.tif": lambda mask: mask.astype(np.float32),
    "labels.png": two_labels,
    "spread-labels.png": lambda mask: two_labels(mask) * np.uint8(85) + mask * np.uint8(85),
    "palette.png": lambda mask: with_palette(mask, (0, 0, 0), (128, 0, 0)),
    "palette-on-purple.png": lambda mask: with_palette(mask, (68, 1, 84), (253, 231, 36)),
    "palette-black-last.png": lambda mask: with_palette(~mask, (255, 255, 255), (0, 0, 0)),
    "palette-all-black.png": lambda mask: with_palette(mask, (0, 0, 0), (0, 0, 0)),
    "white.png": lambda mask: paint(mask, (255, 255, 255)),
    "blue.png": lambda mask: paint(mask, (0, 0, 1)),
    "translucent.png": lambda mask: paint(mask, (255, 0, 0, 100)),
    "black-on-clear.png": lambda mask: paint(mask, (0, 0, 0, 255)),
    "red-on-clear-white.png": lambda mask: paint(mask, (255, 0, 0, 255), (255, 255, 255, 0)),
    "blurred.jpg": white,
    "blurred-red.JPEG": lambda mask: paint(mask, (255, 0, 0)),
}


@pytest.mark.parametrize("form", IMAGE_FORMS)
def test_image_forms(tmp_path, form):
    write_slices(tmp_path, image="images/{i}" + form[-4:], as_image=IMAGE_FORMS[form])
    assert_is_the_sample(load(tmp_path))


@pytest.mark.parametrize("form", MASK_FORMS)
def test_mask_forms(tmp_path, form):
    name = "masks/{i}." + form.partition(".")[2]
    write_slices(tmp_path, mask=name, as_mask=MASK_FORMS[form], subsampling=0)
    data = load(tmp_path)
    assert_is_the_sample(data)
    assert ("hold the labels" in notes_of(data)) == ("labels" in form)
    assert ("blurred" in notes_of(data)) == ("blurred" in form)


def test_jpeg_images_differ_by_their_compression_alone(tmp_path):
    write_slices(tmp_path, image="images/{i}.JPG", as_image=IMAGE_FORMS["rgb.png"], quality=98)
    assert np.abs(stack_of(load(tmp_path)) - IMAGES.astype(int)).max() <= 4


@pytest.mark.parametrize("suffix", ["png", "tif"])
def test_16_bit_rgb_keeps_its_low_byte(tmp_path, suffix):
    for folder, stack in {"images": IMAGES, "masks": LESIONS}.items():
        (tmp_path / folder).mkdir()
        for index, plane in enumerate(stack.astype(np.uint16)):
            cv2.imwrite(str(tmp_path / folder / f"{index}.{suffix}"), np.dstack([plane] * 3))
    assert_is_the_sample(load(tmp_path))


@pytest.mark.parametrize(
    ("form", "label"),
    [
        (two_labels, 2),
        (lambda m: with_palette(two_labels(m), (0, 0, 0), (255, 0, 0), (0, 255, 0)), 2),
        (lambda m: np.array([(0, 0, 0), (255, 0, 0), (0, 255, 0)], np.uint8)[two_labels(m)], 150),
    ],
)
def test_lesion_labels_choose_among_labels(tmp_path, form, label):
    write_slices(tmp_path, as_mask=form)
    assert f"{label}], and all are read as lesion" in notes_of(load(tmp_path))
    data = load(tmp_path, lesion_labels=[label, 9])
    np.testing.assert_array_equal(lesions_of(data), two_labels(LESIONS) == 2)
    assert "No mask holds the lesion labels [9]" in notes_of(data)


@pytest.mark.parametrize("dtype", [np.uint8, np.int16, np.float32])
def test_smoothed_edges_are_cut_at_half_rather_than_read_as_labels(dtype):
    profile = np.array([0, 64, 191, 255, 255, 255, 255, 255, 255, 191, 64, 0], dtype)
    labels = number_mask(np.tile(profile, (8, 1)), "mask")
    assert (labels.values[0] > 0).tolist() == [False] * 2 + [True] * 8 + [False] * 2


@pytest.mark.parametrize(
    ("values", "dtype", "scale"),
    [
        ([-1000, -800, 40, 3000], np.int16, "hu"),
        ([-3024, -1000, 40], np.int16, "hu"),
        ([0, 0, -800, -300], np.int16, "hu"),
        ([0, 224, 1064], np.uint16, "hu+1024"),
        ([-2000, 0, 224, 1064], np.int16, "hu+1024"),
        ([31768, 32808], np.uint16, "hu+32768"),
        ([0, 0, 31968, 32468], np.uint16, "hu+32768"),
        ([0] * 999 + [40000], np.uint16, "16-bit"),
        ([-0.02, 0.5, 1.03], np.float32, "unit"),
        ([0, 0.5, 1.03], np.float32, "unit"),
        ([-3, 100, 259], np.float32, "8-bit"),
    ],
)
def test_intensity_scale(values, dtype, scale):
    assert intensity.detect(np.array(values, dtype), "file") == scale


@pytest.mark.parametrize(("scale", "offset"), [("hu", 0), ("hu+1024", 1024), ("hu+32768", 32768)])
def test_the_lung_window(scale, offset):
    # Air lies 250 / 1500 of the way up the window, and water 1250 / 1500.
    units = np.array([-2000, -1250, -1000 + 1, -650, 1, 250, 3000])
    assert intensity.to_grey(units + offset, scale).tolist() == [0, 0, 43, 102, 213, 255, 255]


@given(st.lists(st.integers(-40000, 70000), min_size=2), st.sampled_from(list(intensity.WINDOWS)))
def test_brighter_never_becomes_darker(values, scale):
    assert (np.diff(intensity.to_grey(np.sort(values), scale).astype(int)) >= 0).all()


def test_a_dark_16_bit_slice_is_not_given_a_scale_of_its_own(tmp_path):
    write_slices(tmp_path, as_image=IMAGE_FORMS["16-bit.png"])
    save(tmp_path / "images/3.png", np.full((40, 48), 257 * 4, np.uint16))
    assert_refused(tmp_path, tmp_path / "images/3.png", "--intensity")
    assert (stack_of(load(tmp_path, intensity="16-bit"))[3] == 4).all()


@pytest.mark.parametrize("order", list(permutations(range(3))))
@pytest.mark.parametrize("flips", [(1, 1, 1), (-1, -1, 1), (1, -1, -1)])
def test_nifti_axis_orders(tmp_path, order, flips):
    def turned(stack):
        return as_nifti(stack).as_reoriented(np.column_stack([order, flips]))

    assert_is_the_sample(load(write_nnunet(tmp_path, convert=turned)), patients=BY_PATIENT)


def test_a_mask_may_be_stored_in_another_order_than_its_image(tmp_path):
    turned = as_nifti(LESIONS[:2]).as_reoriented(np.array([[2, -1], [0, 1], [1, -1]]))
    nibabel.save(turned, write_nnunet(tmp_path) / "labelsTr/lung_0.nii.gz")
    assert_is_the_sample(load(tmp_path), patients=BY_PATIENT)


@pytest.mark.parametrize("axes", [(0, 1, 2), (2, 1, 0), (0, 2, 1)])
def test_bare_arrays_are_sliced_along_their_short_side(tmp_path, axes):
    def bare(stack):
        return nibabel.Nifti1Image(np.asarray(as_nifti(stack).dataobj).transpose(axes), np.eye(4))

    data = load(write_nnunet(tmp_path, convert=bare))
    assert_is_the_sample(data, patients=BY_PATIENT)
    assert "without geometry" in notes_of(data)


def test_nifti_scaling_and_a_trailing_axis(tmp_path):
    def scaled(stack):
        plain = as_nifti(stack)
        return nibabel.Nifti1Image(
            np.asarray(plain.dataobj, float)[..., None], plain.affine, dtype="i2"
        )

    write_nnunet(tmp_path, images=hounsfield(IMAGES), convert=scaled)
    assert_is_the_sample(load(tmp_path), patients=BY_PATIENT)


def test_other_sizes_are_fitted_without_distortion(tmp_path):
    data = load(write_slices(tmp_path, lung="lungs/{i}.png"), size=(24, 24))
    blocks = (IMAGES * LUNGS).reshape(6, 20, 2, 24, 2).mean((2, 4))
    np.testing.assert_allclose(stack_of(data)[:, 2:22], blocks, atol=0.5)
    assert not stack_of(data)[:, [0, 1, 22, 23]].any()
    shares = LESIONS.reshape(6, 20, 2, 24, 2).mean((2, 4))
    np.testing.assert_array_equal(lesions_of(data)[:, 2:22], shares >= 0.5)


def test_a_lesion_that_shrinks_away_is_reported(tmp_path):
    dot = np.zeros((40, 48), bool)
    dot[20, 10] = True
    save(write_slices(tmp_path) / "masks/3.png", white(dot))
    data = load(tmp_path, size=(20, 24))
    assert data.summary.positive == 6
    assert "In 1 slice(s) the lesion is too small" in notes_of(data)
