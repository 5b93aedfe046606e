"""Folders and tables that are untidy in ordinary ways, and damaged files."""

import gzip
import json
import shutil
import unicodedata

import nibabel
import numpy as np
import pytest
import tifffile

from fambench.data import threads
from fambench.storage.outputs import OutputFolder
from tests.data.samples import (
    BY_PATIENT,
    IMAGES,
    LESIONS,
    assert_is_the_sample,
    assert_refused,
    load,
    notes_of,
    photo,
    save,
    white,
    write_slices,
)

NAMES = "images/Zoë{p}_z{z}.png", "masks/Zoë{p}_z{z}.png"
FILES = [",".join(name.format(p=i // 2, z=i % 2) for name in NAMES) for i in range(6)]


@pytest.mark.parametrize(
    "content",
    [
        "Hôpital;Année\nLyon;2020\n".encode("cp1252"),
        b"patient_id,age,volume\n1,50,23.5\n",
        b"patient,subject,scan\n1,2,3,4,5\n",
        b"image,patient\nother.png,1\n",
        b"image,label\nother.png,1\n",
        bytes(range(256)),
        b"",
    ],
    ids=range(7),
)
def test_an_unrelated_table_changes_nothing(tmp_path, content):
    (write_slices(tmp_path, *NAMES) / "notes.csv").write_bytes(content)
    assert_is_the_sample(load(tmp_path), patients=BY_PATIENT)


@pytest.mark.parametrize("layout", [("images/{i}.png", "masks/{i}.png"), ("{i}.png", "{i}_gt.png")])
@pytest.mark.parametrize(
    ("name", "is_mask"),
    [
        ("label_previews/{}.png", True),
        ("masks_color/{}.png", True),
        ("previews/{}.png", False),
        ("masks/overlays/{}.png", False),
        ("figures/plot{}.png", False),
        ("{}_overlay.png", False),
    ],
)
def test_previews_are_left_out(tmp_path, layout, name, is_mask):
    write_slices(tmp_path, *layout)
    for index, (image, lesion) in enumerate(zip(IMAGES, LESIONS, strict=True)):
        base = np.zeros_like(image) if is_mask else image
        save(tmp_path / name.format(index), np.dstack([base | white(lesion), base, base]))
    data = load(tmp_path)
    assert_is_the_sample(data)
    assert "Left out: 6 file(s)" in notes_of(data)


@pytest.mark.parametrize("out", [".", "reports/data/ours"])
def test_our_own_outputs_and_cache_are_no_data(tmp_path, monkeypatch, out):
    monkeypatch.setenv("FAMBENCH_CACHE", str(tmp_path / "cache"))
    before = load(write_slices(tmp_path, "{i}.png", "{i}_mask.png"))
    picture = (tmp_path / "0.png").read_bytes()
    OutputFolder(tmp_path / out).add({"contact-sheet.png": picture, "runs.csv": b"a,b"}, print)
    assert load(tmp_path) == before


def test_accents_may_be_composed_or_not(tmp_path):
    write_slices(tmp_path, NAMES[0], unicodedata.normalize("NFD", NAMES[1]))
    assert_is_the_sample(load(tmp_path), patients=BY_PATIENT)
    (tmp_path / "cases.csv").write_text("\n".join(["image,mask", *FILES]), "utf-8")
    assert_is_the_sample(load(tmp_path / "cases.csv"), patients=BY_PATIENT)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "cp1252", "utf-16"])
def test_manifests_as_excel_encodes_them(tmp_path, encoding):
    text = "\r\n".join(["image,mask", *FILES])
    (write_slices(tmp_path, *NAMES) / "cases.csv").write_bytes(text.encode(encoding))
    assert_is_the_sample(load(tmp_path / "cases.csv"), patients=BY_PATIENT)


@pytest.mark.parametrize(
    ("titles", "cells"),
    [
        ("PatientName,PatientID", "Doe,{p}"),
        ("case,patient", "{i},{p}"),
        ("label,subject", "1,{p}"),
        ("image_id,lung,patient", "{i},left,{p}"),
        ("split,patient", "{z},{p}"),
    ],
)
def test_columns_that_resemble_ours(tmp_path, titles, cells):
    rows = [
        f"images/{i}.png,masks/{i}.png,{cells.format(i=i, p=i // 2, z=i % 2)}" for i in range(6)
    ]
    (write_slices(tmp_path) / "cases.csv").write_text("\n".join([f"image,mask,{titles}", *rows]))
    assert_is_the_sample(load(tmp_path), patients=BY_PATIENT)


@pytest.mark.parametrize("compression", [None, "lzw", "zlib"])
def test_float64_tiff(tmp_path, compression):
    write_slices(tmp_path, "images/{i}.tif")
    for index, image in enumerate(IMAGES):
        tifffile.imwrite(tmp_path / f"images/{index}.tif", image / 255, compression=compression)
    assert_is_the_sample(load(tmp_path))


def test_noise_free_drawings_are_images_where_names_say_so(tmp_path):
    write_slices(tmp_path, lung="lungs/{i}.png", as_image=lambda image: image // 50 * 50)
    assert load(tmp_path).summary.lung_masks == "supplied"


def test_a_header_that_promises_gigabytes_is_refused_before_they_are_allocated(tmp_path):
    header = nibabel.Nifti1Header()
    header.set_data_shape((2048, 2048, 500))
    header["vox_offset"] = 352
    (tmp_path / "images").mkdir()
    (tmp_path / "images/a.nii.gz").write_bytes(gzip.compress(header.binaryblock + bytes(1000)))
    shutil.copytree(tmp_path / "images", tmp_path / "masks")
    assert_refused(tmp_path, "a.nii.gz", "truncated", "more voxels than it holds")


@pytest.mark.parametrize("labels", ["{", '{"lesion": Infinity}', '{"a": 1.5}', '{"a": -1}', "[1]"])
def test_a_faulty_dataset_json(tmp_path, labels):
    (write_slices(tmp_path) / "dataset.json").write_text(f'{{"labels": {labels}}}')
    assert_refused(tmp_path, tmp_path / "dataset.json", "Repair or remove")


def test_dataset_json_may_call_white_1(tmp_path):
    (write_slices(tmp_path) / "dataset.json").write_text(json.dumps({"labels": {"lesion": 1}}))
    assert_is_the_sample(load(tmp_path))


def test_a_patient_whose_images_are_missing_is_named(tmp_path):
    for index, name in enumerate(["anna_z1", "anna_z2", "bob_z1", "bob_z2", "cy_z1", "cy_z2"]):
        save(tmp_path / f"masks/{name}.png", white(LESIONS[index]))
        if index < 4:
            save(tmp_path / f"images/{name}.png", photo(index, LESIONS[0].shape))
    assert_refused(tmp_path, tmp_path / "masks/cy_z1.png", "Add the image")
    (tmp_path / "masks/cy_z1.png").unlink()
    (tmp_path / "masks/cy_z2.png").unlink()
    (tmp_path / "masks/bob_z1.png").unlink()
    (tmp_path / "masks/bob_z2.png").unlink()
    assert_refused(tmp_path, tmp_path / "images/bob_z1.png", "Add it")


def test_threads_are_as_many_as_the_cores_that_are_granted(monkeypatch):
    sizes, pool = [], threads.ThreadPoolExecutor
    monkeypatch.setattr(threads, "ThreadPoolExecutor", lambda n: sizes.append(n) or pool(n))
    monkeypatch.setattr("os.cpu_count", lambda: 64)
    monkeypatch.setenv("LOKY_MAX_CPU_COUNT", "1")
    assert list(threads.in_threads(str, range(1000))) == list(map(str, range(1000)))
    assert sizes == [1]
