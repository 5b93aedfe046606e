"""The order of the training samples: a function of the seed alone, so a step number resumes it."""

import numpy as np


def sample_order(train: np.ndarray, positive: np.ndarray, seed: int, count: int) -> np.ndarray:
    """The first `count` samples drawn. Each epoch has every sample once.

    Those with and without foreground come in turn. Where one kind is scarcer it is spread evenly,
    not repeated, since a single clean sample would otherwise fill half of all steps.
    """
    kinds = [kind for kind in (train[positive[train]], train[~positive[train]]) if len(kind)]
    places = np.concatenate([(np.arange(len(kind)) + 0.5) / len(kind) for kind in kinds])
    in_turn = np.argsort(places, kind="stable")
    generator = np.random.default_rng(seed)
    epochs = [
        np.concatenate([generator.permutation(kind) for kind in kinds])[in_turn]
        for _ in range(-(-count // len(train)))
    ]
    return np.concatenate(epochs)[:count]


def other_samples(indices: np.ndarray, seed: int) -> np.ndarray:
    """For each index, another one: a single cycle, so that none is its own partner."""
    order = np.random.default_rng(seed).permutation(len(indices))
    partners = np.empty_like(indices)
    partners[order] = indices[np.roll(order, 1)]
    return partners
