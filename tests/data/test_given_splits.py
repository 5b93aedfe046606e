import shutil

import pytest

from fambench.data.cache import prepare
from fambench.data.splits import make_splits
from fambench.errors import InputError
from tests.data.samples import assert_refused, load, load_own, notes_of, write_photos, write_slices

NAMES = {"train": ["a", "b", "c"], "val": ["d"], "test": ["e", "f"]}
SEEDS = {"train": 0, "val": 3, "test": 4}


def write_parts(root, image="{part}/images/{{}}.png", mask="{part}/masks/{{}}.png", parts=NAMES):
    for part, names in parts.items():
        write_photos(root, names, image.format(part=part), mask.format(part=part), SEEDS[part])
    return root


def counts(data, **options):
    (split,) = make_splits(data, **options)
    return split.summary.by, len(split.train), len(split.validation), len(split.test)


@pytest.mark.parametrize(
    ("image", "mask"),
    [
        ("{part}/images/{{}}.png", "{part}/masks/{{}}.png"),
        ("images/{part}/{{}}.png", "annotations/{part}/{{}}.png"),
        ("{part}_images/{{}}.png", "{part}_masks/{{}}.png"),
        ("{part}/{{}}.png", "masks/{{}}.png"),
        ("Training data/{part}/{{}}.png", "Training data/{part}/{{}}_mask.png"),
    ],
)
def test_folders_are_respected_and_may_be_pooled(tmp_path, image, mask):
    data = load_own(write_parts(tmp_path, image, mask))
    assert counts(data) == counts(data, folds=3) == ("given", 3, 1, 2)
    assert make_splits(data)[0].summary.validation_positive == 1
    assert counts(data, by="patient") == counts(data, by="slice") == ("image", 5, 0, 1)


@pytest.mark.parametrize("files", ["manifest", "index", "one for each part"])
def test_tables_give_the_split(tmp_path, files):
    write_parts(tmp_path, "images/{{}}.png", "masks/{{}}.png")
    written = {"train": "Training", "val": "VALID", "test": "test"}
    for part, names in NAMES.items():
        table = tmp_path / (f"{part}.csv" if files == "one for each part" else "all.csv")
        columns = {"manifest": [0, 1, 2], "index": [0, 2]}.get(files, [0, 1])
        rows = [[f"images/{name}.png", f"masks/{name}.png", written[part]] for name in names]
        rows = rows if table.exists() else [["image", "mask", "split"], *rows]
        with table.open("a") as file:
            file.writelines(",".join(row[column] for column in columns) + "\n" for row in rows)
    assert counts(load_own(tmp_path)) == ("given", 3, 1, 2)
    if files != "one for each part":
        table.write_text(table.read_text().replace("VALID", "other"))
        assert_refused(tmp_path, "line 5", "'other'", "train, val or test")


def test_the_key_covers_the_split(tmp_path):
    keys = set()
    for held_out in "ef":
        rows = [f"{name}.png,{'test' if name == held_out else 'train'}" for name in "def"]
        (write_photos(tmp_path, "def") / "a.csv").write_text("\n".join(["image,split", *rows]))
        keys.add(load_own(tmp_path).summary.key)
    assert len(keys) == 2


def test_validation_is_the_test_set_where_there_is_no_other(tmp_path):
    write_parts(tmp_path, parts={"train": "abc", "val": "d"})
    write_photos(tmp_path, "ef", "test/images/{}.png", None, seed=4)
    data = load_own(tmp_path)
    assert counts(data) == ("given", 3, 0, 1)
    assert "serves as the test set" in notes_of(data)


def test_what_is_held_out_is_taken_out_of_training(tmp_path):
    parts = {"train": ["p1_z1", "p2_z1", "p3_z1"], "val": ["p2_z2"], "test": ["p1_z2", "p9_z1"]}
    write_parts(tmp_path, parts=parts)
    write_photos(tmp_path, ["p4_z1"], "train/images/{}.png", "train/masks/{}.png", seed=5)
    data = load_own(tmp_path)
    assert counts(data) == ("given", 1, 1, 2)
    assert make_splits(data)[0].summary.removed_from_training == 3
    assert "leaves 3 sample(s) out of training" in notes_of(data)


def test_lung_ct_without_ids_loses_only_its_copied_slices(tmp_path):
    write_slices(tmp_path / "train")
    for folder in ("images", "masks"):
        (tmp_path / "test" / folder).mkdir(parents=True)
        shutil.copy(tmp_path / "train" / folder / "2.png", tmp_path / "test" / folder / "9.png")
    assert counts(load(tmp_path)) == ("given", 5, 0, 1)


def test_an_outside_test_set(tmp_path):
    ours = write_parts(tmp_path / "ours")
    theirs = write_photos(tmp_path / "theirs", "uvw", "{}.png", "{}_gt.png", seed=5, labels=[1])
    data = prepare(ours, None, test_path=theirs)
    assert counts(data) == ("given", 3, 2, 3)
    assert make_splits(data)[0].summary.removed_from_validation == 1
    assert data.summary.classes == 2
    with pytest.raises(InputError, match="nothing is left to train on"):
        make_splits(prepare(theirs, None, test_path=theirs))


def test_an_outside_set_with_other_labels_is_refused(tmp_path):
    ours = write_photos(tmp_path / "ours", "ab", labels=(1, 2))
    theirs = write_photos(tmp_path / "theirs", "ab", seed=2, labels=(1, 4))
    with pytest.raises(InputError, match=r"theirs.*label 4, which no training mask has"):
        prepare(ours, None, test_path=theirs)


def test_an_outside_set_with_other_channels_is_refused(tmp_path):
    for name, channels in {"ours": ("t1", "t2"), "theirs": ("flair", "t2")}.items():
        for channel in channels:
            write_slices(tmp_path / name, "{i}_" + channel + ".png", "{i}_seg.png")
    with pytest.raises(InputError, match=r"\['flair', 't2'\].*\['t1', 't2'\]"):
        prepare(tmp_path / "ours", None, test_path=tmp_path / "theirs")
