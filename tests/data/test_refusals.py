import shutil

import nibabel
import numpy as np
import pytest
from PIL import ExifTags, Image

from tests.data.samples import (
    AFFINE,
    IMAGES,
    LESIONS,
    LUNGS,
    as_nifti,
    assert_refused,
    load,
    save,
    save_volume,
    white,
    write_nnunet,
    write_slices,
    write_volumes,
)


@pytest.mark.parametrize(
    ("removed", "named", "fix"),
    [
        ("masks/2.png", "images/2.png", "Add it, blank if need be"),
        ("images/2.png", "masks/2.png", "Add the image"),
        ("lungs/2.png", "images/2.png", "Give all images one"),
    ],
)
def test_a_missing_partner(tmp_path, removed, named, fix):
    (write_slices(tmp_path, lung="lungs/{i}.png") / removed).unlink()
    assert_refused(tmp_path, tmp_path / named, fix)


def test_paths_that_hold_no_data_set(tmp_path):
    assert_refused(tmp_path / "typo", tmp_path / "typo", "does not exist")
    assert_refused(tmp_path, tmp_path, "no PNG", "images/")
    (tmp_path / "data.zip").touch()
    assert_refused(tmp_path, tmp_path / "data.zip", "Unpack")
    shutil.rmtree(write_slices(tmp_path) / "masks")
    assert_refused(tmp_path, "no masks", "masks/")
    assert_refused(tmp_path / "images/0.png", "one file", "folder")


@pytest.mark.parametrize("name", ["1.DCM", "IM000001"])
@pytest.mark.parametrize("with_masks", [False, True])
def test_dicom(tmp_path, name, with_masks):
    file = tmp_path / "images" / name
    file.parent.mkdir()
    file.write_bytes(bytes(128) + b"DICM")
    if with_masks:
        save(tmp_path / "masks/1.png", white(LESIONS[0]))
    for path in (tmp_path, file):
        assert_refused(path, file, "DICOM", "dcm2niix")


@pytest.mark.parametrize("kept", [0, 0.05, 0.7])
@pytest.mark.parametrize("suffix", ["png", "jpg", "tif", "nii", "nii.gz"])
@pytest.mark.filterwarnings("ignore::UserWarning:PIL")
def test_truncated_files(tmp_path, suffix, kept):
    if suffix.startswith("nii"):
        write_volumes(tmp_path, "images/{}." + suffix, IMAGES)
        write_volumes(tmp_path, "masks/{}.nii", LESIONS)
    else:
        write_slices(tmp_path, "images/{i}." + suffix)
    file = tmp_path / f"images/1.{suffix}"
    file.write_bytes(file.read_bytes()[: int(kept * file.stat().st_size)])
    assert_refused(tmp_path, file, "truncated or damaged", "again")


def test_a_broken_link(tmp_path):
    file = write_slices(tmp_path) / "images/1.png"
    file.unlink()
    file.symlink_to(tmp_path / "gone.png")
    assert_refused(tmp_path, file, "cannot be opened")


def rotated_exif():
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 3
    return {"exif": exif}


PAGES = {"save_all": True, "append_images": [Image.fromarray(IMAGES[1])]}


@pytest.mark.parametrize(
    ("name", "content", "options", "parts"),
    [
        ("masks/1.png", white(LESIONS[1].T), {}, ["48x40", "40x48", "Export the mask"]),
        ("masks/1.jpg", LESIONS[1] * np.uint8(2), {}, ["JPEG mask", "PNG"]),
        ("masks/1.tif", -LESIONS[1].astype(np.int32), {}, ["negative"]),
        ("masks/1.tif", np.where(LESIONS[1], 1, np.nan).astype("f4"), {}, ["NaN"]),
        ("images/1.png", np.dstack([IMAGES[1], IMAGES[1], white(LESIONS[1])]), {}, ["colour"]),
        ("images/1.tif", IMAGES[1] / np.float32(60) - 2, {}, ["unnormalised", "--intensity"]),
        ("images/1.tif", IMAGES[1] / np.float32(60), {}, ["unnormalised"]),
        ("images/1.tif", IMAGES[1], PAGES, ["several pages", "NIfTI"]),
        ("images/1.jpg", IMAGES[1], rotated_exif(), ["EXIF"]),
        ("images/1.png", np.zeros((2, 8193), np.uint8), {}, ["limit of 8192", "Shrink"]),
    ],
    ids=range(10),
)
def test_faulty_pictures(tmp_path, name, content, options, parts):
    (write_slices(tmp_path) / name).with_suffix(".png").unlink()
    save(tmp_path / name, content, **options)
    assert_refused(tmp_path, tmp_path / name, *parts)


