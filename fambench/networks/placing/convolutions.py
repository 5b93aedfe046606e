"""Sites between convolutions, as the FAM paper has them."""

from torch import nn

from fambench.networks.placing.spots import Spot, Survey
from fambench.networks.probing.graph import Call
from fambench.networks.probing.outputs import last_layer

PLAIN = (nn.Conv2d, nn.Conv3d)
TRANSPOSED = (nn.ConvTranspose2d, nn.ConvTranspose3d)


def convolution_spots(survey: Survey) -> list[Spot]:
    """After each convolution wider than 1x1 but the last, past its own norm and activation."""
    calls = survey.graph.calls
    last = max((i for i, call in enumerate(calls) if isinstance(call.module, PLAIN)), default=0)
    return _after_each(survey, calls[:last], PLAIN)


def inner_convolution_spots(survey: Survey, kinds: tuple[type, ...]) -> list[Spot]:
    """The same, sparing the head, which need not be the last of its kind."""
    heads = {last_layer(output).module for output in survey.outputs}
    return _after_each(survey, [c for c in survey.graph.calls if c.name not in heads], kinds)


def _after_each(survey: Survey, calls: list[Call], kinds: tuple[type, ...]) -> list[Spot]:
    single = set(survey.graph.single_calls)
    ends: list[Call] = []
    for call in calls:
        if call not in single or not call.result:
            continue
        if isinstance(call.module, PLAIN + TRANSPOSED):
            is_wide = max(call.module.kernel_size) > 1 and call.module.out_channels > 2
            if is_wide and isinstance(call.module, kinds):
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
