from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from fambench.data.splits import make_splits
from fambench.errors import InputError


def data_of(patients, has_ids=True):
    """Each patient is a list that says which of their slices have a lesion."""
    ids = np.repeat(np.arange(len(patients)), [len(slices) for slices in patients])
    slices = np.arange(len(ids))
    summary = SimpleNamespace(
        name="ours",
        task="lung-ct",
        patients=len(patients) if has_ids else None,
        has_given_split=False,
        slices=len(ids),
        items=len(ids),
    )
    return SimpleNamespace(
        positive=np.concatenate(patients).astype(bool),
        patient=ids * has_ids,
        group=ids if has_ids else slices,
        picture=slices,
        summary=summary,
    )


cohorts = st.lists(st.lists(st.booleans(), min_size=1, max_size=5), max_size=20).flatmap(
    lambda patients: st.permutations([*patients, *[[True, False]] * 5])
)


@given(cohorts, st.integers(1, 5), st.floats(0.01, 0.99))
def test_no_patient_is_on_both_sides(patients, folds, share):
    data = data_of(patients)
    for split in make_splits(data, folds=folds, test_share=share):
        assert not set(data.patient[split.train]) & set(data.patient[split.test])
        assert sorted([*split.train, *split.test]) == list(range(len(data.patient)))
        table = split.summary
        assert table.train_positive == data.positive[split.train].sum() > 0
        assert table.test_positive == data.positive[split.test].sum() > 0
        assert table.train_negative == len(split.train) - table.train_positive
        assert table.test_negative == len(split.test) - table.test_positive
        assert table.test_patients == len(set(data.patient[split.test]))


@given(cohorts, st.integers(2, 5), st.sampled_from(["patient", "slice"]))
def test_folds_test_everything_once(patients, folds, by):
    data = data_of(patients)
    splits = make_splits(data, by, folds)
    assert len(splits) == folds
    assert sorted(np.concatenate([s.test for s in splits])) == list(range(len(data.patient)))
    sizes = [s.summary.test_patients if by == "patient" else len(s.test) for s in splits]
    assert max(sizes) - min(sizes) <= 1


@given(st.lists(st.integers(5, 40), min_size=2, max_size=6), st.integers(1, 5))
def test_classes_are_dealt_evenly(counts, folds):
    category = np.random.default_rng(0).permutation(np.repeat(np.arange(len(counts)), counts))
    data = data_of([[True]] * len(category), has_ids=False)
    data.category, data.summary.task = category, "classification"
    for split in make_splits(data, folds=folds):
        expected = np.array(counts) / (folds if folds > 1 else 5)
        assert np.abs(np.bincount(category[split.test]) - expected).max() < 1
        assert split.summary.by == "image"


def test_without_ids_slices_are_split_and_the_summary_says_so():
    data = data_of([[True] * 30, [False] * 20], has_ids=False)
    (split,), (again,) = make_splits(data), make_splits(data)
    assert split.test.tolist() == again.test.tolist()
    assert split.summary.model_dump(exclude_defaults=True) == {
        "by": "slice",
        "train_positive": 24,
        "train_negative": 16,
        "test_positive": 6,
        "test_negative": 4,
        "test_patients": None,
    }


@pytest.mark.parametrize(
    ("patients", "folds", "reason"),
    [
        ([[True] * 9], 1, "one patient cannot be split"),
        ([[True], [False]], 1, r"1 patient\(s\) with a lesion"),
        ([[True]] * 3, 4, "needs 4"),
    ],
)
def test_too_few_patients(patients, folds, reason):
    with pytest.raises(InputError, match=reason):
        make_splits(data_of(patients), folds=folds)
