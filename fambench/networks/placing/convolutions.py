"""Sites between convolutions, as the FAM paper has them."""

from torch import nn

from fambench.networks.placing.spots import Spot, Survey
from fambench.networks.probing.graph import Call


def convolution_spots(survey: Survey, spare_the_last: bool = True) -> list[Spot]:
    """After each convolution wider than 1x1, past its own norm and activation."""
    graph, single = survey.graph, set(survey.graph.single_calls)
    maps = [c for c in graph.calls if c.result and len(c.result.shape) == len(graph.image.shape)]
    convolutions = [call for call in maps if isinstance(call.module, nn.Conv2d | nn.Conv3d)]
    if spare_the_last and convolutions:
        maps = maps[: maps.index(convolutions[-1])]
    ends: list[Call] = []
    for call in filter(single.__contains__, maps):
        if isinstance(call.module, nn.Conv2d | nn.Conv3d):
            if max(call.module.kernel_size) > 1 and call.module.out_channels > 2:
                ends.append(call)
        elif ends and _finishes(call, ends[-1]):
            ends[-1] = call
    return [spot for spot in map(survey.after, ends) if spot]


def _finishes(call: Call, earlier: Call) -> bool:
    """Whether it takes the earlier call's very tensor, and mixes neither channels nor pixels."""
    given = call.arguments.get(0)
    if not (given and call.result and earlier.result and given.origin is earlier.result.origin):
        return False
    mixes = any(weight.ndim > 1 for weight in call.module.parameters())
    return call.result.shape == given.shape and not mixes
