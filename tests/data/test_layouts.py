import json

import numpy as np
import pytest

from fambench.data.discovery.layout import find_cases
from fambench.records.data import Reading
from tests.data.samples import (
    BY_PATIENT,
    IMAGES,
    LESIONS,
    LUNGS,
    assert_is_the_sample,
    hounsfield,
    lesions_of,
    load,
    lungs_of,
    notes_of,
    save,
    write_nnunet,
    write_slices,
    write_volumes,
)

SCANS = ["coronacases_001", "radiopaedia_10_85902_1", "radiopaedia_10_85902_3"]
KAGGLE_SCANS = [
    "coronacases_org_001",
    "radiopaedia_org_covid-19-pneumonia-10_85902_1-dcm",
    "radiopaedia_org_covid-19-pneumonia-10_85902_3-dcm",
]
TWO_PATIENTS = [0, 0, 1, 1, 1, 1]
SIDED_LUNGS = (LUNGS * np.where(np.arange(48) < 24, 2, 1)).astype(np.uint8)
COMBINED = np.where(LESIONS, np.uint8(3), SIDED_LUNGS)


@pytest.mark.parametrize(
    ("image", "mask"),
    [
        ("images/{i}.png", "masks/{i}.png"),
        ("Images/{i}.PNG", "Labels/{i}.Png"),
        ("imgs/{i}.tif", "annotations/{i}.png"),
        ("CT/{i}.TIFF", "Ground Truth/{i}.bmp"),
        ("frames/{i}.png", "infection masks/{i}.png"),
        ("images/{i}.png", "masks/{i}_mask.png"),
        ("images/{i}.png", "images/{i}_mask.png"),
        ("images/img_{i}.png", "masks/mask_{i}.png"),
        ("images/image{i}.png", "labels/label{i}.png"),
        ("images/img_{i}.png", "masks/img_{i}_mask.png"),
        ("images/ct_{i}.png", "masks/seg_{i}.png"),
        ("images/seg_{i}.png", "masks/seg_{i}.png"),
        ("images/lung_{i}.png", "masks/lung_{i}.png"),
        ("images/slice_{i}.png", "gt/slice_{i}.png"),
        ("images/größe {i}.v2.png", "masks/größe {i}.v2.png"),
        ("{i}.png", "{i}_mask.png"),
        ("{i}.png", "masks/{i}.png"),
        ("{i}-image.png", "{i}-seg.png"),
        ("image_{i}.png", "image_{i}_gt.png"),
        ("export/train_images/{i}.png", "export/train_masks/{i}.png"),
        ("imagesTr/case_{i}_0000.png", "labelsTr/case_{i}.png"),
    ],
)
def test_slices_without_patient_ids(tmp_path, image, mask):
    assert_is_the_sample(load(write_slices(tmp_path, image, mask)))


@pytest.mark.parametrize(
    ("image", "mask"),
    [
        ("images/anna{p}/{z}.png", "masks/anna{p}/{z}.png"),
        ("{p}/images/{z}.png", "{p}/masks/{z}.png"),
        ("{p}/{z}.png", "{p}/{z}_mask.png"),
        ("images/s{p}_z00{z}.png", "masks/s{p}_z00{z}.png"),
        ("images/Patient{p}_{z}.png", "masks/Patient{p}_{z}.png"),
        ("images/case_{p}_slice_{z}.png", "masks/case_{p}_slice_{z}_mask.png"),
        ("images/patient{p}_scan{z}_z0.png", "masks/patient{p}_scan{z}_z0.png"),
        ("images/patient{p}_visit{z}/0.png", "masks/patient{p}_visit{z}/0.png"),
        ("images/{p}/visit{z}/0.png", "masks/{p}/visit{z}/0.png"),
    ],
)
def test_patients_from_folders_and_names(tmp_path, image, mask):
    assert_is_the_sample(load(write_slices(tmp_path, image, mask)), patients=BY_PATIENT)


