"""A user's own network, as it is, with sites attached by forward hooks."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass
from fnmatch import fnmatchcase
from typing import Any

import torch
from torch import Tensor, nn

from fambench.errors import InputError
from fambench.networks.layers import resize_like
from fambench.networks.sites import Backbone, Site

PROBE_SIDE = 64
PROBABILITY_MARGIN = 1e-6


@dataclass(frozen=True)
class _Call:
    name: str
    module: nn.Module
    given: Any
    result: Tensor


class UserBackbone(Backbone):
    size_multiple = 32

    def __init__(self, network: nn.Module, patterns: list[str] | None) -> None:
        super().__init__()
        self.network = network
        first = next((m for m in network.modules() if isinstance(m, nn.Conv2d)), None)
        if first is None:
            raise InputError("The network has no nn.Conv2d, so it has no sites. It must be 2-D.")
        self.input_channels = first.in_channels or 1  # a lazy convolution says 0
        calls, output = self._probe()
        chosen = _matching(calls, patterns) if patterns else _between_convolutions(calls)
        if not chosen:
            names = ", ".join(list(dict.fromkeys(call.name for call in calls))[:20])
            raise InputError(
                f"The network has zero sites{f' that match {patterns}' if patterns else ''}. Give "
                f"sites=PATTERN for modules that return N x C x H x W, such as: {names}."
            )
        self.site_names = list(chosen)
        self.attached = nn.ModuleList(Site(channels) for channels in chosen.values())
        for name, site in self.sites().items():
            network.get_submodule(name).register_forward_hook(_Through(site))
        # A loss on logits would be silently wrong for a network that ends in a sigmoid.
        last_step = type(output.grad_fn).__name__
        self.gives_probabilities = last_step.startswith(("Sigmoid", "Softmax"))
        if output.ndim != 4 or output.shape[1] > 2:
            self.untrainable_because = (
                f"The network returns {tuple(output.shape)}, not a map with one or two channels, "
                "so it can be counted and timed but not trained."
            )

    def sites(self) -> dict[str, Site]:
        attached = (module for module in self.attached if isinstance(module, Site))
        return dict(zip(self.site_names, attached, strict=True))

    def forward(self, image: Tensor) -> Tensor:
        output = _main_output(self.network(image))
        if self.untrainable_because:
            return output
        if self.gives_probabilities:
            output = output[:, -1:].float().logit(PROBABILITY_MARGIN)
        elif output.shape[1] == 2:
            output = output[:, 1:] - output[:, :1]
        return output if output.shape[2:] == image.shape[2:] else resize_like(output, image, False)

    def _probe(self) -> tuple[list[_Call], Tensor]:
        """The calls that return maps, in the order in which they end."""
        calls: list[_Call] = []
        names = {module: name for name, module in self.network.named_modules() if name}

        def note(module: nn.Module, given: tuple[Any, ...], result: Any) -> None:
            if isinstance(result, Tensor) and result.ndim == 4:
                calls.append(_Call(names[module], module, given[0] if given else None, result))

        hooks = [module.register_forward_hook(note) for module in names]
        with torch.enable_grad():
            image = torch.zeros(2, self.input_channels, PROBE_SIDE, PROBE_SIDE, requires_grad=True)
            output = _main_output(self.network.eval()(image.clone()))
        self.network.train()
        for hook in hooks:
            hook.remove()
        return calls, output


class _Through:
    """A hook that, unlike a closure, follows the network when it is copied."""

    def __init__(self, site: Site) -> None:
        self.site = site

    def __call__(self, _module: nn.Module, _given: object, result: Tensor) -> Tensor:
        return self.site(result)


def _main_output(output: Any) -> Tensor:
    if isinstance(output, Mapping):
        output = next((output[key] for key in ("out", "logits") if key in output), None)
    elif isinstance(output, list | tuple):
        output = output[0]
    if not isinstance(output, Tensor):
        raise InputError("The network must return a tensor, a list of them, or {'out': tensor}.")
    return output


def _matching(calls: list[_Call], patterns: list[str]) -> dict[str, int]:
    chosen: dict[str, int] = {}
    for call in calls:
        channels = call.result.shape[1]
        is_wanted = any(fnmatchcase(call.name, pattern.strip()) for pattern in patterns)
        if is_wanted and chosen.setdefault(call.name, channels) != channels:
            raise InputError(
                f"'{call.name}' is called with both {chosen[call.name]} and {channels} channels, "
                "so one block cannot follow it. Narrow the sites pattern."
            )
    return chosen


def _between_convolutions(calls: list[_Call]) -> dict[str, int]:
    """After each convolution wider than 1x1 but the last, past its own norm and activation."""
    times_called = Counter(call.name for call in calls)
    ends: list[_Call] = []
    last_convolution = next((c for c in calls[::-1] if isinstance(c.module, nn.Conv2d)), None)
    for call in calls:
        if call is last_convolution:
            break
        if times_called[call.name] > 1:
            continue
        if isinstance(call.module, nn.Conv2d):
            if call.module.kernel_size != (1, 1) and call.module.out_channels > 2:
                ends.append(call)
        elif ends and call.given is ends[-1].result and _keeps_map(call):
            ends[-1] = call
    return {call.name: call.result.shape[1] for call in ends}


def _keeps_map(call: _Call) -> bool:
    mixes = any(weight.ndim > 1 for weight in call.module.parameters())
    return call.result.shape == call.given.shape and not mixes
