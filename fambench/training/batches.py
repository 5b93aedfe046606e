"""A run's training batches, each read by a step counter that lives on the device."""

import numpy as np
import torch
from torch import Tensor

from fambench.tasks.augmentation import augmented, draw
from fambench.tasks.task import Batch
from fambench.training.experiment import Experiment
from fambench.training.sampler import sample_order
from fambench.training.windows import Windows, moved


class Batches:
    def __init__(self, experiment: Experiment, windows: Windows, device: torch.device) -> None:
        recipe, task, seed = experiment.recipe, experiment.task, experiment.seed
        order = sample_order(
            experiment.split.train, task.data.positive, seed, recipe.steps * recipe.batch
        )
        draws = draw(task.data, order, experiment.patch, task.ranges, recipe.augment, seed)

        def by_step(table: np.ndarray, place: torch.device, dtype: torch.dtype) -> Tensor:
            return torch.tensor(table, dtype=dtype, device=place).unflatten(0, (recipe.steps, -1))

        self.windows, self.window, self.patch = windows, draws.window, experiment.patch
        self.samples, self.origins = (
            by_step(each, windows.home, torch.int64) for each in (order, draws.origin)
        )
        self.changes = [
            None if each is None else by_step(each, device, torch.float32)
            for each in (draws.theta, draws.tone)
        ]
        # Data that stays on the host is copied here before each step.
        self.staged = None if windows.home == device else moved(self._read(0), device)

    def _read(self, step: int) -> Batch:
        return self.windows.read(self.samples[step], self.origins[step], self.window)

    def stage(self, step: int) -> None:
        if self.staged:
            for target, part in zip(self.staged, self._read(step), strict=True):
                if target is not None and part is not None:  # pinned, so as not to wait
                    target.copy_(part.pin_memory() if target.is_cuda else part, non_blocking=True)

    def at(self, counter: Tensor) -> Batch:
        """`counter` has one element."""
        read = self.staged or self.windows.read(
            self.samples[counter][0], self.origins[counter][0], self.window
        )
        theta, tone = (None if table is None else table[counter][0] for table in self.changes)
        return augmented(read, self.patch, theta, tone)
