"""The training cells of a suite."""

from collections.abc import Iterator
from functools import partial
from itertools import product

from fambench.analysis.paper import printed as paper
from fambench.attention.spec import BlockSpec
from fambench.checking.subjects import require_fit
from fambench.data.splits import Split
from fambench.execution.job import Context, Forecast, Job, RunsOn
from fambench.measures import forecasts
from fambench.measures.lineup import block_takes_prior
from fambench.measures.planner import MODELS, Planner, bare, needs_inside, variant_of
from fambench.networks.spec import NetworkSpec
from fambench.records.base import Shape
from fambench.records.keys import key_of
from fambench.records.suite import MAX_SEEDS
from fambench.records.training import Floors, Trained
from fambench.records.variant import Control
from fambench.storage.atomic import write_atomically
from fambench.tasks.task import Task
from fambench.training.batches import plane_bytes
from fambench.training.checkpoint import as_safetensors
from fambench.training.train import Experiment, train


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


class Training:
    name = "train"
    code: tuple[str, ...] = (*MODELS, "backends", "tasks", "training", "measures/train.py")
    code += ("records/overlap.py", "records/lung_ct.py")
    runs_on: RunsOn = "device"

    def cell_count(self, planner: Planner) -> int:
        rows = len(trained_rows(planner)) * len(trained_networks(planner))
        return rows * planner.suite.train.seeds * planner.suite.train.folds

    def jobs(self, planner: Planner) -> Iterator[Job]:
        if not (task := planner.task):
            return
        own_recipes = {
            network.name: recipe
            for name, recipe in planner.suite.train.per_network.items()
            if (network := planner.lineup.network_named(name, "train.per_network"))
        }
        settings = planner.suite.train.model_copy(update={"per_network": own_recipes})
        rows = trained_rows(planner)
        for fold, split in enumerate(planner.splits):
            sample = key_of(task.data.summary.key, split.test.tolist())
            work = partial(floors_cell, task=task, split=split)
            yield planner.job(
                self, "floors", decided_by=[sample], work=work, forecast=Forecast(0.5), fold=fold
            )
            for network in trained_networks(planner):
                recipe = settings.recipe_for(network.name, len(split.train))
                recipe = recipe.model_copy(update={"width": network.actual_width(recipe.width)})
                for (block, control), seed in product(rows, range(settings.seeds)):
                    # The intervals take the folds' runs to be independent, so each has its seed.
                    drawn = seed + MAX_SEEDS * fold
                    experiment = Experiment(network, block, recipe, task, split, drawn, control)
                    yield _train_job(planner, experiment, sample, seed, fold)


def _train_job(planner: Planner, experiment: Experiment, sample: str, seed: int, fold: int) -> Job:
    network, block, recipe = experiment.network, experiment.block, experiment.recipe
    shape, device = (recipe.batch, 1, *experiment.task.data.summary.size), planner.resources.device
    is_known_to_fit = block.source in paper.BLOCKS  # linear in their pixels

    def forecast() -> Forecast:
        counts = bare(network, shape, recipe.width).counts
        return forecasts.training(
            counts, recipe, not block.is_none, device, plane_bytes(experiment.task.data)
        )

    return planner.job(
        Training(),
        "train",
        decided_by=[
            sample,
            experiment.control,
            experiment.seed,
            recipe,
            device,
            planner.suite.tf32,
        ],
        work=partial(
            train_cell,
            experiment=experiment,
            site_shapes=[] if is_known_to_fit else bare(network, shape, recipe.width).sites,
            keep_pictures=seed == fold == 0,
            keep_weights=planner.suite.train.save_weights,
        ),
        forecast=forecast,
        specs=[network, block],
        needs=needs_inside([block], [network], shape, recipe.width, (True, False)),
        threads=recipe.threads,
        network=network.name,
        variant=variant_of(block).but(control=experiment.control),
        shape=shape,
        recipe=recipe,
        seed=seed,
        fold=fold,
    )


def floors_cell(_context: Context, task: Task, split: Split) -> Floors:
    return task.floors(split)


def train_cell(
    context: Context,
    experiment: Experiment,
    site_shapes: list[Shape],
    keep_pictures: bool,
    keep_weights: bool,
) -> Trained:
    if site_shapes:
        require_fit(
            experiment.block, site_shapes, True, context.device, experiment.recipe.width < 1
        )
    finished = train(experiment, context.device, context)
    if keep_pictures and finished.arrays:
        context.store.write_arrays(context.key, finished.arrays)
    if keep_weights:
        weights = as_safetensors(finished.model.state_dict())
        write_atomically(context.store.weights_path(context.key), weights)
    return finished.record
