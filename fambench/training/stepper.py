"""One optimisation step. It reads all that it needs from the device, and never waits for it."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn

from fambench.backends.switch import use_backend
from fambench.records.recipe import Recipe
from fambench.training.batches import Batches
from fambench.training.checkpoint import TrainingState
from fambench.training.experiment import Experiment
from fambench.training.optimisers import make_optimiser, rates
from fambench.training.windows import Windows, home_for


def mixed_precision(recipe: Recipe, device: torch.device) -> AbstractContextManager[object]:
    enabled = recipe.precision == "bfloat16"
    return torch.autocast(device.type, torch.bfloat16, enabled, cache_enabled=False)


class Stepper:
    def __init__(self, experiment: Experiment, device: torch.device) -> None:
        self.experiment, self.device, self.recipe = experiment, device, experiment.recipe
        task, recipe = experiment.task, experiment.recipe
        model = experiment.starting_model().to(device).train()
        home = home_for(task.data, device)
        self.windows = Windows(
            task.data, experiment.split, home, experiment.control, model.normalisation
        )
        self.batches = Batches(experiment, self.windows, device)
        self.counter = torch.zeros(1, dtype=torch.int64, device=device)
        if recipe.channels_last:
            _set_layout(model, is_last=True)
            if not (experiment.is_built_in or self._runs(model)):
                _set_layout(model, is_last=False)
                self.recipe = recipe.model_copy(update={"channels_last": False})
        self.model = model = use_backend(model, "tuned") if recipe.backend == "tuned" else model
        self.forward: Callable[..., Any] = model
        own = experiment.own_loss
        self.loss = own.for_task(task, device) if own else partial(task.loss, recipe.loss)
        self.rates = torch.tensor(rates(recipe), dtype=torch.float32, device=device)
        self.rate = torch.zeros((), device=device)
        self.optimiser = make_optimiser(model, recipe, self.rate)
        losses = torch.zeros(recipe.steps, device=device)
        self.state = TrainingState(model, self.optimiser, losses, self.counter)

    def find_gradients(self) -> Tensor:
        """The loss. All the code of the user's that a step runs is in here."""
        batch = self.batches.at(self.counter)
        self.optimiser.zero_grad()
        with mixed_precision(self.recipe, self.device):
            logits = self.forward(batch.image, batch.prior)
        loss = self.loss(logits.float(), batch.target)
        loss.backward()
        return loss.detach()

    def step(self) -> None:
        loss = self.find_gradients()
        self.rate.copy_(self.rates[self.counter][0])
        self.optimiser.step()
        self.state.losses[self.counter] = loss
        self.counter += 1

    def advance(self, step: Callable[[], object]) -> None:
        """`step` is `self.step`, or the replay of its graph."""
        self.batches.stage(self.state.step)
        step()
        self.state.step += 1

    @torch.no_grad()
    def _runs(self, model: nn.Module) -> bool:
        """Much published code calls `view`, which channels-last tensors refuse."""
        image, prior, _ = self.batches.at(self.counter)
        try:
            model.eval()(image, prior)
        except RuntimeError:
            return False
        finally:
            model.train()
        return True


def _set_layout(model: nn.Module, is_last: bool) -> None:
    last = {4: torch.channels_last, 5: torch.channels_last_3d}
    for part in model.modules():
        if isinstance(part, nn.modules.conv._ConvNd) and (weight := part.weight).ndim in last:
            layout = last[weight.ndim] if is_last else torch.contiguous_format
            weight.data = weight.data.to(memory_format=layout)
