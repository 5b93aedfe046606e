"""Running a site at its spot, without changing the network's code.

The hooks are objects and not closures, so that they follow the network when it is copied or saved.
"""

from typing import Any

import torch
from torch import Tensor, nn

from fambench.attention.adapter import Adapter
from fambench.networks.placing.habits import Habits, habits_of
from fambench.networks.placing.spots import Argument, Spot
from fambench.networks.sites import Feed, Site


def install(network: nn.Module, spot: Spot, site: Site, feed: Feed) -> None:
    """The site already has its block, if it is to have one."""
    module, hook = network.get_submodule(spot.module), SiteHook(spot, site, feed)
    if spot.relation == "after":
        module.register_forward_hook(hook.after)
    elif spot.relation == "before":
        module.register_forward_pre_hook(hook.before, with_kwargs=True)
    elif spot.relation == "instead":
        stand_in = Replacement(hook).train(module.training)
        for name, each in list(network.named_modules(remove_duplicate=False)):
            if each is module:
                network.set_submodule(name, stand_in)


def gets_every_token(spot: Spot, block: nn.Module | None) -> bool:
    """A block for tokens gets the class token too."""
    is_for_tokens = isinstance(block, Adapter) and block.convention.takes_any_tokens
    return is_for_tokens and spot.layout.extra_tokens > 0


class SiteHook:
    def __init__(self, spot: Spot, site: Site, feed: Feed) -> None:
        self.site, self.feed, self.layout = site, feed, spot.layout
        self.features, self.gating = spot.features, spot.gating
        self.tuple_length = spot.tuple_length
        self.gets_every_token = gets_every_token(spot, site.block)
        is_view = spot.layout.kind != "channels-first" or bool(
            spot.features and spot.features.channels
        )
        habits = Habits(needs_contiguous=False, keeps_output=False)
        if site.block is not None and (is_view or spot.node.is_overwritten):
            habits = habits_of(site.block, site.channels, len(spot.layout.grid))
        self.copies_input = is_view and habits.needs_contiguous
        self.copies_output = spot.node.is_overwritten and habits.keeps_output

    def after(self, _module: nn.Module, _args: Any, result: Any) -> Any:
        if self.tuple_length:
            return (self._through_site(result[0]), *result[1:])
        return self._through_site(result)

    def before(self, _module: nn.Module, args: Any, kwargs: dict[str, Any]) -> Any:
        assert self.features is not None
        key, given = self.features.key, dict(enumerate(args)) | kwargs
        result = self._of_inputs(given)
        if self.site.block is None:
            return None
        if self.features.channels:
            start, stop = self.features.channels
            result = torch.cat([given[key][:, :start], result, given[key][:, stop:]], 1)
        if isinstance(key, int):
            return (*args[:key], result, *args[key + 1 :]), kwargs
        return args, kwargs | {key: result}

    def instead(self, args: Any, kwargs: dict[str, Any]) -> Any:
        result = self._of_inputs(dict(enumerate(args)) | kwargs)
        return (result, *[None] * (self.tuple_length - 1)) if self.tuple_length else result

    def _of_inputs(self, given: dict[Any, Any]) -> Tensor:
        assert self.features is not None
        gating = _picked(given, self.gating) if self.gating else None
        return self._through_site(_picked(given, self.features), gating)

    def _through_site(self, features: Tensor, gating: Tensor | None = None) -> Tensor:
        if self.gets_every_token:
            maps = features.mT[(..., *[None] * (len(self.layout.grid) - 1))]
        else:
            maps = self.layout.as_map(features, self.feed.image_size)
        maps = self.site(maps.contiguous() if self.copies_input else maps, gating)
        if self.site.block is None:
            return features
        if self.copies_output and torch.is_grad_enabled():
            maps = maps.clone()
        return maps.flatten(2).mT if self.gets_every_token else self.layout.restored(maps, features)


def _picked(given: dict[Any, Any], argument: Argument) -> Tensor:
    tensor = given[argument.key]
    return tensor[:, slice(*argument.channels)] if argument.channels else tensor


class Replacement(nn.Module):
    """Takes the inputs of the module that it replaces."""

    def __init__(self, hook: SiteHook) -> None:
        super().__init__()
        self.hook = hook

    def forward(self, *args: Any, **kwargs: Any) -> Any:
        return self.hook.instead(args, kwargs)