@pytest.mark.parametrize("name", ["site{z}/patient{i}/0.png", "site{z}/patient{i}_z0.png"])
def test_a_hospital_is_not_taken_for_a_patient(tmp_path, name):
    data = load(write_slices(tmp_path, f"images/{name}", f"masks/{name}"))
    assert data.summary.patients == 6


def test_train_and_test_folders_are_no_patients(tmp_path):
    write_slices(tmp_path, "{z}/images/{p}.png", "{z}/masks/{p}.png")
    (tmp_path / "0").rename(tmp_path / "test")
    (tmp_path / "1").rename(tmp_path / "train")
    data = load(tmp_path)
    np.testing.assert_array_equal(lesions_of(data), LESIONS[[0, 2, 4, 1, 3, 5]])
    assert data.summary.patients is None
    assert data.summary.has_given_split


@pytest.mark.parametrize(
    ("mask", "lung"),
    [
        ("infection_mask/{i}.png", "lung_mask/{i}.png"),
        ("masks/{i}.png", "lungs/{i}.png"),
        ("masks/lesion/{i}.png", "masks/lung/{i}.png"),
        ("masks/{i}_lesion.png", "masks/{i}_lung.png"),
        ("{i}_mask.png", "{i}_lung_mask.png"),
    ],
)
def test_supplied_lungs_blank_the_image(tmp_path, mask, lung):
    assert_is_the_sample(load(write_slices(tmp_path, mask=mask, lung=lung)), lungs=True)


def test_stray_files_change_nothing(tmp_path):
    write_slices(tmp_path)
    strays = ".DS_Store", "images/._0.png", "masks/Thumbs.db", "__MACOSX/images/0.png", "ReadMe.txt"
    for stray in (*strays, "images/.ipynb_checkpoints/0-checkpoint.png", "~$index.csv"):
        (tmp_path / stray).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / stray).write_bytes(b"\0\xff")
    data = load(tmp_path)
    assert_is_the_sample(data)
    assert data.summary.notes == []


def test_whatever_is_left_out_is_counted(tmp_path):
    save(write_slices(tmp_path) / "overview.png", IMAGES[0])
    (tmp_path / "images/7.npy").touch()
    (tmp_path / "people.csv").write_text("id,who\n0.png,a\n")
    data = load(tmp_path)
    assert_is_the_sample(data)
    assert notes_of(data).count("Left out: 1 ") == 3


def test_zenodo_mixes_hounsfield_and_windowed_scans(tmp_path):
    folder = "COVID-19-CT-Seg_20cases/{}.nii.gz"
    write_volumes(tmp_path, folder, IMAGES, SCANS)
    write_volumes(tmp_path, folder, hounsfield(IMAGES[[0, 1] * 3]), SCANS[:1] * 3)
    write_volumes(tmp_path, "Infection_Mask/{}.nii.gz", LESIONS, SCANS)
    write_volumes(tmp_path, "Lung_Mask/{}.nii.gz", SIDED_LUNGS, SCANS)
    write_volumes(tmp_path, "Lung_and_Infection_Mask/{}.nii.gz", COMBINED, SCANS)
    for intensity in ("auto", "hu"):
        data = load(tmp_path, intensity=intensity)
        assert_is_the_sample(data, lungs=True, patients=TWO_PATIENTS)
        assert data.summary.scans == 3


@pytest.mark.parametrize("with_metadata", [True, False])
def test_kaggle(tmp_path, with_metadata):
    write_volumes(tmp_path, "ct_scans/{}.nii", hounsfield(IMAGES), KAGGLE_SCANS)
    masks = {
        "lung_mask": SIDED_LUNGS,
        "infection_mask": LESIONS,
        "lung_and_infection_mask": COMBINED,
    }
    for folder, stack in masks.items():
        write_volumes(tmp_path, folder + "/{}.nii", stack, SCANS)
    if with_metadata:
        rows = [["ct_scan", *masks]]
        for ct, scan in zip(KAGGLE_SCANS, SCANS, strict=True):
            files = [f"ct_scans/{ct}", *(f"{folder}/{scan}" for folder in masks)]
            rows.append([f"../input/covid19-ct-scans/{file}.nii" for file in files])
        (tmp_path / "metadata.csv").write_text("\n".join(map(",".join, rows)))
    data = load(tmp_path)
    assert_is_the_sample(data, lungs=True, patients=TWO_PATIENTS)
    assert ("Left out: 3 file(s)" in notes_of(data)) != with_metadata  # the combined masks


