"""What `sites=` and `replace=` mean."""

import re
from dataclasses import dataclass
from functools import cached_property
from itertools import groupby

from fambench.errors import InputError, NotApplicableError
from fambench.networks.placing.branches import branch_spots, residual_branches
from fambench.networks.placing.convolutions import (
    PLAIN,
    TRANSPOSED,
    convolution_spots,
    inner_convolution_spots,
)
from fambench.networks.placing.patterns import spots_after, spots_instead
from fambench.networks.placing.skips import skip_spots
from fambench.networks.placing.spots import Spot, Survey
from fambench.networks.sites import Site

PARTS = ("encoder", "decoder")
# An encoder or a decoder is residual if this share of its layers is in residual blocks.
RESIDUAL_SHARE = 0.4
STAGE = re.compile(r"stage\d+")


@dataclass(frozen=True)
class SiteRules:
    """`network_sites` and `min_channels` are the network's options, which bind every variant."""

    survey: Survey
    network_sites: str | None = None
    min_channels: int = 1

    def chosen(self, sites: str | None = None, replace: str | None = None) -> list[Spot]:
        """A variant's spots, in the order in which they run."""
        if replace:
            spots = [s for each in replace.split("|") for s in spots_instead(self.survey, each)]
        else:
            spots = self._by_rule(sites, self.usual) if sites else self.usual
        wide = [spot for spot in _in_order(spots) if spot.layout.channels >= self.min_channels]
        if spots and not wide:
            raise NotApplicableError(f"No site has min_channels={self.min_channels} or more.")
        return wide

    @cached_property
    def usual(self) -> list[Spot]:
        """Those of a block that does not choose its own."""
        default = _in_order(self._trained(self._default()))
        return self._by_rule(self.network_sites, default) if self.network_sites else default

    def _by_rule(self, rule: str, usual: list[Spot]) -> list[Spot]:
        found = [spot for word in rule.split("|") for spot in self._by_word(word, usual)]
        if not found:
            raise NotApplicableError(
                f"The network has no site for sites={rule}. `fambench sites` lists those that it "
                "has, and a pattern of module names places a block anywhere."
            )
        if not (trained := self._trained(found)):
            raise InputError(
                f"The network's prediction sends no gradient to sites={rule}, so a block there "
                "could not learn. Choose earlier modules."
            )
        return _in_order(trained)

    def _by_word(self, word: str, usual: list[Spot]) -> list[Spot]:
        survey = self.survey
        if word == "default":
            return usual
        if word in PARTS:
            return [spot for spot in usual if survey.part_of(spot) == word]
        if word == "skips" and survey.declares_sites:
            return [spot for spot in self._declared if spot.gating_channels]
        if word == "skips":
            return skip_spots(survey)
        if word == "convolutions":
            return convolution_spots(survey)
        if word == "branches":
            return branch_spots(survey, residual_branches(survey))
        if STAGE.fullmatch(word) and all(call.name != word for call in survey.graph.calls):
            return [spot for spot, stage in stages_of(usual).items() if stage == word]
        return spots_after(survey, word)

    @cached_property
    def _declared(self) -> list[Spot]:
        calls = [call for call in self.survey.graph.calls if isinstance(call.module, Site)]
        return list(filter(None, map(self.survey.after, calls)))

    def _default(self) -> list[Spot]:
        """Residual branches' ends, and in a part that is mostly plain, its convolutions too."""
        if self.survey.declares_sites:
            return [spot for spot in self._declared if not spot.gating_channels]
        survey = self.survey
        branches = residual_branches(survey)
        spots = branch_spots(survey, branches)
        inside = {node.origin for branch in branches for node in branch.inside}
        for part in PARTS:
            layers = [n for n in survey.trained if n.is_layer and survey.part_of(n) == part]
            if sum(layer in inside for layer in layers) >= RESIDUAL_SHARE * len(layers):
                continue
            # A decoder may be made of transposed convolutions alone.
            for kinds in (PLAIN, TRANSPOSED):
                found = inner_convolution_spots(survey, kinds)
                plain = [
                    s for s in found if survey.part_of(s) == part and s.node.origin not in inside
                ]
                if plain:
                    spots += plain
                    break
        return spots

    def _trained(self, spots: list[Spot]) -> list[Spot]:
        return [spot for spot in spots if self.survey.is_trained(spot)]


def stages_of(spots: list[Spot]) -> dict[Spot, str]:
    """A stage is a run of sites whose maps have one size."""
    runs = groupby(spots, key=lambda spot: spot.layout.grid)
    return {spot: f"stage{number}" for number, (_, run) in enumerate(runs, 1) for spot in run}


def _in_order(spots: list[Spot]) -> list[Spot]:
    return sorted({spot.name: spot for spot in spots}.values(), key=lambda spot: spot.moment)