def shifted(millimetres):
    return as_nifti(LESIONS[:2], AFFINE + np.outer([millimetres, 0, 0, 0], [0, 0, 0, 1]))


@pytest.mark.parametrize(
    ("volume", "parts"),
    [
        (as_nifti(LESIONS[:3]), ["3x40x48", "2x40x48", "Export the mask"]),
        (shifted(2), ["another geometry", "2.0 mm", "Resample"]),
        (as_nifti(LESIONS[:2], AFFINE * [1.1, 1, 1, 1]), ["another geometry"]),
        (as_nifti(LESIONS[:2], np.eye(4)), ["copy its affine"]),
        (nibabel.Nifti1Image(np.zeros((48, 40, 2, 2), "u1"), AFFINE), ["not one volume"]),
        (as_nifti(np.zeros((2, 40, 48), [(band, "u1") for band in "RGB"])), ["colour"]),
        (as_nifti(np.full((2, 40, 48), np.nan)), ["NaN"]),
    ],
    ids=range(7),
)
def test_faulty_volumes(tmp_path, volume, parts):
    file = write_nnunet(tmp_path) / "labelsTr/lung_0.nii.gz"
    save_volume(file, volume)
    assert_refused(tmp_path, file, *parts)


def test_rounding_in_an_affine_is_no_mismatch(tmp_path):
    save_volume(write_nnunet(tmp_path) / "labelsTr/lung_0.nii.gz", shifted(0.05))
    assert load(tmp_path).summary.slices == 6


def test_a_second_channel(tmp_path):
    write_volumes(write_nnunet(tmp_path), "imagesTr/lung_{}_0001.nii.gz", IMAGES)
    assert_refused(tmp_path, "lung_0_0001.nii.gz", "second channel", task="lung-ct")


def test_two_masks_for_one_image(tmp_path):
    save(write_slices(tmp_path) / "masks/1.tif", white(LESIONS[1]))
    assert_refused(tmp_path, "1.png", "1.tif", "Remove one")


def test_a_picture_as_a_volumes_mask(tmp_path):
    save_volume(tmp_path / "images/1.nii", as_nifti(IMAGES))
    save(tmp_path / "masks/1.png", white(LESIONS[1]))
    assert_refused(tmp_path, "1.nii", "one format")


def test_inverted_lesion_masks(tmp_path):
    assert_refused(write_slices(tmp_path, as_mask=lambda mask: white(~mask)), "inverted")


def test_inverted_lung_masks(tmp_path):
    write_volumes(write_nnunet(tmp_path), "lung_masks/lung_{}.nii", ~LUNGS)
    assert_refused(tmp_path, "outside the lung masks")


def test_labels_cannot_be_chosen_in_blurred_masks(tmp_path):
    write_slices(tmp_path, mask="masks/{i}.jpg")
    assert_refused(tmp_path, "blurred", "--lesion-labels", lesion_labels=[1])


@pytest.mark.parametrize(
    ("limit", "needed"),
    [
        ("cache.MAX_SLICES", 6),
        ("discovery.walk.MAX_FILES", 7),
        ("decoding.files.MAX_VOXELS", 2 * 40 * 48),
        ("decoding.files.MAX_FILE_BYTES", 352 + 2 * 40 * 48),
        ("discovery.tables.MAX_TABLE_BYTES", 4),
    ],
)
def test_limits_hold_exactly(tmp_path, monkeypatch, limit, needed):
    write_volumes(write_volumes(tmp_path, "images/{}.nii", IMAGES), "masks/{}.nii", LESIONS)
    (tmp_path / "notes.csv").write_text("a,b\n")
    monkeypatch.setattr(f"fambench.data.{limit}", needed - 1)
    assert_refused(tmp_path, tmp_path, "limit")
    monkeypatch.setattr(f"fambench.data.{limit}", needed)
    assert load(tmp_path).summary.slices == 6
