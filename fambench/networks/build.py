"""A network with a block at each of its sites."""

from collections.abc import Callable, Sequence

from torch import nn

from fambench.attention.prior_input import PriorResize
from fambench.attention.spec import BlockSpec
from fambench.errors import InputError
from fambench.networks.backbone import Backbone
from fambench.networks.demand import DEFAULT_SIDE, Demand
from fambench.networks.placing.filling import fill, fill_site, sites_rule, spots_for
from fambench.networks.placing.hooks import gets_every_token
from fambench.networks.placing.rules import SiteRules
from fambench.networks.placing.spots import Spot, Survey
from fambench.networks.probing.inputs import trace_at
from fambench.networks.probing.tracing import Prober
from fambench.networks.sites import Site
from fambench.networks.spec import NetworkSpec
from fambench.networks.task_network import TaskNetwork
from fambench.networks.user_network import UserBackbone, user_backbone
from fambench.records.task import Signature


def build_network(
    network: str | Callable[..., nn.Module] | NetworkSpec,
    attention: str | Callable[..., nn.Module] | BlockSpec | None = "none",
    width: float = 1.0,
    *,
    prior_resize: PriorResize = "area",
    signature: Signature | None = None,
    size: Sequence[int] | None = None,
    in_channels: int | None = None,
) -> TaskNetwork:
    """Build a network with a block at each of its sites.

    The backbone draws its weights before any block does, so under one seed all blocks share them.

    Args:
        network: a built-in name, a spec such as `"timm:resnet18"`, or a function that builds one.
        attention: the block's spec, which may place it with `sites=` or `replace=`.
        width: the multiplier of the network's usual channels.
        prior_resize: how the prior is brought to each site's size.
        signature: the task that the network's input and head are fitted to. Without one, the
            head stays as it was built.
        size: the sides of the images that will run. By default the network's own, or else 64.
        in_channels: the images' channels, where there is no signature to say so.

    Returns:
        A module that takes images, and a prior if the block needs one, and returns logits.

    Example:
        >>> model = build_network("unet", "se,sites=decoder", width=0.25)
        >>> len(model.sites()), model(torch.rand(2, 1, 64, 64)).shape
        (4, torch.Size([2, 1, 64, 64]))
    """
    if not width > 0:
        raise InputError(f"The width multiplier must be above 0, not {width}.")
    spec, block = NetworkSpec.parse(network), BlockSpec.parse(attention or "none")
    demand = Demand.of(signature, size, in_channels)
    backbone, survey = bare_backbone(spec, width, demand)
    model = TaskNetwork(backbone, spec.actual_width(width), spec.is_narrowed(width), prior_resize)
    if survey or spec.options or block.replace or sites_rule(block):
        rules = SiteRules(survey or survey_of(backbone, demand), spec.sites, spec.min_channels)
        spots = spots_for(block, rules)
        root = backbone.network if isinstance(backbone, UserBackbone) else backbone
        sites = fill(root, spots, block, model.narrowed, model.feed)
        backbone.untrainable_because = backbone.untrainable_because or _cut_off(rules, spots, sites)
    else:
        declared = backbone.declared_sites().items()
        sites = {name: site for name, site in declared if not site.gating_channels}
        for site in sites.values():
            fill_site(site, block, model.narrowed, backbone.spatial_dims, model.feed)
    model.adopt(sites)
    return model


def bare_backbone(
    spec: NetworkSpec, width: float, demand: Demand
) -> tuple[Backbone, Survey | None]:
    """A built-in declares its sites, so it is surveyed only when others are asked for."""
    network = spec.build(spec.actual_width(width), demand)
    if isinstance(network, Backbone):
        return network, None
    return user_backbone(spec, network, demand)


def survey_of(backbone: Backbone, demand: Demand) -> Survey:
    size = backbone.padded_size(demand.size or (DEFAULT_SIDE,) * backbone.spatial_dims)
    graph = trace_at(Prober(backbone), backbone.input_channels, size)
    return Survey(graph, list(graph.outputs.values()), backbone.decoder_parts, declares_sites=True)


def _cut_off(rules: SiteRules, spots: list[Spot], sites: dict[str, Site]) -> str | None:
    """A class token learns of the image through attention alone."""
    for spot in spots[-1:]:
        is_unread = spot.layout.extra_tokens and not rules.survey.reads_patches(
            spot.node, spot.layout
        )
        if is_unread and not gets_every_token(spot, sites[spot.name].block):
            return (
                f"The network predicts from its class token, which the patches cannot reach once "
                f"'{spot.name}' is replaced. Pool its patches instead, as with global_pool=avg."
            )
    return None
