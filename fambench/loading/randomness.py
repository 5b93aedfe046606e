"""The random generators that a user's code may draw from."""

import random
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
import torch


def seed_everything(seed: int) -> None:
    torch.manual_seed(seed)
    random.seed(seed)
    np.random.seed(seed)


@contextmanager
def random_state_kept() -> Iterator[None]:
    python, numpy = random.getstate(), np.random.get_state()
    gpus = range(torch.cuda.device_count()) if torch.cuda.is_initialized() else []
    try:
        with torch.random.fork_rng(gpus):
            yield
    finally:
        random.setstate(python)
        np.random.set_state(numpy)


@contextmanager
def seeded() -> Iterator[None]:
    """On the host alone, and the caller's generators go on afterwards as they were."""
    with random_state_kept():
        torch.default_generator.manual_seed(0)
        random.seed(0)
        np.random.seed(0)
        yield
