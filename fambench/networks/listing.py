"""A network's sites, as `fambench sites` shows them."""

from dataclasses import dataclass

import torch

from fambench.loading.syntax import alternatives
from fambench.networks.build import bare_backbone, survey_of
from fambench.networks.demand import Demand
from fambench.networks.placing.rules import SiteRules, stages_of
from fambench.networks.spec import NetworkSpec
from fambench.records.base import Shape


@dataclass(frozen=True)
class ListedSite:
    name: str
    # Of the channels-first map that a block gets, however the network holds it.
    shape: Shape
    layout: str
    part: str
    # Only the network's usual sites belong to a stage.
    stage: str | None


def list_sites(
    network: NetworkSpec, shape: Shape | None, rule: str | None
) -> tuple[Shape, list[ListedSite]]:
    """The shape that runs, and the sites that the rule gives there."""
    demand = Demand.of(None, shape[2:], shape[1]) if shape else Demand()
    with torch.device("meta" if network.is_built_in else "cpu"):
        backbone, survey = bare_backbone(network, 1.0, demand)
    survey = survey or survey_of(backbone, demand)
    rules = SiteRules(survey, network.sites, network.min_channels)
    stages = {spot.name: stage for spot, stage in stages_of(rules.usual).items()}
    batch, channels = shape[:2] if shape else (1, backbone.input_channels)
    return (batch, channels, *survey.graph.size), [
        ListedSite(
            spot.name,
            (batch, spot.layout.channels, *spot.layout.grid),
            spot.layout.kind,
            "skips" if spot.gating_channels else survey.part_of(spot),
            stages.get(spot.name),
        )
        for spot in rules.chosen(alternatives("sites", rule))
    ]
