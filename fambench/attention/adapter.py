"""Calling a block that was written for tokens, channels-last maps or several inputs."""

import inspect
import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from torch import Tensor, nn

from fambench.errors import InputError, unknown_name

LAYOUTS = ("channels-first", "channels-last", "tokens")
QUERY_KEY_VALUE = re.compile(r"(q|quer\w+) (k|key\w*) (v|value\w*)", re.IGNORECASE)
SIDE_NAMES = re.compile(r"(d |depth )?(h|height) (w|width)", re.IGNORECASE)
GATING = re.compile(r"g|gate|gating|(gate|gating)_signal", re.IGNORECASE)


@dataclass(frozen=True)
class Convention:
    """How a block's `forward` wants to be called. The strings name its parameters."""

    layout: str = "channels-first"
    prior: str | None = None
    gating: str | None = None
    # Those that get the features by name. Without any, the features go first, by position.
    features: tuple[str, ...] = ()
    # Those that get the map's sides, as in `forward(x, H, W)`.
    sides: tuple[str, ...] = ()

    @property
    def is_plain(self) -> bool:
        return self in (Convention(), Convention(prior="prior"))

    @property
    def takes_any_tokens(self) -> bool:
        """Whether its tokens need not make up a map, so that a class token may be among them."""
        return self.layout == "tokens" and not (self.sides or self.prior or self.gating)


def required_inputs(forward: Callable[..., Any]) -> list[str]:
    return [
        name
        for name, parameter in _parameters(forward).items()
        if parameter.default is parameter.empty
        and parameter.kind not in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD)
    ]


def _parameters(forward: Callable[..., Any]) -> dict[str, inspect.Parameter]:
    return {name: p for name, p in inspect.signature(forward).parameters.items() if name != "self"}


def convention_of(
    forward: Callable[..., Any], layout: str | None = None, prior_arg: str | None = None
) -> Convention:
    """What the options leave open is read from the names of the parameters."""
    if layout not in (None, *LAYOUTS):
        raise unknown_name("layout", str(layout), LAYOUTS)
    parameters = _parameters(forward)
    if prior_arg is not None and prior_arg not in list(parameters)[1:]:
        raise InputError(
            f"prior_arg={prior_arg} must name a parameter of the block's forward, after the "
            f"features. It has: {', '.join(parameters)}."
        )
    prior = prior_arg or ("prior" if "prior" in parameters else None)
    inputs = [name for name in required_inputs(forward) if name != prior]
    if QUERY_KEY_VALUE.fullmatch(" ".join(inputs)):
        return Convention(layout or "tokens", prior, features=tuple(inputs))
    if SIDE_NAMES.fullmatch(" ".join(inputs[1:])):
        return Convention(layout or "tokens", prior, sides=tuple(inputs[1:]))
    gating = [name for name in inputs if GATING.fullmatch(name)]
    if len(inputs) == 2 and len(gating) == 1:
        inputs.remove(gating[0])
        return Convention(layout or "channels-first", prior, gating[0], tuple(inputs))
    return Convention(layout or "channels-first", prior)


def in_layout(maps: Tensor, layout: str) -> Tensor:
    """A view of a channels-first map."""
    if layout == "channels-first":
        return maps
    return (maps.flatten(2) if layout == "tokens" else maps).movedim(1, -1)


class Adapter(nn.Module):
    """Takes and returns channels-first maps. The prior is always N x 1 x sides."""

    def __init__(self, block: nn.Module, convention: Convention) -> None:
        super().__init__()
        self.block = block
        self.convention = convention

    def forward(
        self, features: Tensor, prior: Tensor | None = None, gating: Tensor | None = None
    ) -> Tensor:
        convention = self.convention
        given = self._laid_out(features)
        named: dict[str, Any] = dict.fromkeys(convention.features, given)
        if convention.sides:
            named.update(self._sides(features))
        if convention.prior:
            named[convention.prior] = prior
        if convention.gating:
            named[convention.gating] = given if gating is None else self._laid_out(gating)
        result = self.block(**named) if convention.features else self.block(given, **named)
        if convention.features and isinstance(result, tuple):
            result = result[0]  # the attention weights follow
        if convention.layout == "channels-first" or not isinstance(result, Tensor):
            return result
        if result.shape != given.shape:
            raise InputError(
                f"With layout={convention.layout} the block gets {tuple(given.shape)} and must "
                f"return that shape, not {tuple(result.shape)}."
            )
        return result.movedim(-1, 1).reshape(features.shape)

    def _laid_out(self, maps: Tensor) -> Tensor:
        """Code for tokens calls `view` freely."""
        layout = self.convention.layout
        return maps if layout == "channels-first" else in_layout(maps, layout).contiguous()

    def _sides(self, features: Tensor) -> dict[str, int]:
        names, sides = self.convention.sides, [int(side) for side in features.shape[2:]]
        if len(names) != len(sides):
            raise InputError(
                f"The block takes the sides {', '.join(names)}, so it has no {len(sides)}-D form."
            )
        return {name: sides[axis] for axis, name in enumerate(names)}
