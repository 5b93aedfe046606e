from pathlib import Path

import pytest

from tests.data.samples import (
    BY_PATIENT,
    IMAGES,
    LESIONS,
    assert_is_the_sample,
    assert_refused,
    load,
    notes_of,
    write_slices,
    write_volumes,
)

HEADER = "image,mask,patient"
ROWS = [f"a/{i}.png,b/{i}.png,P{i // 2}" for i in range(6)]
CLEAN = "\n".join([HEADER, *ROWS]) + "\n"


def with_manifest(root, text):
    write_slices(root, "a/{i}.png", "b/{i}.png", "c/{i}.png")
    (root / "cases.csv").write_bytes(text.encode())
    return root / "cases.csv"


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        CLEAN.replace(",", ";"),
        CLEAN.replace(",", "\t"),
        CLEAN.replace(",", " , "),
        CLEAN.replace("/", "\\"),
        CLEAN.replace("\n", ",,\n\n"),
        CLEAN.replace("P0", "p0", 1),
        CLEAN.replace("P1", '"P1, Jo"'),
        CLEAN.replace(HEADER, "Image Path,label_file,Patient No."),
        CLEAN.replace("P1", "P1\u00a0b\u200b", 1).replace("P1\n", "P1 b\n"),
        CLEAN.replace("\n", ",\n").replace("patient,", "patient,lung"),
        "Our cases\n\n" + CLEAN,
        "\n".join([HEADER, *reversed(ROWS)]),
        "\n".join([HEADER, *ROWS[:3], HEADER, *ROWS[3:]]),
    ],
    ids=range(15),
)
def test_manifests_as_people_save_them(tmp_path, text):
    assert_is_the_sample(load(with_manifest(tmp_path, text)), patients=BY_PATIENT)


def test_a_manifest_is_found_in_its_folder_from_anywhere(tmp_path, monkeypatch):
    rows = [f"{tmp_path}/a/{i}.png,./b/{i}.png,c/{i}.png,s{i},{i // 2},70" for i in range(6)]
    with_manifest(tmp_path, "\n".join(["image,mask,lung,scan,patient,age", *rows]))
    monkeypatch.chdir(tmp_path / "a")
    data = load(Path(".."))
    assert_is_the_sample(data, lungs=True, patients=BY_PATIENT)
    assert data.summary.scans == 6
    assert "['age'] were not used" in notes_of(data)
    assert "Left out" not in notes_of(data)


def test_images_that_a_folders_manifest_omits_are_counted(tmp_path):
    write_slices(tmp_path)
    (tmp_path / "cases.csv").write_text("image,mask\nimages/0.png,masks/0.png\n")
    assert "5 image(s) that the manifest does not list" in notes_of(load(tmp_path))


def test_volumes_of_one_name_in_different_folders_are_different_patients(tmp_path):
    write_volumes(write_volumes(tmp_path, "{}/t0.nii", IMAGES), "{}/roi.nii", LESIONS)
    rows = [f"{patient}/t0.nii,{patient}/roi.nii" for patient in range(3)]
    (tmp_path / "cases.csv").write_text("\n".join(["image,mask", *rows]))
    assert_is_the_sample(load(tmp_path / "cases.csv"), patients=BY_PATIENT)


@pytest.mark.parametrize(
    ("text", "parts"),
    [
        (CLEAN.replace("b/2", "b/9"), ["line 4", "'b/9.png' does not exist", "relative to"]),
        (CLEAN.replace("P1", "", 1), ["line 4", "patient is missing", "Fill it in"]),
        (CLEAN.replace("P1", "N/A"), ["line 4", "patient is missing"]),
        (CLEAN.replace("P1", "#REF!"), ["line 4", "patient is missing"]),
        (CLEAN.replace("P1", "Doe, Jo"), ["line 4", "more cells", "quotes"]),
        (CLEAN.replace("P0", '"P\n0"').replace("b/2", "b/9"), ["line 6"]),
        (CLEAN + "./" + ROWS[0], ["lines 2 and 8", "Remove one"]),
        (CLEAN.replace("patient", "Image"), ["two columns", "Rename"]),
        ("\n".join(ROWS), ["no header", "image and mask"]),
        (HEADER, ["no rows"]),
        ("", ["no header"]),
    ],
    ids=range(11),
)
def test_faulty_manifests(tmp_path, text, parts):
    manifest = with_manifest(tmp_path, text)
    assert_refused(manifest, manifest, *parts)


def test_two_manifests_are_not_chosen_between(tmp_path):
    (tmp_path / "more.csv").write_text(with_manifest(tmp_path, CLEAN).read_text())
    assert_refused(tmp_path, "cases.csv and more.csv", "--data")


@pytest.mark.parametrize(
    ("name", "header", "row"),
    [
        ("{i}.png", "file,patient", "{i}.png,{p}"),
        ("{i}.png", "filename,label,subject", "{i},covid,{p}"),
        ("v{p}/{z}.png", "image,patient", "images/v{p}/{z}.png,{p}"),
        ("s{i}_z0.png", "scan,patient", "s{i},{p}"),
        ("s{i}/0.png", "scan,patient", "s{i},{p}"),
    ],
)
def test_an_index_gives_the_patients(tmp_path, name, header, row):
    write_slices(tmp_path, f"images/{name}", f"masks/{name}")
    rows = [row.format(i=i, p=i // 2, z=i % 2) for i in range(6)]
    (tmp_path / "index.csv").write_text("\n".join([header, *rows]))
    assert_is_the_sample(load(tmp_path), patients=BY_PATIENT)
    (tmp_path / "index.csv").write_text("\n".join([header, *rows[1:]]))
    assert_refused(tmp_path, tmp_path / "index.csv", "exactly once", "Add or remove a row")


def test_swapped_columns_are_refused(tmp_path):
    header, rows = CLEAN.split("\n", 1)
    swapped = header.replace("image", "@").replace("mask", "image").replace("@", "mask")
    assert_refused(with_manifest(tmp_path, f"{swapped}\n{rows}"), "swapped")
