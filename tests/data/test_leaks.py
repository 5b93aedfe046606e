"""No patient, and no picture, lies on both sides of a split."""

import numpy as np
import pytest

from fambench.data.discovery.layout import find_cases
from fambench.data.splits import make_splits
from fambench.errors import InputError
from fambench.records.data import Reading
from tests.data.samples import (
    BY_PATIENT,
    IMAGES,
    LESIONS,
    as_nifti,
    assert_is_the_sample,
    assert_refused,
    blocks,
    load,
    load_own,
    mr,
    notes_of,
    photo,
    save,
    save_volume,
    write_photos,
    write_slices,
    write_volumes,
)

PEOPLE = ["anna", "bob", "cy", "dee"]


def people_found(root, pattern, occasions):
    """The people of each unit, where each has one image on each occasion."""
    who = {}
    for seed, (number, occasion) in enumerate(np.ndindex(4, 2)):
        name = pattern.format(n=number + 1, who=PEOPLE[number], o=occasions[occasion])
        is_volume = name.endswith(".nii")
        label = blocks(number, (2, 20, 24) if is_volume else (20, 24))
        for folder, content in {"images": mr(seed, label.shape), "masks": label}.items():
            if is_volume:
                save_volume(root / folder / name, as_nifti(content))
            else:
                save(root / folder / name, photo(seed) if folder == "images" else label)
    data = load_own(root)
    for index, unit in enumerate(data.patient):
        who.setdefault(unit, set()).add(data.truth(index).label.argmax() // 24 - 2)
    assert data.summary.patients == len(who)
    return sorted(map(sorted, who.values()))


@pytest.mark.parametrize(
    ("pattern", "occasions"),
    [
        ("case_00{n}_{o}_z1.png", ["scan1", "scan2"]),
        ("case_00{n}_{o}.nii", ["anything", "else"]),
        ("{who}_{o}.nii", ["scan1", "scan_2"]),
        ("{who}_{o}.nii", ["baseline", "follow-up"]),
        ("{who}_{o}.nii", ["2020-01-31", "20210501"]),
        ("{o}/case_00{n}_z1.png", ["baseline", "followup"]),
        ("{o}/case_00{n}_z1.png", ["spring", "autumn"]),
        ("{o}/{who}_z1.png", ["visit1", "visit2"]),
        ("{o}/{who}/1.png", ["pre", "post"]),
        ("{o}/{who}.nii", ["scan1", "scan2"]),
        ("{o}/patient{n}/1.png", ["spring", "autumn"]),
        ("{o}/{who}.png", ["baseline", "followup"]),
        ("{who}/{o}/1.png", ["spring", "autumn"]),
        ("{who}/case_{o}_z1.png", ["1", "2"]),
        ("patient{o}{n}_z1.png", ["", "_00"]),
        ("{o}_subject{n}_a.png", ["2020", "2021"]),
        ("sub-0{n}_ses-{o}_T1w.nii", ["a", "b"]),
        ("BraTS-GLI-0000{n}-{o}.nii", ["000", "001"]),
        ("Image_0{n}{o}.png", ["L", "R"]),
        ("{who}_{o}.png", ["left", "right"]),
        ("video{n}_frame{o}.png", ["1", "2"]),
    ],
)
def test_a_patients_images_are_one_unit(tmp_path, pattern, occasions):
    assert people_found(tmp_path, pattern, occasions) == [[0], [1], [2], [3]]


def test_names_that_could_be_read_in_two_ways_are_asked_about(tmp_path):
    with pytest.raises(InputError, match=r"under both 'autumn' and 'spring'.*image and patient"):
        people_found(tmp_path, "{o}/{who}/1.png", ["spring", "autumn"])
    rows = [f"images/{o}/{who}/1.png,{who}" for who in PEOPLE for o in ("spring", "autumn")]
    (tmp_path / "index.csv").write_text("\n".join(["image,patient", *rows]))
    assert people_found(tmp_path, "{o}/{who}/1.png", ["spring", "autumn"]) == [[0], [1], [2], [3]]


@pytest.mark.parametrize("name", ["study_000{}.nii", "scan{}.nii", "covid_ct_{}.nii"])
def test_numbered_scans_of_no_one_are_patients(tmp_path, name):
    write_volumes(write_volumes(tmp_path, f"images/{name}", IMAGES), f"masks/{name}", LESIONS)
    assert_is_the_sample(load(tmp_path), patients=BY_PATIENT)


@pytest.mark.parametrize("is_manifest", [False, True])
@pytest.mark.parametrize(
    ("column", "cell"),
    [
        ("volume", lambda i: 10.5 + i),
        ("SeriesNumber", lambda i: 2 + i % 2),
        ("scan", lambda i: f"s{i}"),
        ("case", lambda i: f"c{i}"),
    ],
)
def test_a_column_that_names_no_patients_does_not_overrule_names(
    tmp_path, column, cell, is_manifest
):
    write_slices(tmp_path, "images/patient{p}_z{z}.png", "masks/patient{p}_z{z}.png")
    rows = [["file", "mask", column]]
    for i in range(6):
        rows.append([f"{kind}/patient{i // 2}_z{i % 2}.png" for kind in ("images", "masks")])
        rows[-1].append(str(cell(i)))
    lines = [",".join(row if is_manifest else row[::2]) for row in rows]
    (tmp_path / "table.csv").write_text("\n".join(lines))
    assert_is_the_sample(load(tmp_path), patients=BY_PATIENT)


def test_ids_that_read_alike_are_one_patient(tmp_path):
    ids = ["1", "01", "2.0", "2.00E+00", "P-3", "p_03"]
    rows = [f"{index}.png,{each}" for index, each in enumerate(ids)]
    (write_slices(tmp_path) / "index.csv").write_text("\n".join(["image,patient", *rows]))
    data = load(tmp_path)
    assert_is_the_sample(data, patients=BY_PATIENT)
    assert "table's patient column" in data.summary.id_source


@pytest.mark.parametrize("task", ["lung-ct", "segmentation"])
@pytest.mark.parametrize("by", ["auto", "patient", "slice"])
def test_identical_pictures_stay_together_whatever_their_names_and_formats(tmp_path, task, by):
    write_slices(tmp_path)
    write_slices(tmp_path, "images/copy{i}.tif", "masks/copy{i}.png", as_image=np.float32)
    data = load(tmp_path, task=task)
    for split in make_splits(data, by, folds=3):
        assert set(split.train % 6).isdisjoint(split.test % 6)
    assert data.patient.tolist() == ([0] * 12 if task == "lung-ct" else [*range(6)] * 2)


@pytest.mark.parametrize("dims", [2, 3])
def test_scans_that_share_a_slice_are_one_patient_unless_it_is_blank(tmp_path, dims):
    images = np.stack([mr(seed) for seed in range(4)])
    labels = np.zeros(images.shape, np.uint8)
    labels[:, 3] = blocks(0)
    images[:, 0] = 0
    images[:, 1] = np.where(blocks(1), -1024, -2000)
    images[3, 5] = images[1, 2]
    for name, image, label in zip(PEOPLE, images, labels, strict=True):
        save_volume(tmp_path / f"images/{name}.nii", as_nifti(image))
        save_volume(tmp_path / f"masks/{name}.nii", as_nifti(label))
    data = load_own(tmp_path, dims=dims)
    assert data.patient.tolist() == np.repeat([0, 1, 2, 1], 6 if dims == 2 else 1).tolist()
    assert data.summary.patients == 3
    assert "1 patient(s) share an identical picture" in notes_of(data)


def test_ids_that_only_some_names_give_still_keep_their_images_together(tmp_path):
    data = load_own(write_photos(tmp_path, ["a", "b", "patient1_x", "patient1_y"]))
    assert (data.summary.patients, data.patient.tolist()) == (None, [0, 1, 2, 2])


def test_links_lead_to_no_second_copy(tmp_path):
    root = write_slices(tmp_path / "data")
    write_slices(tmp_path / "neighbour")
    for link, target in {"self": ".", "images/up": "..", "all": "..", "a": "images"}.items():
        (root / link).symlink_to(target)
    assert_is_the_sample(load(root))


def test_a_linked_folder_is_followed(tmp_path):
    write_slices(tmp_path, "elsewhere/{i}.png", "data/masks/{i}.png")
    (tmp_path / "data/images").symlink_to("../elsewhere")
    assert len(find_cases(tmp_path / "data", Reading()).cases) == 6


def test_an_index_that_contradicts_itself_is_refused(tmp_path):
    rows = [f"{index}.png,{index}" for index in range(6)]
    (write_slices(tmp_path) / "index.csv").write_text(
        "\n".join(["image,patient", *rows, "0.png,9"])
    )
    assert_refused(tmp_path, "0.png", "exactly once")