def test_kaggles_own_metadata_gives_18_patients(tmp_path, shared_data):
    text = (shared_data / "covid20-kaggle-metadata.csv").read_text()
    (tmp_path / "metadata.csv").write_text(text)
    for cell in ",".join(text.split()[1:]).split(","):
        path = tmp_path / cell.removeprefix("../input/covid19-ct-scans/")
        path.parent.mkdir(exist_ok=True)
        path.touch()
    listed = find_cases(tmp_path, Reading()).cases
    (tmp_path / "metadata.csv").unlink()
    assert set(find_cases(tmp_path, Reading()).cases) == set(listed)
    assert (len(listed), len({case.patient for case in listed})) == (20, 18)


def test_combined_masks_alone(tmp_path):
    write_volumes(tmp_path, "ct_scans/{}.nii", IMAGES)
    write_volumes(tmp_path, "lung_and_infection_mask/{}.nii", COMBINED)
    assert_is_the_sample(load(tmp_path), lungs=True, patients=BY_PATIENT)


@pytest.mark.parametrize(
    ("image", "mask"),
    [
        ("imagesTr/lung_00{}_0000.nii.gz", "labelsTr/lung_00{}.nii.gz"),
        ("imagesTr/lung_00{}.nii.gz", "labelsTr/lung_00{}.nii.gz"),
        ("images/{}.NII.GZ", "masks/{}.NII"),
        ("Train/volume-covid19-A-000{}_ct.nii.gz", "Train/volume-covid19-A-000{}_seg.nii.gz"),
        ("volume-{}.nii", "segmentation-{}.nii"),
        ("case_{}/imaging.nii.gz", "case_{}/segmentation.nii.gz"),
    ],
)
def test_volume_layouts(tmp_path, image, mask):
    write_volumes(tmp_path, image, hounsfield(IMAGES))
    assert_is_the_sample(load(write_volumes(tmp_path, mask, LESIONS)), patients=BY_PATIENT)


def test_unlabelled_test_images_are_left_out_aloud(tmp_path):
    write_volumes(write_nnunet(tmp_path), "imagesTs/lung_9{}_0000.nii.gz", IMAGES)
    data = load(tmp_path)
    assert_is_the_sample(data, patients=BY_PATIENT)
    assert "Left out: 3 file(s)" in notes_of(data)


@pytest.mark.parametrize(
    "labels",
    [
        {"0": "background", "1": "left lung", "2": "Lung_R", "3": "infection"},
        {"background": 0, "lung_upper_lobe_left": 1, "right lung": 2, "lung tumour": 3},
        {"background": 0, "lungs": [1, 2, 3], "lesion": [3]},
    ],
)
def test_dataset_json_tells_lungs_from_lesions(tmp_path, labels):
    write_nnunet(tmp_path, labels=COMBINED)
    (tmp_path / "dataset.json").write_text(json.dumps({"labels": labels}))
    assert_is_the_sample(load(tmp_path), lungs=True, patients=BY_PATIENT)


def test_lesions_that_are_not_chosen_leave_no_hole_in_the_lungs(tmp_path):
    labels = COMBINED.copy()
    labels[:, 20:25, 30:35] = 4
    write_nnunet(tmp_path, labels=labels)
    meanings = {"left lung": 1, "right lung": 2, "ground glass": 3, "consolidation": 4}
    (tmp_path / "dataset.json").write_text(json.dumps({"labels": meanings}))
    data = load(tmp_path, lesion_labels=[3])
    np.testing.assert_array_equal(lungs_of(data), LUNGS)
    np.testing.assert_array_equal(lesions_of(data), LESIONS)
