import pytest

from fambench.data.splits import make_splits
from fambench.errors import InputError
from tests.data.samples import load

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
    assert summary.lung_masks == lungs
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
    with pytest.raises(InputError, match="one patient cannot be split"):
        make_splits(data)
