import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import numpy as np
import pytest

from fambench.data.cache import cache_folder, prepare
from tests.data.recipe import released_prior
from tests.data.samples import (
    IMAGES,
    LESIONS,
    LUNGS,
    SIZE,
    assert_is_the_sample,
    assert_refused,
    load,
    lungs_of,
    notes_of,
    save,
    stack_of,
    white,
    write_slices,
)


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.setenv("FAMBENCH_CACHE", str(tmp_path / "cache"))
    return write_slices(tmp_path / "ours", "images/anna{p}_z{z}.png", "masks/anna{p}_z{z}.png")


def test_data_is_prepared_once_even_by_several_callers(folder):
    calls = []
    with ThreadPoolExecutor(3) as threads:
        jobs = [
            threads.submit(prepare, folder, SIZE, None, lambda *n: calls.append(n))
            for _ in range(3)
        ]
    (prepared,) = {job.result() for job in jobs}
    assert calls == [(2, 6), (4, 6), (6, 6)]
    assert prepared.folder.is_relative_to(cache_folder())
    assert isinstance(prepared.plane("image"), np.memmap)


def test_the_key_follows_content_and_settings(folder):
    variants = [
        load(folder),
        load(folder, size=(20, 24)),
        load(folder, prior_threshold=40),
        load(folder, lesion_labels=[7]),
        load(folder, task="segmentation"),
    ]
    save(folder / "masks/anna0_z0.png", white(LESIONS[1]))
    variants.append(load(folder))
    save(folder / "images/anna0_z0.png", IMAGES[1])
    variants.append(load(folder))
    (folder / "index.csv").write_text("scan,patient\nanna0,a\nanna1,a\nanna2,b\n")
    variants.append(load(folder))
    assert len({data.summary.key for data in variants}) == len(variants)


def test_the_key_is_of_the_arrays_and_not_of_what_made_them(folder, monkeypatch):
    first = load(folder)
    monkeypatch.setattr("fambench.data.cache.code_version", lambda *parts: "a comment was edited")
    save(folder / "masks/anna0_z0.png", white(LESIONS[0]), compress_level=0)
    again = load(folder, intensity="hu", lesion_labels=[255])
    assert again.folder != first.folder
    assert again.summary.key == first.summary.key


def test_the_key_covers_labels_that_are_too_fine_for_the_grid(folder):
    before = load(folder, size=(10, 12))
    finer = LESIONS[0].copy()
    finer[20, 35] = True
    save(folder / "masks/anna0_z0.png", white(finer))
    after = load(folder, size=(10, 12))
    np.testing.assert_array_equal(before.plane("label"), after.plane("label"))
    assert before.summary.key != after.summary.key


def test_the_key_ignores_where_the_data_lies(folder):
    first, moved = load(folder), load(shutil.copytree(folder, folder.with_name("moved")))
    assert first.summary.key == moved.summary.key
    assert (first.summary.name, moved.summary.name) == ("ours", "moved")


def test_notes_are_never_stale(folder):
    before = load(folder)
    save(folder / "overview.png", IMAGES[0])
    after = load(folder)
    assert before.summary.key == after.summary.key
    assert "Left out" in notes_of(after)


@pytest.mark.parametrize("file", ["summary.json", "image.bin", "index.npz", "examples.npz"])
def test_a_damaged_entry_is_made_again(folder, file):
    path = load(folder).folder / file
    if file == "examples.npz":
        path.unlink()
    else:
        path.write_bytes(path.read_bytes()[:20])
    assert_is_the_sample(load(folder), patients=[0, 0, 1, 1, 2, 2])
    assert load(folder).positive.sum() == 5
    assert path.exists()


def test_a_failure_leaves_nothing_behind(folder):
    (folder / "images/anna2_z1.png").write_bytes(b"")
    assert_refused(folder, "damaged")
    assert not list(cache_folder().rglob("*.bin"))


def test_a_full_or_unusable_disk(folder, monkeypatch):
    monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=6 * 40 * 48 * 4 - 1))
    assert_refused(folder, "more than is free", "FAMBENCH_CACHE")
    monkeypatch.setenv("FAMBENCH_CACHE", str(folder / "images/anna0_z0.png"))
    assert_refused(folder, "cannot be made", "FAMBENCH_CACHE")


def test_the_summary_names_no_patient_or_path(folder):
    text = load(folder).summary.model_dump_json()
    assert "anna" not in text
    assert str(folder.parent) not in text


def test_the_summarys_figures(tmp_path):
    data = load(write_slices(tmp_path, lung="lungs/{i}.png"), prior_threshold=40)

    def priors(threshold):
        return np.stack([released_prior(image, LUNGS[0], threshold, 3) for image in IMAGES])

    def dice(guess):
        return 2 * (guess & LESIONS).sum() / (guess.sum() + LESIONS.sum())

    np.testing.assert_allclose(stack_of(data, "prior"), priors(40), atol=5e-4)
    assert data.summary.prior_dice == pytest.approx(dice(priors(40) > 0))
    assert data.summary.fixed_prior_dice == pytest.approx(dice(priors(70) > 0))
    assert data.summary.lung_coverage == pytest.approx((24 * 15 + 23 * 14) / (40 * 48), abs=1e-6)
    assert data.summary.lesion_in_lungs == 1
    assert data.positive.tolist() == [True, True, True, False, True, True]
    with np.load(data.examples) as examples:
        stages = {"image", "lesion", "lung", "bright", "filtered", "prior"}
        assert set(examples) == {f"{n}/{stage}" for n in range(6) for stage in stages}


def test_lesion_labels_reach_neither_input_nor_lungs_nor_prior(tmp_path):
    labelled = load(write_slices(tmp_path / "a"))
    blank = load(write_slices(tmp_path / "b", as_mask=np.zeros_like))
    for name in ("image", "prior"):
        np.testing.assert_array_equal(stack_of(labelled, name), stack_of(blank, name))
    np.testing.assert_array_equal(lungs_of(labelled), lungs_of(blank))
    assert blank.summary.prior_dice is None
    assert blank.summary.lesion_in_lungs is None


def test_the_phantom_is_called_synthetic_and_needs_no_torch():
    code = (
        "import sys; from fambench.data import cache, fetch, splits;"
        "s = cache.prepare(None, (32, 32)).summary;"
        "print(s.synthetic, s.slices, s.patients, 0 < s.positive < 320, 'torch' in sys.modules)"
    )
    printed = subprocess.check_output([sys.executable, "-c", code], text=True)
    assert printed.split() == ["True", "320", "40", "True", "False"]
