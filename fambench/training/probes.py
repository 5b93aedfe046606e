"""What the blocks do on the test samples: dead gates, empty priors and spatial maps."""

from collections.abc import Callable
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from fambench.attention.adapter import Adapter
from fambench.attention.gates import ChannelMLP
from fambench.data.prepared import IGNORED
from fambench.networks.sites import Site
from fambench.records.base import Size
from fambench.records.training import SiteState
from fambench.tasks.task import Batch


class SiteProbe:
    """Hooks stay for good, so this is for a network whose training is over."""

    def __init__(self, site: Site) -> None:
        self.size: Size = ()
        self.last_map: Tensor | None = None
        self._fired: bool | None = None
        self._prior_is_empty: Tensor | None = None
        self._empty_priors = self._priors = 0
        self._moments = torch.zeros(3, 3, dtype=torch.float64)
        site.register_forward_pre_hook(self._see_features)
        for part in site.modules():
            if isinstance(part, ChannelMLP):
                part.register_forward_hook(self._see_gate)
        own = site.block.block if isinstance(site.block, Adapter) else site.block
        if isinstance(spatial := getattr(own, "spatial", None), nn.Module):
            spatial.register_forward_hook(self._see_map)

    def _see_features(self, site: Any, inputs: tuple[Tensor]) -> None:
        self.size = tuple(inputs[0].shape[2:])
        if site.feed:
            self._prior_is_empty = site.feed.at(inputs[0]).flatten(1).amax(1) == 0

    def _see_gate(self, _mlp: nn.Module, _inputs: object, logits: Tensor) -> None:
        self._fired = bool(self._fired) or bool(logits.any())

    def _see_map(self, _spatial: nn.Module, _inputs: object, output: object) -> None:
        if isinstance(output, Tensor) and output.shape[1:] == (1, *self.size):
            self.last_map = output.float()

    def after_batch(self, batch: Batch, pad: Callable[[Tensor], Tensor]) -> None:
        if self._prior_is_empty is not None and batch.prior is not None:
            has_prior = batch.prior.flatten(1).amax(1) > 0
            self._priors += int(has_prior.sum())
            self._empty_priors += int((has_prior & self._prior_is_empty).sum())
        if self.last_map is not None and batch.target.ndim > 1:
            foreground = pad(((batch.target > 0) & (batch.target != IGNORED)).float())
            share = F.interpolate(foreground, self.size, mode="area")
            columns = torch.stack([torch.ones_like(share), self.last_map, share]).flatten(1)
            self._moments += (columns.double() @ columns.double().T).cpu()

    def state(self) -> SiteState:
        return SiteState(
            size=self.size,
            gate_is_dead=None if self._fired is None else not self._fired,
            empty_prior_share=self._empty_priors / self._priors if self._priors else None,
            map_correlation=self._correlation(),
        )

    def _correlation(self) -> float | None:
        means = self._moments[0, 1:] / self._moments[0, 0]
        covariance = self._moments[1:, 1:] / self._moments[0, 0] - means.outer(means)
        if not (covariance.diag() > 1e-12).all():  # no map, or a constant one
            return None
        return float(covariance[0, 1] / covariance.diag().prod().sqrt())
