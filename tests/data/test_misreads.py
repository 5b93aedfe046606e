"""Files that could load without a word and be read wrongly."""

import json

import nibabel
import numpy as np
import pytest
from matplotlib import colormaps
from PIL import ExifTags, Image, ImageOps

from fambench.data.decoding.pictures import turned
from fambench.data.prepared import IGNORED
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
    load_own,
    lungs_of,
    save,
    stack_of,
    white,
    write_nnunet,
    write_slices,
)


@pytest.mark.parametrize("intensity", ["auto", "hu"])
def test_hounsfield_units_that_were_cast_to_uint16(tmp_path, intensity):
    write_slices(tmp_path / "a", as_image=lambda grey: hounsfield(grey).astype(np.uint16))
    assert_is_the_sample(load(tmp_path / "a", intensity=intensity))
    write_nnunet(tmp_path / "b", hounsfield(IMAGES).astype(np.uint16))
    assert_is_the_sample(load(tmp_path / "b", intensity=intensity), patients=BY_PATIENT)


def test_saturated_pixels_are_not_negative_hounsfield_units(tmp_path):
    write_slices(tmp_path, as_image=lambda grey: np.where(grey > 200, 65535, grey).astype("u2"))
    image = stack_of(load_own(tmp_path, task="segmentation"))
    assert image[IMAGES > 200].min() > image[IMAGES <= 200].max()


@pytest.mark.parametrize("name", ["viridis", "jet", "gray", "Reds"])
def test_masks_that_were_saved_through_a_colour_map(tmp_path, name):
    def mapped(mask):
        return colormaps[name](mask.astype(float), bytes=True)

    write_slices(tmp_path, as_mask=mapped)
    for index, lung in enumerate(LUNGS):
        save(tmp_path / f"lungs/{index}.png", mapped(lung))
    assert_is_the_sample(load(tmp_path), lungs=True)


@pytest.mark.parametrize("slices", [[0], range(6)])
@pytest.mark.parametrize("left", [8, 6])  # a hole, and a notch in the lung's edge
def test_a_lesion_that_the_lung_mask_leaves_out_is_no_hole_in_the_image(tmp_path, slices, left):
    lesions = LESIONS.copy()
    lesions[..., left:8] = lesions[..., 8:9]
    write_slices(tmp_path, lung="lungs/{i}.png")
    for index in slices:
        save(tmp_path / f"masks/{index}.png", white(lesions[index]))
        save(tmp_path / f"lungs/{index}.png", white(LUNGS[index] & ~lesions[index]))
    data = load(tmp_path)
    np.testing.assert_array_equal(stack_of(data), IMAGES * LUNGS)
    np.testing.assert_array_equal(lungs_of(data), LUNGS)


def test_a_lesion_that_overhangs_its_lung_adds_nothing_to_the_image(tmp_path):
    write_slices(tmp_path, lung="lungs/{i}.png", as_mask=lambda m: white(np.roll(m, -4, 1)))
    np.testing.assert_array_equal(stack_of(load(tmp_path)), IMAGES * LUNGS)


def ringed(lesion):
    return np.where(lesion, 1, 255 * np.roll(lesion, 1, 0)).astype(np.uint8)


@pytest.mark.parametrize("task", ["auto", "segmentation"])
def test_255_beside_small_labels_is_asked_about(tmp_path, task):
    write_slices(tmp_path, as_mask=ringed)
    assert_refused(tmp_path, tmp_path / "masks/0.png", "255", "--ignore-label", task=task)
    data = load(tmp_path, task=task, ignore_label=255)
    np.testing.assert_array_equal(stack_of(data, "label"), [ringed(m) for m in LESIONS])
    assert (data.summary.has_ignored, data.summary.classes) == (True, 2)
    as_class = load(tmp_path, task=task, ignore_label=-1)
    assert not as_class.summary.has_ignored
    assert np.count_nonzero(as_class.plane("label")) == LESIONS.sum() + 5 * 10


def test_masks_of_0_and_1_among_masks_of_0_and_255_are_one_class(tmp_path):
    save(write_slices(tmp_path) / "masks/1.png", LESIONS[1].astype(np.uint8))
    np.testing.assert_array_equal(stack_of(load(tmp_path, task="segmentation"), "label"), LESIONS)


def described(root, labels=None, **more):
    """Lungs are 1, lesions 2, and a heart is 3 if the labels have one."""
    masks = LUNGS + LESIONS.astype(np.uint8)
    masks[:, 15:25, 22:27] = 3 if 3 in labels.values() else 0
    write_nnunet(root, hounsfield(IMAGES), masks)
    (root / "dataset.json").write_text(json.dumps({"labels": labels, **more}))
    return root


