"""Attention sites, and what a forward pass carries to them."""

from torch import Tensor, nn

from fambench.attention.dimensions import resize_like
from fambench.attention.prior_input import (
    PriorResize,
    call_block,
    fit_prior,
    takes_gating,
    takes_prior,
)
from fambench.errors import InputError


class Feed:
    """The image's size and the prior of the forward pass in progress."""

    def __init__(self, resize: PriorResize = "area") -> None:
        self.resize = resize
        self.image_size: tuple[int, ...] = ()
        self.load(None)

    def load(self, prior: Tensor | None) -> None:
        self._prior = prior
        self._resized: dict[tuple[int, ...], Tensor] = {}

    def at(self, features: Tensor) -> Tensor:
        """The prior, resized once for each size of map."""
        if self._prior is None:
            raise InputError("This block needs the shape prior: call network(image, prior=prior).")
        size = tuple(map(int, features.shape[2:]))
        if size not in self._resized:
            self._resized[size] = fit_prior(self._prior, features, self.resize)
        return self._resized[size]


class Site(nn.Module):
    """A place for a block, which gets a channels-first map. Empty, it passes its features on.

    On a skip connection it also gets the decoder's map, which has `gating_channels`.
    """

    def __init__(self, channels: int, gating_channels: int | None = None) -> None:
        super().__init__()
        self.channels = channels
        self.gating_channels = gating_channels
        self.block: nn.Module | None = None
        self.feed: Feed | None = None
        self.is_gated = False

    def fill(self, block: nn.Module, feed: Feed) -> None:
        self.block = block
        self.feed = feed if takes_prior(block) else None
        self.is_gated = takes_gating(block)

    def forward(self, features: Tensor, gating: Tensor | None = None) -> Tensor:
        if self.block is None:
            return features
        if gating is None or not self.is_gated:
            gating = None
        elif gating.shape[2:] != features.shape[2:]:
            gating = resize_like(gating, features)
        return call_block(
            self.block, features, self.feed.at(features) if self.feed else None, gating
        )
