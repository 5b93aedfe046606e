"""Advice that has been tried: an option under which the failing trial passes."""

from collections.abc import Callable, Iterator

import torch
from torch import nn

from fambench.attention.adapter import required_inputs
from fambench.attention.spec import BlockSpec
from fambench.checking.fixes import IN_PLACE_FIX
from fambench.networks.probing.recorder import tensors_in
from fambench.records.checks import Problem, Trial

Passes = Callable[[BlockSpec, Trial], bool]
WIDTHS = (8, 16, 32, 64, 128, 256)
TRIALS_FOR_EACH_OPTION = 3
CLASS_COUNTS = {"classes", "num_classes", "n_classes"}
NETWORK_CONVOLUTIONS = 10
IMAGE_SIDE = 32


def with_tested_advice(
    block: BlockSpec, problems: list[Problem], all_failed: bool, passes: Passes
) -> list[Problem]:
    if problems and all_failed and (found := _other_way_to_call(block, problems, passes)):
        other, fix = found
        return [
            problem.model_copy(update={"fix": fix}) if passes(other, problem.trial) else problem
            for problem in problems
        ]
    widths = {problem: _least_width(block, problem.trial, passes) for problem in problems}
    least = max(filter(None, widths.values()), default=None)
    skip = (
        f"; or skip the narrow sites, for every variant alike, with the network's option "
        f"min_channels={least}, as in --network unet,min_channels={least}"
    )
    return [
        problem.model_copy(update={"fix": problem.fix + skip}) if widths[problem] else problem
        for problem in problems
    ]


def _other_way_to_call(
    block: BlockSpec, problems: list[Problem], passes: Passes
) -> tuple[BlockSpec, str] | None:
    if any(problem.fix == IN_PLACE_FIX for problem in problems):
        return None  # an adapter's copy would only hide that
    widest_first = sorted((p.trial for p in problems), key=lambda trial: trial.shape[1] < 64)
    for option, value, meaning in _ways_to_call(block):
        other = block.with_options(**{option: value})
        if any(passes(other, trial) for trial in widest_first[:TRIALS_FOR_EACH_OPTION]):
            return other, f"{meaning}, add ,{option}={value} to its spec"
    return None


def _ways_to_call(block: BlockSpec) -> Iterator[tuple[str, str, str]]:
    if "layout" not in block.options:
        yield "layout", "tokens", "if it takes N x L x C tokens"
        yield "layout", "channels-last", "if it takes N x H x W x C maps"
    built = _built(block, 64, 2)
    if built is not None and "prior_arg" not in block.options:
        for name in required_inputs(built.forward)[1:2]:
            yield "prior_arg", name, f"if `{name}` is the prior"


def _least_width(block: BlockSpec, trial: Trial, passes: Passes) -> int | None:
    """It must pass at twice the width too, which a block for one fixed width does not."""
    batch, channels, *sides = trial.shape

    def passes_at(width: int) -> bool:
        return passes(block, trial.model_copy(update={"shape": (batch, width, *sides)}))

    wider = [width for width in WIDTHS if width > channels]
    if not wider or not passes_at(WIDTHS[-1]):
        return None
    return next((width for width in wider if passes_at(width) and passes_at(2 * width)), None)


def is_whole_network(block: BlockSpec, spatial_dims: int) -> bool:
    """For a block that has failed: it has classes or many layers, or classifies an image."""
    if CLASS_COUNTS.intersection(block.parameters()):
        return True
    built = _built(block, 3, spatial_dims)
    if built is None:
        return False
    convolutions = [part for part in built.modules() if isinstance(part, nn.Conv2d | nn.Conv3d)]
    if len(convolutions) < 2 or convolutions[0].in_channels not in (1, 3):
        return False
    image = torch.rand(2, convolutions[0].in_channels, *[IMAGE_SIDE] * spatial_dims)
    wider = _built(block, 64, spatial_dims)
    try:
        with torch.no_grad():
            _, output = next(tensors_in(built.eval()(image)))
    except Exception:
        return False
    ignores_channels = _weight_shapes(wider) == _weight_shapes(built)
    is_large = len(convolutions) >= NETWORK_CONVOLUTIONS
    return output.ndim == 2 or ignores_channels or (is_large and output.shape != image.shape)


def _built(block: BlockSpec, channels: int, spatial_dims: int) -> nn.Module | None:
    try:
        return block.build(channels, spatial_dims=spatial_dims)
    except Exception:
        return None


def _weight_shapes(module: nn.Module | None) -> list[torch.Size]:
    return [] if module is None else [weight.shape for weight in module.parameters()]