@pytest.mark.parametrize(
    "labels",
    [
        {"background": 0, "whole_lung": [1, 2], "tumour": 2},
        {"background": 0, "lung parenchyma": 1, "ground-glass": 2},
        {"background": 0, "lung": 1, "tumour": 2, "heart": 3},
        {"background": 0, "lung": 1, "finding": 2},
    ],
)
def test_only_lesions_are_lesion(tmp_path, labels):
    assert_is_the_sample(load(described(tmp_path, labels)), lungs=True, patients=BY_PATIENT)


def test_labels_of_unclear_meaning_beside_lungs_are_asked_about(tmp_path):
    described(tmp_path, {"lung": 1, "tumour": 2, "other": 3})
    assert_refused(tmp_path, "[3]", "--lesion-labels", "--task")
    np.testing.assert_array_equal(lesions_of(load(tmp_path, lesion_labels=[2])), LESIONS)


def test_nnunets_ignore_label(tmp_path):
    data = load(described(tmp_path, {"background": 0, "lung": 1, "tumour": 2, "ignore": 3}))
    np.testing.assert_array_equal(lesions_of(data), LESIONS)
    assert np.count_nonzero(data.plane("label") == IGNORED) == 6 * 10 * 5


def test_a_label_that_dataset_json_does_not_name_is_refused(tmp_path):
    assert_refused(described(tmp_path, {"tumour": 2}), "lung_0.nii.gz", "label 1", "dataset.json")


@pytest.mark.parametrize("key", ["channel_names", "modality"])
def test_mr_is_not_windowed_as_ct(tmp_path, key):
    data = load_own(described(tmp_path, {"lung": 1, "tumour": 2}, **{key: {"0": "T2"}}))
    assert (data.summary.task, data.summary.is_8_bit) == ("segmentation", False)
    scan = hounsfield(IMAGES[:2])
    np.testing.assert_allclose(stack_of(data)[:2], (scan - scan.mean()) / scan.std(), atol=2e-3)


def tagged(orientation):
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = orientation
    return exif


@pytest.mark.parametrize("orientation", range(1, 9))
def test_pictures_are_turned_as_pillow_turns_them(tmp_path, orientation):
    save(tmp_path / "a.png", IMAGES[0], exif=tagged(orientation))
    with Image.open(tmp_path / "a.png") as picture:
        np.testing.assert_array_equal(
            turned(IMAGES[0], orientation), ImageOps.exif_transpose(picture)
        )


@pytest.mark.parametrize("suffix", ["png", "tif", "jpg"])
def test_exif_rotation_is_treated_alike_in_every_format(tmp_path, suffix):
    def written(name, stored, orientation):
        write_slices(tmp_path / name, "images/{i}." + suffix)
        for index, image in enumerate(IMAGES):
            file = tmp_path / name / f"images/{index}.{suffix}"
            save(
                file,
                stored(image),
                exif=tagged(orientation),
                **{"quality": 100} if suffix == "jpg" else {},
            )
        return tmp_path / name

    def assert_upright(data):
        assert np.abs(stack_of(data) - IMAGES.astype(int)).max() <= 2
        np.testing.assert_array_equal(lesions_of(data), LESIONS)

    upside_down = written("a", lambda image: image[::-1, ::-1], 3)
    assert_refused(upside_down, "EXIF", "--exif")
    assert_upright(load(upside_down, exif="apply"))
    assert_upright(load(written("b", np.asarray, 3), exif="ignore"))
    # A quarter turn changes the size, so the mask's size settles it.
    assert_upright(load(written("c", np.rot90, 6)))
    assert_upright(load(written("d", np.asarray, 6)))


@pytest.mark.parametrize("axes", [(0, 1, 2), (2, 1, 0), (0, 2, 1)])
def test_nifti_without_form_codes_is_cut_across_its_slices(tmp_path, axes):
    def uncoded(stack):
        volume = nibabel.Nifti1Image(np.asarray(as_nifti(stack).dataobj).transpose(axes), None)
        volume.header.set_zooms(np.array([0.7, 0.7, 6])[list(axes)])
        return volume

    data = load(write_nnunet(tmp_path, convert=uncoded))
    assert data.summary.slices == 6
    assert sorted(data.truth(0).label.shape) == [40, 48]
    assert data.truth(0).spacing_mm == (6, 0.7, 0.7)
