"""The optimisation steps. Nothing in a step waits for the device."""

from contextlib import AbstractContextManager
from time import perf_counter
from typing import Protocol

import torch
from torch import Tensor, nn

from fambench.backends.cuda.graphs import as_graph
from fambench.records.training import Recipe
from fambench.tasks.task import Task
from fambench.training.batches import Batches
from fambench.training.checkpoint import TrainingState

WARM_UP_SHARE, DECAY_SHARE = 0.05, 0.4
LOOK_SECONDS = 0.5


class Checkpoints(Protocol):
    """Where a run's checkpoint lives, and who hears of its progress."""

    checkpoint_seconds: float

    def read_checkpoint(self) -> bytes | None: ...
    def write_checkpoint(self, state: bytes) -> None: ...
    def progress(self, share: float | None = None) -> None: ...


def rate_at(step: int, recipe: Recipe) -> float:
    if recipe.recipe == "paper":
        return recipe.learning_rate
    rising = (step + 1) / (WARM_UP_SHARE * recipe.steps)
    falling = (recipe.steps - step) / (DECAY_SHARE * recipe.steps)
    return recipe.learning_rate * min(1, rising, falling)


def mixed_precision(recipe: Recipe, device: torch.device) -> AbstractContextManager[object]:
    enabled = recipe.precision == "bfloat16"
    return torch.autocast(device.type, torch.bfloat16, enabled, cache_enabled=False)


def optimise(
    model: nn.Module,
    task: Task,
    batches: Batches,
    order: Tensor,
    recipe: Recipe,
    checkpoints: Checkpoints,
) -> TrainingState:
    """Take the recipe's steps, or stop soon after the loss is no longer finite."""
    device = batches.device
    graphed = recipe.cuda_graph and device.type == "cuda"
    rate, indices = torch.tensor(0.0, device=device), order[0].clone()
    optimiser = _adam(model, rate, graphed)
    state = TrainingState(model.train(), optimiser, torch.zeros(recipe.steps, device=device))

    def step() -> Tensor:
        batch = batches[indices]
        optimiser.zero_grad()
        with mixed_precision(recipe, device):
            logits = model(batch.image, batch.prior)
        loss = task.loss(logits.float(), batch)
        loss.backward()
        optimiser.step()
        return loss.detach()

    # A step that is then undone loads kernels, so that `seconds` holds training alone.
    start = checkpoints.read_checkpoint() or state.to_bytes()
    take_step = as_graph(step, device) if graphed else step
    take_step()
    state.restore(start)

    looked = saved = perf_counter()
    while state.step < recipe.steps:
        indices.copy_(order[state.step])
        rate.fill_(rate_at(state.step, recipe))
        state.losses[state.step] = take_step()
        state.step += 1
        if perf_counter() - looked > min(LOOK_SECONDS, checkpoints.checkpoint_seconds) or (
            state.step == recipe.steps
        ):
            is_finite = bool(state.losses.isfinite().all())  # waits for the device
            state.seconds += perf_counter() - looked
            if not is_finite:
                break
            if perf_counter() - saved > checkpoints.checkpoint_seconds:
                checkpoints.write_checkpoint(state.to_bytes())
                saved = perf_counter()
            checkpoints.progress(state.step / recipe.steps)
            looked = perf_counter()
    return state


def _adam(model: nn.Module, rate: Tensor, capturable: bool) -> torch.optim.Adam:
    """With its moments made at once, so that every checkpoint has the same tensors."""
    weights = [weight for weight in model.parameters() if weight.requires_grad]
    optimiser = torch.optim.Adam(weights, rate, fused=True, capturable=capturable)
    for weight in weights:
        optimiser.state[weight] = {
            "step": torch.zeros((), device=weight.device),
            "exp_avg": torch.zeros_like(weight),
            "exp_avg_sq": torch.zeros_like(weight),
        }
    return optimiser
