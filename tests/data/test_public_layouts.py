"""Small synthetic copies of well-known data sets, laid out as their owners saved them."""

import json

import nibabel
import numpy as np
import pytest
import SimpleITK
from PIL import Image

from fambench.data.prepared import IGNORED
from fambench.data.splits import make_splits
from tests.data.samples import (
    AFFINE,
    as_nifti,
    assert_refused,
    blocks,
    load_own,
    mr,
    notes_of,
    photo,
    save,
    save_volume,
    write_photos,
)

VOLUME = (6, 20, 24)


def sides(data):
    (split,) = make_splits(data)
    return split.summary.by, len(split.train), len(split.validation), len(split.test)


def assert_masks(data, seeds, labels=(1,), size=(20, 24)):
    assert data.summary.task == "segmentation"
    found = [data.truth(index).label for index in range(data.summary.slices)]
    np.testing.assert_array_equal(found, [blocks(seed, size, labels) for seed in seeds])


def write_scans(root, names, images, mask, labels=(1,), seed=0, offset=0):
    for number, name in enumerate(names, seed):
        for channel, image in enumerate(images):
            save_volume(root / image.format(name), as_nifti(mr([number, channel]) + offset))
        if mask:
            save_volume(root / mask.format(name), as_nifti(blocks(number, VOLUME, labels)))


def test_isic_2018(tmp_path):
    for seed, part in [(0, "Test"), (2, "Training"), (4, "Validation")]:
        image = f"ISIC2018_Task1-2_{part}_Input/ISIC_{{:07}}.jpg"
        mask = f"ISIC2018_Task1_{part}_GroundTruth/ISIC_{{:07}}_segmentation.png"
        write_photos(tmp_path, [seed, seed + 1], image, mask, seed)
        (tmp_path / image).with_name("LICENSE.txt").write_text("CC0")
    data = load_own(tmp_path)
    assert_masks(data, range(6))
    assert (sides(data), data.summary.patients) == (("given", 2, 2, 2), None)


def test_isic_2017_with_its_superpixels(tmp_path):
    image = "ISIC-2017_Training_Data/ISIC_{:07}.jpg"
    mask = "ISIC-2017_Training_Part1_GroundTruth/ISIC_{:07}_segmentation.png"
    write_photos(tmp_path, range(4), image, mask)
    for number in range(4):
        superpixels = photo(number, (2, 3)).repeat(10, 0).repeat(8, 1)
        save(tmp_path / image.format(number).replace(".jpg", "_superpixels.png"), superpixels)
    assert_refused(tmp_path, "superpixels", "Part1_GroundTruth_segmentation", "--masks")
    for name in ("Part1_GroundTruth_segmentation", "groundtruth"):
        assert_masks(load_own(tmp_path, masks=name), range(4))


def test_kvasir_seg(tmp_path):
    for seed, name in enumerate(["cju0qkwl35piu", "cju0qoxqj9q6s", "cju0qx73cjw57"]):
        save(tmp_path / f"Kvasir-SEG/images/{name}.jpg", photo(seed))
        mask = np.dstack([blocks(seed, labels=[255])] * 3)
        save(tmp_path / f"Kvasir-SEG/masks/{name}.jpg", mask, quality=90)
    (tmp_path / "Kvasir-SEG/kavsir_bboxes.json").write_text("{}")
    assert_masks(load_own(tmp_path), range(3))


def test_cvc_clinicdb(tmp_path):
    write_photos(tmp_path, range(1, 5), "Original/{}.tif", "Ground Truth/{}.tif")
    assert_masks(load_own(tmp_path), range(4))


