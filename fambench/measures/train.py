"""The training cells, and the floors that they are held against."""

from collections.abc import Generator, Iterator
from dataclasses import replace
from functools import partial
from itertools import product
from typing import Any

from fambench.analysis.differences import MIN_SEEDS, MIN_UNITS
from fambench.checking.subjects import require_fit
from fambench.data.splits import Split
from fambench.errors import NotApplicableError
from fambench.execution.job import Context, Forecast, Job, RunsOn
from fambench.measures import forecasts
from fambench.measures.count import Counting
from fambench.measures.lineup import block_takes_prior
from fambench.measures.planner import (
    KNOWN_TO_FIT,
    MODELS,
    Planner,
    Subject,
    bare,
    needs_inside,
    trials_in,
)
from fambench.measures.trained_models import (
    TrainedNetwork,
    as_trained,
    trained_networks,
    trained_subjects,
)
from fambench.records.base import Shape, plural
from fambench.records.keys import key_of
from fambench.records.recipe import LOSSES, Recipe
from fambench.records.suite import MAX_SEEDS
from fambench.records.training import Floors, Trained
from fambench.storage.atomic import write_atomically
from fambench.tasks.task import Task
from fambench.training.checkpoint import as_safetensors
from fambench.training.experiment import Experiment
from fambench.training.losses import LossSpec
from fambench.training.tracks import track_for
from fambench.training.train import train

SHORT_BUDGET = 0.25
NO_PRIOR = (
    "It takes a prior, and this data has none. Give one with --prior file.py:function, a priors "
    "folder or a manifest's prior column."
)


class Training:
    name = "train"
    code: tuple[str, ...] = (*MODELS, "backends", "tasks", "training", "measures/train.py")
    code += ("records/overlap.py", "records/lung_ct.py")
    runs_on: RunsOn = "device"

    def cell_count(self, planner: Planner) -> int:
        settings = planner.suite.train
        rows = len(trained_subjects(planner)) * len(trained_networks(planner))
        budgets = len({*settings.budgets, 1}) if settings.budgets else min(settings.seeds, 2)
        return rows * settings.seeds * settings.folds * budgets

    def jobs(self, planner: Planner) -> Iterator[Job]:
        if not (planner.task and planner.splits):
            return
        yield from Counting().of_trained_models(planner)
        task, settings, budgets = planner.task, planner.suite.train, budgets_of(planner)
        loss = None if settings.loss in LOSSES else LossSpec.parse(settings.loss)
        subjects, response = trained_subjects(planner), loss and loss.response(task)
        for fold, split in enumerate(planner.splits):
            sides = (split.train, split.validation, split.test)
            sample = key_of(task.data.summary.key, [side.tolist() for side in sides])
            work = partial(floors_cell, task=task, split=split)
            floors = planner.job(
                self, "floors", decided_by=[sample], work=work, forecast=Forecast(2), fold=fold
            )
            yield replace(floors, company=_company(planner, settings))
            for trained in as_trained(planner, split):
                whole = _settled(planner, trained)
                for budget, subject, seed in product(budgets, subjects, range(settings.seeds)):
                    recipe = whole.model_copy(update={"steps": max(1, round(budget * whole.steps))})
                    # The intervals take the folds' runs to be independent, so each has its seed.
                    drawn = seed + MAX_SEEDS * fold
                    experiment = Experiment(
                        trained.network,
                        subject.block,
                        recipe,
                        task,
                        split,
                        drawn,
                        subject.control,
                        loss,
                    )
                    yield self._job(
                        planner, experiment, [sample, response], seed=seed, fold=fold, budget=budget
                    )

    def _job(
        self, planner: Planner, experiment: Experiment, given: list[Any], **labels: float
    ) -> Job:
        network, block, recipe, task = (
            experiment.network,
            experiment.block,
            experiment.recipe,
            experiment.task,
        )
        shape, device = (
            (recipe.batch, task.signature.in_channels, *experiment.patch),
            planner.resources.device,
        )
        model = (shape, recipe.width, task.signature)
        lacks_prior = block_takes_prior(block) and not task.signature.has_prior
        trials = [] if block.source in KNOWN_TO_FIT else trials_in(network, block, *model)

        def forecast() -> Forecast:
            if lacks_prior:
                return Forecast(0)
            return forecasts.training(
                bare(network, *model).counts, recipe, not block.is_none, device
            )

        # A loss is keyed by its code, and not by where its file lies.
        shown = (
            recipe.model_copy(update={"loss": experiment.own_loss.name})
            if experiment.own_loss
            else recipe
        )
        job = planner.job(
            self,
            "train",
            decided_by=[
                *given,
                experiment.control,
                experiment.seed,
                shown,
                device,
                planner.suite.tf32,
            ],
            work=refuse_without_prior
            if lacks_prior
            else partial(
                train_cell,
                experiment=replace(experiment, recipe=shown),
                site_shapes=[trial.shape for trial in trials],
                keep_pictures=(labels["seed"], labels["fold"], labels["budget"]) == (0, 0, 1),
                keep_weights=planner.suite.train.save_weights,
            ),
            forecast=forecast,
            specs=[network, block, *filter(None, [experiment.own_loss])],
            needs=needs_inside([block], [network], *model, (True, False)),
            network=network.name,
            variant=Subject(block, experiment.control).variant,
            shape=(*shape[:2], *bare(network, *model).shape[2:]),
            recipe=shown,
            **labels,
        )
        conditions = replace(job.conditions, threads=recipe.threads)
        return replace(job, conditions=conditions, company=_company(planner, recipe))


