import numpy as np
import pytest

from fambench.data.splits import make_splits
from tests.data.samples import (
    as_nifti,
    assert_refused,
    load_own,
    mr,
    notes_of,
    photo,
    save,
    save_volume,
)


def write_classes(root, pattern, classes=("cat", "dog")):
    """Three pictures of each class. In the names, c is the class, n counts in it and i in all."""
    for index in range(3 * len(classes)):
        save(root / pattern.format(c=classes[index // 3], n=index % 3, i=index), photo(index))
    return root


def assert_classified(data, names=("cat", "dog")):
    assert (data.summary.task, data.summary.class_names) == ("classification", list(names))
    for index, category in enumerate(data.category):
        seed = next(s for s in range(9) if (data.sample("image", index) == photo(s)).all())
        assert category == seed // 3
    assert data.summary.items == 3 * len(names)


@pytest.mark.parametrize(
    ("pattern", "classes", "patients"),
    [
        ("{c}/{n}.png", ("cat", "dog"), None),
        ("data/{c}/images/{c}_{n}.png", ("Cat", "Dog"), None),
        ("{c}/{n}.png", ("2", "10"), None),
        ("{c}/{n}.png", ("mask", "no mask"), None),
        ("{c}/{c}_{n}.png", ("with_mask", "without_mask"), None),
        ("{c}/{n}.png", ("lesion", "lung", "normal"), None),
        ("{c}/{n}.png", ("bus", "test tube", "van"), None),
        ("{c}/{n}.png", ("bus", "train"), None),
        ("{c}/slide{i}/a.png", ("benign", "malignant"), 6),
        ("slide{n}/{c}/a.png", ("0", "1"), 3),
    ],
)
def test_class_folders(tmp_path, pattern, classes, patients):
    data = load_own(write_classes(tmp_path, pattern, classes))
    assert_classified(data, classes)
    assert (data.summary.patients, data.summary.has_given_split) == (patients, False)


@pytest.mark.parametrize(
    ("pattern", "header", "row"),
    [
        ("images/{i}.png", "image,class", "images/{i}.png,{c}"),
        ("{i}.png", "filename,label", "{i}.png,{c}"),
        ("images_part_{n}/ISIC_{i}.png", "lesion_id,image_id,dx", "HAM_{k},ISIC_{i},{c}"),
        ("{c}/{i}.png", "path,label,class_name", "{c}/{i}.png,{k},{c}"),
    ],
)
def test_manifests_of_classes(tmp_path, pattern, header, row):
    rows = [row.format(i=i, c=("cat", "dog")[i // 3], k=i // 3) for i in range(6)]
    (write_classes(tmp_path, pattern) / "labels.csv").write_text("\n".join([header, *rows]))
    for path in (tmp_path, tmp_path / "labels.csv"):
        data = load_own(path)
        assert_classified(data)
        assert data.summary.patients == (2 if "lesion_id" in header else None)


def test_folders_and_a_table_that_disagree_are_asked_about(tmp_path):
    rows = [f"{i}.png,{i % 2}" for i in range(6)]
    (write_classes(tmp_path, "{c}/{i}.png") / "a.csv").write_text("\n".join(["image,label", *rows]))
    assert_refused(tmp_path, "a.csv", "--data")


def test_patients_folders_without_masks_are_no_classes(tmp_path):
    assert_refused(write_classes(tmp_path, "patient{n}/{i}.png"), "no masks and no classes")


def test_test_images_change_neither_the_size_nor_the_normalisation(tmp_path):
    before = load_own(write_classes(tmp_path, "train/{c}/{n}.png"))
    for index in range(8):
        save(tmp_path / f"test/Cat/{index}.png", photo(index, (60, 60)) // 4)
    save(tmp_path / "test/unlabelled.png", photo(0))
    data = load_own(tmp_path)
    assert (data.summary.size, data.summary.classes) == (before.summary.size, 2)
    assert (data.mean == before.mean[0]).all()
    assert (data.std == before.std[0]).all()
    assert len(make_splits(data)[0].test) == 8
    assert "1 image(s) that lie in no class's folder" in notes_of(data)
    save(tmp_path / "test/emu/0.png", photo(50))
    assert_refused(tmp_path, "'emu'", "no training image")


def test_large_pictures_are_shrunk_to_224(tmp_path):
    for seed, name in enumerate(["cat", "dog"]):
        save(tmp_path / name / "0.jpg", photo(seed, (300, 448)))
    data = load_own(tmp_path)
    assert data.summary.size == (150, 224)
    with np.load(data.examples) as examples:
        assert sorted(int(examples[f"{number}/label"]) for number in (0, 1)) == [0, 1]


def test_volumes_are_classified_whole_or_by_slice(tmp_path):
    for seed, name in enumerate(["ad/a", "ad/b", "cn/c", "cn/d"]):
        save_volume(tmp_path / f"{name}.nii", as_nifti(mr(seed)))
    assert load_own(tmp_path, dims=3).category.tolist() == [0, 0, 1, 1]
    sliced = load_own(tmp_path)
    assert sliced.category.tolist() == [0] * 12 + [1] * 12
    assert make_splits(sliced)[0].summary.test_patients == 2
