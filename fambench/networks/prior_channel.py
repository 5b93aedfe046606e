"""The control that gives a network the prior as one more channel of its input."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn

from fambench.attention.dimensions import CONV, resize_like
from fambench.errors import NotApplicableError
from fambench.networks.sites import Feed


def feed_prior_to(convolutions: Sequence[nn.Conv2d | nn.Conv3d], feed: Feed) -> None:
    """The image itself is left alone, since a network may normalise it or add it on later."""
    if not convolutions:
        raise NotApplicableError("The network starts with no convolution to give the prior to.")
    for conv in convolutions:
        if type(conv) in CONV.values() and conv.groups == 1 and conv.weight.requires_grad:
            _widen(conv, feed)
        else:
            _add_beside(conv, feed)


def _widen(conv: nn.Conv2d | nn.Conv3d, feed: Feed) -> None:
    weight = conv.weight.detach()
    conv.weight = nn.Parameter(torch.cat([weight, torch.zeros_like(weight[:, :1])], 1))
    conv.in_channels += 1
    conv.register_forward_pre_hook(_AppendPrior(feed))


def _add_beside(conv: Any, feed: Feed) -> None:
    """The same sum, for weights that are frozen, grouped or worked on before use."""
    geometry = conv.kernel_size, conv.stride, conv.padding, conv.dilation
    with torch.random.fork_rng([]):
        beside = CONV[len(conv.kernel_size)](1, conv.out_channels, *geometry, bias=False)
    nn.init.zeros_(beside.weight)
    conv.of_prior = beside.to(conv.weight)
    conv.register_forward_hook(_AddPriorTerm(feed), prepend=True)


class _AppendPrior:
    def __init__(self, feed: Feed) -> None:
        self.feed = feed

    def __call__(self, _conv: nn.Module, given: tuple[Tensor, ...]) -> Tensor:
        return torch.cat([given[0], self.feed.at(given[0]).expand_as(given[0][:, :1])], 1)


class _AddPriorTerm:
    def __init__(self, feed: Feed) -> None:
        self.feed = feed

    def __call__(self, conv: Any, given: tuple[Tensor, ...], result: Tensor) -> Tensor:
        term = conv.of_prior(self.feed.at(given[0]))
        # A convolution that pads by itself gives a slightly larger map.
        return result + (term if term.shape[2:] == result.shape[2:] else resize_like(term, result))
