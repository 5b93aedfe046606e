"""Which task a data set is taken for."""

import json
from pathlib import Path

import numpy as np
import pytest

from fambench.data.cache import prepare
from fambench.data.lung_ct.phantom import phantom_slice
from fambench.errors import InputError
from fambench.records.data import DataSummary, Reading, SplitSummary
from tests.data.samples import (
    IMAGES,
    LESIONS,
    LUNGS,
    assert_refused,
    hounsfield,
    load_own,
    photo,
    save,
    white,
    write_nnunet,
    write_slices,
)

HEARTS = np.zeros_like(LESIONS)
HEARTS[:, 14:26, 22:27] = True
# The same bodies and labels, with soft tissue in place of the lungs.
BELLIES = np.where(LUNGS, IMAGES % 10 + np.where(LESIONS, 190, 210), IMAGES).astype(np.uint8)
NOISE = np.stack([photo(seed, (40, 48))[..., 0] for seed in range(6)])


@pytest.mark.parametrize("convert", [np.asarray, hounsfield])
@pytest.mark.parametrize(
    ("images", "labels", "task", "evidence"),
    [
        (IMAGES, LESIONS, "lung-ct", "Lungs show in 5 of the 5"),
        (IMAGES * LUNGS, LESIONS, "lung-ct", "Lungs show in 5 of the 5"),
        (IMAGES, HEARTS, "segmentation", "the labels lie outside them"),
        (IMAGES, LUNGS, "segmentation", "the dark regions themselves"),
        (BELLIES, LESIONS, "segmentation", "Lungs show in 0 of"),
        (NOISE, LESIONS, "segmentation", "Lungs show in 0 of"),
    ],
    ids=["chest", "blanked", "heart", "lungs", "belly", "noise"],
)
def test_grey_images_by_what_they_show(tmp_path, convert, images, labels, task, evidence):
    summary = load_own(write_nnunet(tmp_path, convert(images), labels)).summary
    assert summary.task == task
    assert evidence in summary.task_evidence
    assert summary.size == ((64, 64) if task == "lung-ct" else (40, 48))


def test_the_phantom_as_files_is_lung_ct(tmp_path):
    for patient in range(8):
        image, lesion, _ = phantom_slice(patient, 3)
        save(tmp_path / f"{patient}.png", image)
        save(tmp_path / f"{patient}_mask.png", white(lesion))
    assert load_own(tmp_path).summary.task == "lung-ct"


@pytest.mark.parametrize(
    ("label", "task"),
    [("cancer", "lung-ct"), ("liver tumour", "segmentation"), ("lung", "segmentation")],
)
def test_labels_by_their_names(tmp_path, label, task):
    labels = {"labels": {"0": "background", "1": label}}
    (write_nnunet(tmp_path) / "dataset.json").write_text(json.dumps(labels))
    assert load_own(tmp_path).summary.task == task


def test_the_task_may_be_set(tmp_path):
    write_slices(tmp_path, lung="lungs/{i}.png")
    data = load_own(tmp_path, task="segmentation")
    assert data.summary.task_evidence == "The task was set to segmentation."
    np.testing.assert_array_equal(data.sample("image", 0)[..., 0], IMAGES[0])
    np.testing.assert_array_equal(load_own(tmp_path, masks="lungs").truth(0).label, LUNGS[0])
    assert_refused(tmp_path, "no classes", task="classification")
    belly = write_nnunet(tmp_path / ".other", BELLIES)
    assert load_own(belly, task="lung-ct").summary.task == "lung-ct"
    assert_refused(belly, "2-D", "--task", size=None, task="lung-ct", dims=3)
    with pytest.raises(InputError, match="phantom is lung CT"):
        prepare(None, None, Reading(task="classification"))


def test_summaries_of_format_1_are_lung_ct():
    stored = json.loads(
        Path(__file__).parents[1].joinpath("runs/stored/format-1/results.json").read_text()
    )
    summary = DataSummary.model_validate(stored["data"])
    assert (summary.task, summary.classes, summary.largest_size) == ("lung-ct", 2, summary.size)
    assert SplitSummary.model_validate(stored["splits"][0]).removed_from_training == 0
