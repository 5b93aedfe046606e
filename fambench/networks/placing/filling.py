"""Putting a variant's blocks at their spots."""

from torch import nn

from fambench.attention.spec import BlockSpec
from fambench.errors import InputError
from fambench.networks.placing.hooks import install
from fambench.networks.placing.rules import SiteRules
from fambench.networks.placing.spots import Spot
from fambench.networks.sites import Feed, Site


def sites_rule(block: BlockSpec) -> str | None:
    """A skip gate goes on the skip connections, unless it is told otherwise."""
    if block.sites and block.replace:
        raise InputError(f"{block.name} has both sites= and replace=. Give one of them.")
    return "skips" if block.is_skip_gate and not (block.sites or block.replace) else block.sites


def spots_for(block: BlockSpec, rules: SiteRules) -> list[Spot]:
    spots = rules.chosen(sites_rule(block), block.replace)
    if not spots and not block.is_none:
        raise InputError(
            "The network has zero sites: no residual branch, and no inner convolution wider than "
            "1x1. Give sites=PATTERN with the names of modules that return a map."
        )
    if block.is_skip_gate and not all(spot.gating_channels for spot in spots):
        raise InputError(
            f"{block.name} gates a skip connection by the decoder's map, which these sites do not "
            "have. Leave out sites=, or replace= a module that takes both maps."
        )
    return spots


def fill(
    network: nn.Module, spots: list[Spot], block: BlockSpec, narrowed: bool, feed: Feed
) -> dict[str, Site]:
    sites = {}
    for spot in spots:
        module = network.get_submodule(spot.module)
        is_declared = spot.relation == "declared" and isinstance(module, Site)
        site = module if is_declared else Site(spot.layout.channels, spot.gating_channels)
        assert isinstance(site, Site)
        fill_site(site, block, narrowed, len(spot.layout.grid), feed)
        install(network, spot, site, feed)
        sites[spot.name] = site
    return sites


def fill_site(site: Site, block: BlockSpec, narrowed: bool, spatial_dims: int, feed: Feed) -> None:
    if not block.is_none:
        gating_channels = site.gating_channels if block.is_skip_gate else None
        site.fill(block.build(site.channels, narrowed, spatial_dims, gating_channels), feed)
