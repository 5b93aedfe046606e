"""The work of the training cells."""

from fambench.data.prepared import PreparedData
from fambench.data.splits import Split
from fambench.execution.job import Context
from fambench.records.base import Shape
from fambench.records.training import Floors, Trained
from fambench.runs.subjects import require_fit
from fambench.storage.atomic import write_atomically
from fambench.training.checkpoint import as_safetensors
from fambench.training.metrics import measure_floors
from fambench.training.train import Experiment, train


def floors_cell(_context: Context, data: PreparedData, split: Split) -> Floors:
    return measure_floors(data, split)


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
