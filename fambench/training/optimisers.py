"""Optimisers, and the schedules of their rates."""

import numpy as np
import torch
from torch import Tensor, nn

from fambench.records.recipe import Recipe

WARM_UP_SHARE, DECAY_SHARE, POLY_EXPONENT = 0.05, 0.4, 0.9
SGD_MOMENTUM = 0.9


def rates(recipe: Recipe) -> np.ndarray:
    """The rate at each step. Every schedule but the constant one warms up."""
    done = np.arange(recipe.steps) / recipe.steps
    rising = np.minimum(1, (done + 1 / recipe.steps) / WARM_UP_SHARE)
    shares = {
        "constant": np.ones_like(done),
        "trapezoid": np.minimum(rising, (1 - done) / DECAY_SHARE),
        "cosine": rising * (1 + np.cos(np.pi * done)) / 2,
        "poly": rising * (1 - done) ** POLY_EXPONENT,
    }
    return recipe.learning_rate * shares[recipe.schedule]


def make_optimiser(model: nn.Module, recipe: Recipe, rate: Tensor) -> torch.optim.Optimizer:
    """With its state made at once, so that every checkpoint and graph has the same tensors."""
    weights = [weight for weight in model.parameters() if weight.requires_grad]
    # Biases and the scales of norms do not decay.
    groups = [
        {
            "params": [w for w in weights if (w.ndim > 1) == decays],
            "weight_decay": recipe.weight_decay if decays else 0.0,
        }
        for decays in (True, False)
    ]
    fused = not any(weight.is_complex() for weight in weights)
    optimiser: torch.optim.Optimizer
    if recipe.optimizer == "sgd":
        optimiser = torch.optim.SGD(groups, rate, SGD_MOMENTUM, nesterov=True, fused=fused)
        for weight in weights:
            optimiser.state[weight] = {"momentum_buffer": torch.zeros_like(weight)}
        return optimiser
    kind = torch.optim.AdamW if recipe.optimizer == "adamw" else torch.optim.Adam
    optimiser = kind(groups, rate, fused=fused, capturable=rate.is_cuda)
    for weight in weights:
        optimiser.state[weight] = {
            "step": torch.zeros((), device=weight.device),
            "exp_avg": torch.zeros_like(weight),
            "exp_avg_sq": torch.zeros_like(weight),
        }
    return optimiser
