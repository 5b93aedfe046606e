"""Testing a trained network, and keeping the arrays that its pictures need."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Literal

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from fambench.networks.sites import SegmentationNetwork
from fambench.records.scores import Scores
from fambench.records.training import SiteState
from fambench.tasks.task import Task
from fambench.training.batches import Batches
from fambench.training.probes import SiteProbe

PICTURED_SLICES = 4
MAX_PICTURED_MAP_SIDE = 128


@dataclass(frozen=True)
class Evaluation:
    scores: Scores
    is_finite: bool
    is_constant: bool
    sites: dict[str, SiteState]
    arrays: dict[str, np.ndarray]

    @property
    def outcome(self) -> Literal["trained", "diverged", "collapsed"]:
        if not self.is_finite:
            return "diverged"
        return "collapsed" if self.is_constant else "trained"


@torch.no_grad()
def evaluate(
    model: SegmentationNetwork,
    task: Task,
    batches: Batches,
    test: np.ndarray,
    after_batch: Callable[[], None],
) -> Evaluation:
    model.eval()
    probes = {name: SiteProbe(site) for name, site in model.sites().items() if site.block}
    finite, labels = [], set[int]()

    def predictions() -> Iterator[np.ndarray]:
        for batch in batches.in_chunks(test):
            logits = model(batch.image, batch.prior)
            finite.append(bool(logits.isfinite().all()))
            for probe in probes.values():
                probe.after_batch(batch.prior, model.pad(batch.target))
            after_batch()
            predicted = task.predict(logits)
            labels.update((predicted.min(), predicted.max()))
            yield from predicted

    scores = task.score(test, predictions())
    sites = {name: probe.state() for name, probe in probes.items()}

    # Evenly spaced among the slices with a lesion, whatever their scores.
    with_lesion = test[task.data.positive[test]]
    places = np.unique(np.linspace(0, len(with_lesion) - 1, PICTURED_SLICES + 2)[1:-1].astype(int))
    image, prior, lesion = batches[batches.at_home(with_lesion[places])]
    arrays = {
        "image": _array((255 * image).round().byte()),
        "lesion": _array(lesion > 0),
        "predicted": _array(model(image, prior) > 0),
    }
    for number, probe in enumerate(probes.values(), 1):
        if probe.last_map is not None:
            arrays[f"map/{number}"] = _pictured_map(probe.last_map, model.pad(image), image)
    return Evaluation(scores, all(finite), len(labels) == 1, sites, arrays)


def _pictured_map(maps: Tensor, padded: Tensor, image: Tensor) -> np.ndarray:
    """The first slice's map, without the padding."""
    cropped = F.interpolate(maps[:1], padded.shape[2:])[..., : image.shape[2], : image.shape[3]]
    step = -(-max(image.shape[2:]) // MAX_PICTURED_MAP_SIDE)
    return _array(cropped[..., ::step, ::step])[0]


def _array(maps: Tensor) -> np.ndarray:
    return maps[:, 0].cpu().numpy()
