"""Attention sites, and the wrapper that carries the prior to them."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from fambench.attention.prior_input import PriorResize, call_block, fit_prior, takes_prior
from fambench.errors import InputError


class PriorFeed:
    """The prior of the forward pass in progress, resized once for each size of map."""

    def __init__(self, resize: PriorResize = "area") -> None:
        self.resize = resize
        self.load(None)

    def load(self, prior: Tensor | None) -> None:
        self._prior = prior
        self._resized: dict[tuple[int, ...], Tensor] = {}

    def at(self, features: Tensor) -> Tensor:
        if self._prior is None:
            raise InputError("This block needs the shape prior: call network(image, prior).")
        size = tuple(map(int, features.shape[2:]))
        if size not in self._resized:
            self._resized[size] = fit_prior(self._prior, features, self.resize)
        return self._resized[size]


class Site(nn.Module):
    """A place for a block. Empty, it passes its features on."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.channels = channels
        self.block: nn.Module | None = None
        self.feed: PriorFeed | None = None

    def fill(self, block: nn.Module, feed: PriorFeed) -> None:
        self.block = block
        self.feed = feed if takes_prior(block) else None

    def forward(self, features: Tensor) -> Tensor:
        if self.block is None:
            return features
        return call_block(self.block, features, self.feed.at(features) if self.feed else None)


class Backbone(nn.Module):
    """A network with empty sites, which maps images to logits of the same size."""

    input_channels = 1
    size_multiple = 1
    min_side = 32  # leaves BatchNorm more than one value at the deepest level, at batch 1
    untrainable_because: str | None = None

    def sites(self) -> dict[str, Site]:
        return {name: module for name, module in self.named_modules() if isinstance(module, Site)}


class SegmentationNetwork(nn.Module):
    """N x 1 x H x W images, and priors if a block needs them, to N x 1 x H x W logits."""

    def __init__(self, backbone: Backbone, width: float, prior_resize: PriorResize) -> None:
        super().__init__()
        self.backbone = backbone
        self.width = width
        self.feed = PriorFeed(prior_resize)
        self.prior_is_input = False

    def sites(self) -> dict[str, Site]:
        return self.backbone.sites()

    def add_prior_channel(self) -> None:
        """Feed the prior to the first convolution, through new weights that start at zero."""
        first = next(m for m in self.backbone.modules() if isinstance(m, nn.Conv2d))
        weight = first.weight.detach()
        first.weight = nn.Parameter(torch.cat([weight, torch.zeros_like(weight[:, :1])], 1))
        first.in_channels += 1
        self.prior_is_input = True

    def forward(self, image: Tensor, prior: Tensor | None = None) -> Tensor:
        if image.ndim != 4 or image.shape[1] != 1:
            raise InputError(f"The image must be N x 1 x H x W, not {tuple(image.shape)}.")
        height, width = map(int, image.shape[2:])
        if prior is not None:
            prior = self.pad(fit_prior(prior, image, self.feed.resize))
        image = self.pad(image).expand(-1, self.backbone.input_channels, -1, -1)
        self.feed.load(prior)
        try:
            if self.prior_is_input:
                image = torch.cat([image, self.feed.at(image)], 1)
            logits = self.backbone(image)
        finally:
            self.feed.load(None)
        # A user's classifier has no map to crop; it can still be counted and timed.
        return logits[..., :height, :width] if logits.ndim == 4 else logits

    def pad(self, maps: Tensor) -> Tensor:
        multiple, least = self.backbone.size_multiple, self.backbone.min_side
        sides = map(int, maps.shape[2:])
        bottom, right = (max(-side % multiple, least - side) for side in sides)
        return F.pad(maps, (0, right, 0, bottom)) if bottom or right else maps
