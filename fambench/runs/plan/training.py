"""The training cells of a suite."""

from collections.abc import Iterator
from functools import partial
from itertools import product

from fambench.analysis import paper
from fambench.attention.spec import BlockSpec
from fambench.data.prepared import PreparedData
from fambench.data.splits import Split
from fambench.execution.job import Forecast, Job
from fambench.networks.spec import NetworkSpec
from fambench.records.keys import key_of
from fambench.records.suite import MAX_SEEDS
from fambench.records.training import Control
from fambench.runs import estimates
from fambench.runs.lineup import block_takes_prior
from fambench.runs.plan.planner import Planner, bare, needs_inside
from fambench.runs.train_cells import floors_cell, train_cell
from fambench.training.batches import plane_bytes
from fambench.training.train import Experiment


def trained_networks(planner: Planner) -> list[NetworkSpec]:
    lineup, names = planner.lineup, planner.suite.train.networks
    if names is None:
        return lineup.networks
    named = [lineup.network_named(name, "train.networks") for name in names]
    return [network for network in lineup.networks if network in named]


def trained_rows(planner: Planner) -> list[tuple[BlockSpec, Control | None]]:
    blocks = planner.lineup.blocks
    rows: list[tuple[BlockSpec, Control | None]] = [(block, None) for block in blocks]
    for control in dict.fromkeys(planner.suite.train.controls):
        owners = blocks[:1] if control == "prior-input" else filter(block_takes_prior, blocks)
        rows += [(block, control) for block in owners]
    return rows


def training_jobs(planner: Planner, data: PreparedData, splits: list[Split]) -> Iterator[Job]:
    own_recipes = {
        network.name: recipe
        for name, recipe in planner.suite.train.per_network.items()
        if (network := planner.lineup.network_named(name, "train.per_network"))
    }
    settings = planner.suite.train.model_copy(update={"per_network": own_recipes})
    rows = trained_rows(planner)
    for fold, split in enumerate(splits):
        sample = key_of(data.summary.key, split.test.tolist())
        work = partial(floors_cell, data=data, split=split)
        yield planner.job(
            "floors", "train", decided_by=[sample], work=work, estimate=Forecast(0.5), fold=fold
        )
        for network in trained_networks(planner):
            recipe = settings.recipe_for(network.name, len(split.train))
            recipe = recipe.model_copy(update={"width": network.actual_width(recipe.width)})
            for (block, control), seed in product(rows, range(settings.seeds)):
                # The intervals take the folds' runs to be independent, so each has its own seed.
                drawn = seed + MAX_SEEDS * fold
                experiment = Experiment(network, block, recipe, data, split, drawn, control)
                yield _train_job(planner, experiment, sample, seed, fold)


def _train_job(planner: Planner, experiment: Experiment, sample: str, seed: int, fold: int) -> Job:
    network, block, recipe = experiment.network, experiment.block, experiment.recipe
    shape, device = (recipe.batch, 1, *experiment.data.summary.size), planner.resources.device
    models = [network.fingerprint, block.fingerprint, experiment.control, experiment.seed]
    is_known_to_fit = block.source in paper.BLOCKS  # linear in their pixels

    def estimate() -> Forecast:
        counts = bare(network, shape, recipe.width).counts
        return estimates.training(
            counts, recipe, not block.is_none, device, plane_bytes(experiment.data)
        )

    return planner.job(
        "train",
        "train",
        decided_by=[sample, *models, recipe, device, planner.suite.tf32],
        work=partial(
            train_cell,
            experiment=experiment,
            site_shapes=[] if is_known_to_fit else bare(network, shape, recipe.width).sites,
            keep_pictures=seed == fold == 0,
            keep_weights=planner.suite.train.save_weights,
        ),
        estimate=estimate,
        needs=needs_inside([block], [network], shape, recipe.width, (True, False)),
        threads=recipe.threads,
        network=network.name,
        block=block.name,
        shape=shape,
        recipe=recipe,
        control=experiment.control,
        seed=seed,
        fold=fold,
    )
