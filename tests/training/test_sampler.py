"""The order of the training samples."""

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from fambench.training.sampler import other_samples, sample_order


@given(st.lists(st.booleans(), min_size=2, max_size=40), st.integers(0, 99))
def test_each_epoch_draws_each_training_slice_once(flags, seed):
    train = np.arange(1, len(flags))
    order = sample_order(train, np.array(flags), seed, 3 * len(train))
    assert np.sort(order.reshape(3, -1)).tolist() == [train.tolist()] * 3
    assert sample_order(train, np.array(flags), seed, 1).tolist() == order[:1].tolist()


def test_slices_with_and_without_a_lesion_come_in_turn():
    positive = np.arange(20) < 10
    order = sample_order(np.arange(20), positive, 0, 40)
    assert positive[order].tolist() == [True, False] * 20
    assert order[:20].tolist() != order[20:].tolist()


@given(st.integers(2, 50))
def test_no_slice_keeps_its_own_prior_in_the_control(count):
    indices = 3 * np.arange(count)
    partners = other_samples(indices, 0)
    assert (sorted(partners), (partners == indices).any()) == (indices.tolist(), False)