def test_drive(tmp_path):
    write_photos(
        tmp_path, ["01", "02"], "test/images/{}_test.tif", "test/1st_manual/{}_manual1.gif"
    )
    image = "training/images/{}_training.tif"
    write_photos(tmp_path, [21, 22], image, "training/1st_manual/{}_manual1.gif", 2)
    others = ["test/2nd_manual/0{}_manual2", "test/mask/0{}_test_mask"]
    for name in [*others, "training/mask/2{}_training_mask"]:
        for number in (1, 2):
            save(tmp_path / f"{name.format(number)}.gif", blocks(4, labels=[255, 255]))
    assert_refused(tmp_path, "1st_manual", "2nd_manual", "_mask.gif", "--masks")
    data = load_own(tmp_path, masks="1st_manual")
    assert_masks(data, range(4))
    assert sides(data) == ("given", 2, 0, 2)
    assert_masks(load_own(tmp_path / "training", masks="manual"), [2, 3])
    assert_refused(tmp_path, "'3rd'", "1st_manual", masks="3rd")


def test_busi(tmp_path):
    for seed, kind in [(0, "benign"), (2, "malignant"), (4, "normal")]:
        name = f"{kind}/{kind} ({{}})"
        write_photos(tmp_path, [1, 2], f"{name}.png", f"{name}_mask.png", seed, [255 * (seed < 4)])
    save(tmp_path / "benign/benign (1)_mask_1.png", blocks(0, labels=[0, 255]))
    data = load_own(tmp_path)
    np.testing.assert_array_equal(data.truth(0).label, blocks(0, labels=[1, 1]))
    assert data.positive.tolist() == [True] * 4 + [False] * 2
    assert (data.summary.patients, data.patient.tolist()) == (None, [*range(6)])
    classified = load_own(tmp_path, task="classification")
    assert classified.summary.class_names == ["benign", "malignant", "normal"]
    assert classified.category.tolist() == [0, 0, 1, 1, 2, 2]


def test_pascal_voc(tmp_path):
    names = [f"2007_00003{number}" for number in range(6)]
    write_photos(tmp_path, names, "JPEGImages/{}.jpg", None)
    palette = np.random.default_rng(0).integers(1, 256, 768, np.uint8)
    palette[:3] = 0
    for seed, name in enumerate(names[:4]):
        for folder, labels in {"Class": (8, 15, 255), "Object": (1, 2, 255)}.items():
            mask = Image.fromarray(blocks(seed, labels=labels))
            mask.putpalette(palette.tobytes())
            save(tmp_path / f"Segmentation{folder}/{name}.png", mask)
    lists = {"Segmentation/train": names[:3], "Segmentation/val": names[3:4]}
    lists |= {"Segmentation/trainval": names[:4], "Main/train": names[3:], "Main/val": names[:3]}
    for name, listed in lists.items():
        (tmp_path / "ImageSets" / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / f"ImageSets/{name}.txt").write_text("\n".join(listed))
    assert_refused(tmp_path, "SegmentationClass", "SegmentationObject", "--masks")
    assert_refused(tmp_path, "--ignore-label", masks="Class")
    data = load_own(tmp_path, masks="SegmentationClass", ignore_label=255)
    assert_masks(data, range(4), (1, 2, IGNORED))
    assert data.summary.class_names == ["background", "label 8", "label 15"]
    assert sides(data) == ("given", 3, 0, 1)


