"""One training run, from a seed to held-out scores."""

import random
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from fambench.attention.spec import BlockSpec
from fambench.backends.switch import use_backend
from fambench.data.splits import Split
from fambench.errors import NotApplicableError
from fambench.networks.build import build_network
from fambench.networks.sites import SegmentationNetwork
from fambench.networks.spec import NetworkSpec
from fambench.networks.weights import steady_start
from fambench.records.training import Recipe, Trained
from fambench.records.variant import Control
from fambench.tasks.task import Task
from fambench.training.batches import Batches, home_for
from fambench.training.evaluation import evaluate
from fambench.training.loop import Checkpoints, mixed_precision, optimise
from fambench.training.sampler import slice_order

CURVE_POINTS = 100
RECALIBRATION_BATCHES = 24


@dataclass(frozen=True)
class Experiment:
    network: NetworkSpec
    block: BlockSpec
    recipe: Recipe
    task: Task
    split: Split
    seed: int
    control: Control | None = None


@dataclass(frozen=True)
class Finished:
    record: Trained
    model: SegmentationNetwork
    arrays: dict[str, np.ndarray]


def starting_model(experiment: Experiment) -> SegmentationNetwork:
    """Under one seed, every block gets the same backbone weights and the same dropout."""
    recipe = experiment.recipe
    _seed_everything(experiment.seed)
    model = build_network(
        experiment.network, experiment.block, recipe.width, prior_resize=recipe.prior_resize
    )
    if model.backbone.untrainable_because:
        raise NotApplicableError(model.backbone.untrainable_because)
    if recipe.recipe == "steady" and experiment.network.is_built_in:
        steady_start(model.backbone, experiment.task.head_bias(experiment.split.train))
    if experiment.control == "prior-input":
        model.add_prior_channel()
    _seed_everything(experiment.seed)
    return model


def train(experiment: Experiment, device: torch.device, checkpoints: Checkpoints) -> Finished:
    recipe, task, split = experiment.recipe, experiment.task, experiment.split
    data = task.data
    model = starting_model(experiment).to(device)
    home = home_for(data, device, recipe.cuda_graph)
    batches = Batches(data, split, device, experiment.control, home)
    if recipe.channels_last:
        _set_layout(model, torch.channels_last)
        is_ours = experiment.block.is_built_in and experiment.network.is_built_in
        if not (is_ours or _runs(model, batches)):
            _set_layout(model, torch.contiguous_format)
            recipe = recipe.model_copy(update={"channels_last": False})
    if recipe.backend != "plain":
        model = use_backend(model, recipe.backend)
    drawn = slice_order(split.train, data.positive, experiment.seed, recipe.steps * recipe.batch)
    order = batches.at_home(drawn).view(recipe.steps, recipe.batch)
    state = optimise(model, task, batches, order, recipe, checkpoints)
    losses = state.losses.cpu().numpy()
    curve = _curve(losses)
    if not np.isfinite(losses).all():
        record = Trained(
            recipe=recipe, outcome="diverged", seconds=state.seconds, scores=None, **curve
        )
        return Finished(record, model, {})
    # The probes hook into the model, which would compile it again for each site.
    model = use_backend(model, "plain") if recipe.backend == "compiled" else model
    with mixed_precision(recipe, device):
        if recipe.recipe == "steady":
            _recalibrate(model, batches, order[-RECALIBRATION_BATCHES:])
        tested = evaluate(model, task, batches, split.test, checkpoints.progress)
    record = Trained(
        recipe=recipe,
        outcome=tested.outcome,
        seconds=state.seconds,
        scores=tested.scores if tested.is_finite else None,
        sites=tested.sites,
        **curve,
    )
    return Finished(record, model, tested.arrays)


def _seed_everything(seed: int) -> None:
    torch.manual_seed(seed)
    random.seed(seed)
    np.random.seed(seed)


def _set_layout(model: nn.Module, layout: torch.memory_format) -> None:
    for part in model.modules():
        if isinstance(part, nn.Conv2d | nn.ConvTranspose2d):
            weight = part.weight
            weight.data = weight.data.to(memory_format=layout)


@torch.no_grad()
def _runs(model: nn.Module, batches: Batches) -> bool:
    """Much published code calls `view`, which channels-last tensors refuse."""
    try:
        model.eval()(*batches[batches.at_home(np.zeros(2, np.int64))][:2])
    except RuntimeError:
        return False
    finally:
        model.train()
    return True


@torch.no_grad()
def _recalibrate(model: nn.Module, batches: Batches, order: Tensor) -> None:
    """BatchNorm's running statistics lag in a short run, and were gathered under dropout."""
    norms = [m for m in model.modules() if isinstance(m, nn.modules.batchnorm._BatchNorm)]
    norms = [norm for norm in norms if norm.training]  # a user may have frozen the others
    model.eval()
    for norm in norms:
        norm.reset_running_stats()
        norm.momentum = None  # a plain average
        norm.train()
    for indices in order if norms else ():
        model(*batches[indices][:2])


def _curve(losses: np.ndarray) -> dict[str, Any]:
    """Means over evenly spaced runs of steps, as far as they are finite."""
    points = min(CURVE_POINTS, len(losses))
    parts = np.split(losses, np.arange(1, points) * len(losses) // points)
    means = np.array([part.mean(dtype=np.float64) for part in parts])
    kept = int(np.isfinite(means).cumprod().sum())
    return {
        "losses": [float(f"{mean:.5g}") for mean in means[:kept]],
        "loss_steps": np.cumsum([len(part) for part in parts])[:kept].tolist(),
    }
