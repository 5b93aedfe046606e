"""The arrays from which the report draws a trained network's predictions."""

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from fambench.tasks.task import Batch
from fambench.training.evaluation import Tester

PICTURED_MASKS, PICTURED_CLASSES = 4, 12
MAX_SIDE, MAX_MAP_SIDE = 256, 128


def picture_arrays(tester: Tester) -> dict[str, np.ndarray]:
    """One patch of a few test samples, evenly spaced among those with foreground."""
    stepper, experiment = tester.stepper, tester.stepper.experiment
    task, data, test = experiment.task, experiment.task.data, experiment.split.test
    is_dense = task.signature.is_dense
    test = test[data.positive[test]] if data.positive[test].any() else test
    count = PICTURED_MASKS if is_dense else PICTURED_CLASSES
    samples = test[np.unique(np.linspace(0, len(test) - 1, count + 2)[1:-1].astype(int))]
    room = data.shapes[samples] - experiment.patch
    around = (data.foreground[samples, 0] - np.array(experiment.patch) // 2).clip(0, room.clip(0))
    origins = np.where(room > 0, around, room // 2)
    at_home = stepper.windows.at_home
    batch = stepper.windows.read(at_home(samples), at_home(origins), experiment.patch)
    stepper.model.eval()
    predicted = np.stack([task.predict(logits) for logits in tester.logits(batch)])
    label = task.codes_of(batch.target.cpu().numpy()).reshape(predicted.shape)
    depths = (
        _telling_slices(label)
        if is_dense
        else [side // 2 for side in experiment.patch[:1]] * len(label)
    )

    def flat(maps: np.ndarray, most: int = MAX_SIDE) -> np.ndarray:
        if len(experiment.patch) == 3:
            maps = maps[np.arange(len(maps)), depths[: len(maps)]]
        step = -(-max(maps.shape[1:3]) // most)
        return maps[:, ::step, ::step]

    arrays = {"image": flat(_displayable(batch)), "label": label, "predicted": predicted}
    if is_dense:
        arrays |= {"label": flat(label), "predicted": flat(predicted)}
    for number, probe in enumerate(tester.probes.values(), 1):
        if probe.last_map is not None and is_dense:
            padded = F.interpolate(probe.last_map[:1], stepper.model.padded_size(experiment.patch))
            cropped = padded[:, 0].cpu().numpy()[(slice(None), *map(slice, experiment.patch))]
            arrays[f"map/{number}"] = flat(cropped, MAX_MAP_SIDE)[0]
    return arrays


def _telling_slices(label: np.ndarray) -> list[int]:
    return (label > 0).reshape(*label.shape[:2], -1).sum(2).argmax(1).tolist()


def _displayable(batch: Batch) -> np.ndarray:
    """Each picture stretched to its own range: in colour if it has three channels."""
    image: Tensor = batch.image.movedim(1, -1) if batch.image.shape[1] == 3 else batch.image[:, 0]
    low, high = (
        each.view(-1, *[1] * (image.ndim - 1)) for each in torch.aminmax(image.flatten(1), dim=1)
    )
    return (255 * (image - low) / (high - low).clamp_min(1e-6)).round().byte().cpu().numpy()