def test_camvid_in_colour(tmp_path):
    colours = np.array([(0, 0, 0), *((64 * (n % 4), 64 * (n // 4), 192) for n in range(11))], "u1")
    label = np.arange(12).repeat(4)[None].repeat(20, 0)
    for number in range(3):
        save(tmp_path / f"701_StillsRaw_full/0001TP_00{number}.png", photo(number, (20, 48)))
        save(tmp_path / f"LabeledApproved_full/0001TP_00{number}_L.png", colours[label])
    data = load_own(tmp_path, ignore_label=0)
    names = np.array([*data.summary.class_names, *["void"] * 244])[data.truth(0).label[0, ::4]]
    assert names.tolist() == ["void", *(f"colour #{bytes(c).hex()}" for c in colours[1:])]


def test_camvid_as_segnets_authors_saved_it(tmp_path):
    for seed, part in [(0, "test"), (2, "train"), (4, "val")]:
        names = [f"0016E5_0{seed}", f"Seq05VD_f0{seed}"]
        write_photos(tmp_path, names, part + "/{}.png", part + "annot/{}.png", seed, (1, 2, 11))
        lines = [f"/SegNet/CamVid/{part}/{n}.png /SegNet/CamVid/{part}annot/{n}.png" for n in names]
        (tmp_path / f"{part}.txt").write_text("\n".join(lines))
    data = load_own(tmp_path, ignore_label=11)
    assert_masks(data, range(6), (1, 2, IGNORED))
    assert sides(data) == ("given", 2, 2, 2)


def test_btcv(tmp_path):
    images, mask = ["Training/img/img000{}.nii.gz"], "Training/label/label000{}.nii.gz"
    write_scans(tmp_path, [1, 2, 3], images, mask, (1, 2, 13), offset=-1000)
    write_scans(tmp_path, [1, 2], ["Testing/img/img006{}.nii.gz"], None, seed=3)
    data = load_own(tmp_path, dims=3)
    assert_masks(data, range(3), (1, 2, 3), VOLUME)
    assert "percentiles" in data.summary.normalisation
    assert (data.summary.has_given_split, data.summary.patients) == (False, 3)
    assert load_own(tmp_path).summary.task == "segmentation"


def test_acdc(tmp_path):
    for seed, part, patient in [(0, "testing", 101), (2, "training", 1), (4, "training", 2)]:
        name = f"{part}/patient{patient:03}/patient{patient:03}"
        frames = ["frame01", f"frame1{seed}"]
        write_scans(
            tmp_path, frames, [name + "_{}.nii.gz"], name + "_{}_gt.nii.gz", (1, 2, 3), seed
        )
        save_volume(
            tmp_path / f"{name}_4d.nii.gz", nibabel.Nifti1Image(mr(0, (24, 20, 6, 3)), AFFINE)
        )
    data = load_own(tmp_path, dims=3)
    assert_masks(data, range(6), (1, 2, 3), VOLUME)
    assert data.patient.tolist() == [2, 2, 0, 0, 1, 1]
    assert (sides(data), data.summary.channels) == (("given", 4, 0, 2), 1)


@pytest.mark.parametrize(
    ("name", "channels"),
    [
        ("BraTS20_Training_00{0}/BraTS20_Training_00{0}_", ["flair", "t1", "t1ce", "t2"]),
        ("HGG/Brats18_2013_{0}_1/Brats18_2013_{0}_1_", ["flair", "t1", "t1ce", "t2"]),
        ("BraTS-GLI-0000{0}-000/BraTS-GLI-0000{0}-000-", ["t1c", "t1n", "t2f", "t2w"]),
    ],
)
def test_brats(tmp_path, name, channels):
    images = [f"{name}{channel}.nii.gz" for channel in channels]
    write_scans(tmp_path, [1, 2, 3], images, f"{name}seg.nii.gz", (1, 2, 4))
    data = load_own(tmp_path, dims=3)
    assert_masks(data, range(3), (1, 2, 3), VOLUME)
    assert data.summary.class_names == ["background", "label 1", "label 2", "label 4"]
    assert (data.summary.patients, ", ".join(channels) in notes_of(data)) == (3, True)
    for channel in range(4):
        scan = mr([2, channel])
        found = data.sample("image", 2)[..., channel]
        np.testing.assert_allclose(found, (scan - scan.mean()) / scan.std(), atol=4e-3)
    (tmp_path / images[1].format(2)).unlink()
    assert_refused(tmp_path, "Give every case the same channels")


def test_the_decathlons_4d_files(tmp_path):
    for seed in range(3):
        both = np.stack([np.asarray(as_nifti(mr([seed, c])).dataobj) for c in range(2)], -1)
        save_volume(
            tmp_path / f"imagesTr/prostate_0{seed}.nii.gz", nibabel.Nifti1Image(both, AFFINE)
        )
        save_volume(
            tmp_path / f"labelsTr/prostate_0{seed}.nii.gz", as_nifti(blocks(seed, VOLUME, (1, 2)))
        )
    write_scans(tmp_path, [8], ["imagesTs/prostate_0{}.nii.gz"], None)
    (tmp_path / "imagesTr/._prostate_00.nii.gz").write_bytes(b"\0")
    described = {"modality": {0: "T2", 1: "ADC"}, "labels": {0: "background", 1: "PZ", 2: "TZ"}}
    (tmp_path / "dataset.json").write_text(json.dumps(described))
    data = load_own(tmp_path)
    assert (data.summary.class_names, data.summary.channels) == (["background", "PZ", "TZ"], 2)
    scan = mr([1, 1])
    expected = ((scan - scan.mean()) / scan.std())[2]
    np.testing.assert_allclose(data.sample("image", 6 + 2)[..., 1], expected, atol=4e-3)


def test_nnunets_channels_and_regions(tmp_path):
    images = [f"imagesTr/BraTS_000{{}}_000{channel}.nii.gz" for channel in range(2)]
    write_scans(tmp_path, range(3), images, "labelsTr/BraTS_000{}.nii.gz", (1, 2, 4))
    labels = {"background": 0, "whole tumor": [1, 2, 4], "core": [2, 4], "enhancing": 4}
    described = {"channel_names": {0: "T1", 1: "noNorm"}, "labels": labels}
    (tmp_path / "dataset.json").write_text(json.dumps(described))
    data = load_own(tmp_path, dims=3)
    assert data.summary.regions == {"whole tumor": [1, 2, 3], "core": [2, 3], "enhancing": [3]}
    assert data.summary.class_names == ["background", "label 1", "label 2", "enhancing"]
    np.testing.assert_array_equal(data.sample("image", 1)[..., 1], mr([1, 1]).astype(np.float16))


@pytest.mark.parametrize(
    ("image", "mask"),
    [
        ("Case0{}.mhd", "Case0{}_segmentation.mhd"),
        ("0RZDK{}/lgemri.nrrd", "0RZDK{}/laendo.nrrd"),
        ("images/{}.mha", "labels/{}.nii.gz"),
        ("images/{}.nhdr", "labels/{}.nrrd"),
    ],
)
def test_nrrd_and_metaimage_lie_as_nifti_does(tmp_path, image, mask):
    write_scans(tmp_path / "a", range(3), ["images/{}.nii"], "masks/{}.nii", (1, 2))
    for number in range(3):
        for folder, name in {"images": image, "masks": mask}.items():
            target = tmp_path / "b" / name.format(number)
            target.parent.mkdir(parents=True, exist_ok=True)
            scan = SimpleITK.ReadImage(tmp_path / f"a/{folder}/{number}.nii")
            SimpleITK.WriteImage(SimpleITK.DICOMOrient(scan, "PIL"), target)
    key = load_own(tmp_path / "a").summary.key
    assert load_own(tmp_path / "b").summary.key == key
    voxels = tmp_path / "b" / image.format(0).replace(".mhd", ".raw").replace(".nhdr", ".raw")
    voxels.write_bytes(voxels.read_bytes()[:-4] + bytes(4))
    assert load_own(tmp_path / "b").summary.key != key
    voxels.write_bytes(voxels.read_bytes()[:-1000])
    assert_refused(tmp_path / "b", image.format(0), "truncated")


def test_folders_of_any_name_are_told_apart_by_what_they_hold(tmp_path):
    names = ["ant", "bee", "cat", "dog"]
    write_photos(tmp_path, names, "zzz/{}.png", "aaa/{}.png", labels=(1, 2))
    save(tmp_path / "aaa/dog.png", np.zeros((20, 24), np.uint8))
    data = load_own(tmp_path)
    np.testing.assert_array_equal(data.sample("image", 1), photo(1))
    assert data.positive.tolist() == [True, True, True, False]
    write_photos(tmp_path, names, "yyy/{}.png", None, seed=9)
    assert_refused(tmp_path, "yyy/ant.png", "zzz/ant.png", "Remove one")
