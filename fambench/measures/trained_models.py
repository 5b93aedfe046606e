"""Which models a run trains. The same are counted and timed, so that cost and gain match."""

from collections.abc import Iterator
from typing import NamedTuple

from fambench.data.splits import Split
from fambench.errors import InputError
from fambench.measures.lineup import block_takes_prior
from fambench.measures.planner import Planner, Subject
from fambench.networks.spec import NetworkSpec
from fambench.records.base import Shape
from fambench.records.recipe import Recipe


class TrainedNetwork(NamedTuple):
    network: NetworkSpec
    recipe: Recipe
    # Of one image.
    shape: Shape


def trained_networks(planner: Planner) -> list[NetworkSpec]:
    lineup, names = planner.lineup, planner.suite.train.networks
    if names is None:
        return lineup.networks
    named = [lineup.network_named(name, "train.networks") for name in names]
    return [network for network in lineup.networks if network in named]


def trained_subjects(planner: Planner) -> list[Subject]:
    """A block that takes the prior is always held against a network that has it as an input."""
    blocks, signature = planner.lineup.blocks, planner.signature
    subjects = [Subject(block) for block in blocks]
    if signature and not signature.has_prior:
        return subjects
    takers = [block for block in blocks if block_takes_prior(block)]
    for control in dict.fromkeys(
        [*planner.suite.train.controls, *(["prior-input"] if takers else [])]
    ):
        owners = blocks[:1] if control == "prior-input" else takers
        subjects += [Subject(block, control) for block in owners]  # type: ignore[arg-type]
    return subjects


def as_trained(planner: Planner, split: Split | None = None) -> Iterator[TrainedNetwork]:
    """Nothing, if the run trains nothing. The split decides only how many steps an epoch has."""
    if not (planner.task and planner.splits):
        return
    data, samples = planner.task.data.summary, len((split or planner.splits[0]).train)
    own_recipes = {
        network.name: recipe
        for name, recipe in planner.suite.train.per_network.items()
        if (network := planner.lineup.network_named(name, "train.per_network"))
    }
    settings = planner.suite.train.model_copy(update={"per_network": own_recipes})
    if settings.patch and not planner.task.signature.is_dense:
        raise InputError("A classifier sees whole images. Set train.size in place of train.patch.")
    size = settings.patch or data.largest_size
    if len(size) != data.dims:
        raise InputError(f"train.patch needs {data.dims} sides for this data, not {len(size)}.")
    for network in trained_networks(planner):
        recipe = settings.recipe_for(network.name, samples)
        recipe = recipe.model_copy(update={"width": network.actual_width(recipe.width)})
        yield TrainedNetwork(network, recipe, (1, data.channels, *size))
