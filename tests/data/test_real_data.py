import zipfile

import nibabel
import numpy as np
import pytest

from fambench.data.splits import make_splits
from fambench.errors import InputError
from tests.data.samples import assert_refused, load

SIZE = (64, 64)


@pytest.mark.parametrize(
    ("name", "counts", "lungs"),
    [
        ("medseg100", (100, 99, None, None), "supplied"),
        ("covid20-128", (1119, 646, 15, 14), "automatic"),
        ("covid20-nifti", (45, 27, 5, 5), "automatic"),
    ],
)
def test_published_counts_and_a_split_without_any_setting(shared_data, name, counts, lungs):
    data = load(shared_data / name, SIZE)
    summary = data.summary
    assert (summary.slices, summary.positive, summary.scans, summary.patients) == counts
    assert (summary.task, summary.lung_masks) == ("lung-ct", lungs)
    assert make_splits(data)[0].summary.by == ("patient" if summary.patients else "slice")


@pytest.mark.parametrize(("name", "held"), [("covid20-nifti", 0.95), ("covid20-128", 0.90)])
def test_automatic_lungs_hold_the_lesions_and_little_else(shared_data, name, held):
    summary = load(shared_data / name, SIZE).summary
    assert summary.lesion_in_lungs >= held
    assert summary.lung_coverage < 0.35
    assert summary.prior_dice > summary.fixed_prior_dice


def test_the_released_priors_published_dice(shared_data):
    for name, dice in {"medseg100": 0.59, "paper-slice": 0.71}.items():
        assert load(shared_data / name, SIZE).summary.fixed_prior_dice == pytest.approx(
            dice, abs=0.005
        )


def test_one_patient_loads_but_cannot_be_split(shared_data):
    data = load(shared_data / "tumour-hu", SIZE)
    assert (data.summary.slices, data.summary.positive, data.summary.patients) == (60, 26, 1)
    assert data.summary.task == "lung-ct"
    with pytest.raises(InputError, match="one patient cannot be split"):
        make_splits(data)


def test_the_reference_runs_folds_keep_their_patients(shared_data):
    data = load(shared_data / "covid20-128", SIZE)
    tested = [np.unique(data.patient[split.test]).tolist() for split in make_splits(data, folds=3)]
    assert tested == [[3, 5, 6, 8, 13], [1, 2, 4, 9, 10], [0, 7, 11, 12]]


def test_hippocampus(shared_data):
    assert load(shared_data / "hippocampus", None).summary.task == "segmentation"
    data = load(shared_data / "hippocampus", None, dims=3)
    assert (data.summary.classes, data.summary.patients) == (3, 100)
    # Five have no origin, and two of those happen to have two equal sides.
    stored = [nibabel.load(f).shape for f in sorted(shared_data.glob("hippocampus/images/*"))]
    np.testing.assert_array_equal(data.shapes[:, ::-1], stored)


def test_chasedb1(shared_data):
    assert_refused(shared_data / "chasedb1", "1stHO", "2ndHO", "--masks")
    data = load(shared_data / "chasedb1", None, masks="1stHO")
    assert (data.summary.channels, data.summary.classes, data.summary.size) == (3, 2, (960, 999))
    assert data.patient.tolist() == np.repeat(range(14), 2).tolist()
    assert data.truth(0).label.sum() == 66_885


def test_cwfid(shared_data):
    data = load(shared_data / "cwfid", None)
    assert data.summary.class_names == ["background", "colour #ff0000", "colour #00ff00"]
    assert np.bincount(data.truth(0).label.ravel()).tolist() == [65_629, 10_860, 1919]


def test_a_tenth_of_cifar10(shared_data, tmp_path):
    with zipfile.ZipFile(shared_data / "cifar10.zip") as archive:
        archive.extractall(tmp_path, sorted(archive.namelist())[::10])
    data = load(tmp_path, None)
    (split,) = make_splits(data)
    assert (data.summary.classes, data.summary.size) == (10, (32, 32))
    assert (len(split.train), len(split.test), split.summary.by) == (600, 200, "given")