def budgets_of(planner: Planner) -> list[float]:
    """The full one comes first. A run that can give verdicts must see whether a gain fades."""
    settings = planner.suite.train
    if settings.budgets is not None:
        return sorted({1, *settings.budgets}, reverse=True)
    gives_verdicts = settings.seeds >= MIN_SEEDS and not why_no_verdicts(planner)
    return [1, SHORT_BUDGET] if gives_verdicts else [1]


def why_no_verdicts(planner: Planner) -> str | None:
    """What in the data rules them out, however many seeds are run."""
    task = planner.task
    assert task
    units = {unit for split in planner.splits for unit in task.data.patient[split.test].tolist()}
    if task.scoring.unit is None:
        return "This run can give no verdict, since the data has no patient ids."
    if len(units) < MIN_UNITS:
        return (
            f"This run can give no verdict: it tests {plural(len(units), task.scoring.unit)}, and "
            f"one needs {MIN_UNITS}. train.folds = 3 in a suite file tests them all."
        )
    return None


def _settled(planner: Planner, trained: TrainedNetwork) -> Recipe:
    """With nothing left at "auto". It is alike for all of a network's variants and budgets."""
    recipe, resources = trained.recipe, planner.resources
    found: dict[str, object] = {"cuda_graph": recipe.cuda_graph and resources.device == "cuda"}
    if planner.task and not planner.task.ranges.flipped_sides:  # so that the record is true
        found["augment"] = tuple(kind for kind in recipe.augment if kind != "flip")
    if recipe.precision == "auto":
        found["precision"] = "bfloat16" if resources.has_bfloat16 else "float32"
    if recipe.compile == "auto":
        shape = (recipe.batch, *trained.shape[1:])
        found["compile"] = resources.device == "cuda" and forecasts.compiling_pays(
            bare(trained.network, shape, recipe.width, planner.signature).counts, recipe
        )
    return recipe.model_copy(update=found)


def _company(planner: Planner, recipe: Recipe) -> int:
    can_share = planner.resources.device == "cuda" and recipe.cuda_graph
    return planner.suite.train.runs_per_gpu if can_share else 1


def floors_cell(_context: Context, task: Task, split: Split) -> Floors:
    return task.floors(split)


def refuse_without_prior(_context: Context) -> Trained:
    raise NotApplicableError(NO_PRIOR)


def train_cell(
    context: Context,
    experiment: Experiment,
    site_shapes: list[Shape],
    keep_pictures: bool,
    keep_weights: bool,
) -> Generator[None, None, Trained]:
    recipe, job = experiment.recipe, context.job
    require_fit(
        experiment.block,
        site_shapes,
        True,
        context.device,
        experiment.network.is_narrowed(recipe.width),
    )
    if job.fallback_because:
        eager = recipe.model_copy(update={"cuda_graph": False, "compile": False})
        experiment = replace(experiment, recipe=eager)
    finished = yield from train(experiment, track_for(context.device), context)
    if keep_pictures and finished.arrays:
        context.store.write_arrays(context.key, finished.arrays)
    if keep_weights:
        weights = as_safetensors(finished.model.state_dict())
        write_atomically(context.store.weights_path(context.key), weights)
    how = {"eager_because": job.fallback_because, "shared_device": job.company > 1}
    return finished.record.model_copy(update=how)
