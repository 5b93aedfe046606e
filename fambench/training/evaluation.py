"""Testing a trained network, and keeping the arrays that its pictures need."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from fambench.networks.sites import SegmentationNetwork
from fambench.records.training import SiteState
from fambench.training.batches import Batches
from fambench.training.metrics import pixel_counts
from fambench.training.probes import SiteProbe

PICTURED_SLICES = 4
MAX_PICTURED_MAP_SIDE = 128


@dataclass(frozen=True)
class Evaluation:
    counts: np.ndarray
    is_finite: bool
    sites: dict[str, SiteState]
    arrays: dict[str, np.ndarray]


@torch.no_grad()
def evaluate(
    model: SegmentationNetwork,
    batches: Batches,
    test: np.ndarray,
    positive: np.ndarray,
    after_batch: Callable[[], None],
) -> Evaluation:
    """A pixel is lesion where its logit is above 0: the test set chooses no threshold."""
    model.eval()
    probes = {name: SiteProbe(site) for name, site in model.sites().items() if site.block}
    counts, is_finite = [], True
    for image, prior, lesion in batches.in_chunks(test):
        logits = model(image, prior)
        is_finite &= bool(logits.isfinite().all())
        counts.append(pixel_counts(_array(logits > 0), _array(lesion > 0)))
        for probe in probes.values():
            probe.after_batch(prior, model.pad(lesion))
        after_batch()
    sites = {name: probe.state() for name, probe in probes.items()}

    # Evenly spaced among the slices with a lesion, whatever their scores.
    with_lesion = test[positive[test]]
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
    return Evaluation(np.concatenate(counts), is_finite, sites, arrays)


def _pictured_map(maps: Tensor, padded: Tensor, image: Tensor) -> np.ndarray:
    """The first slice's map, without the padding."""
    cropped = F.interpolate(maps[:1], padded.shape[2:])[..., : image.shape[2], : image.shape[3]]
    step = -(-max(image.shape[2:]) // MAX_PICTURED_MAP_SIDE)
    return _array(cropped[..., ::step, ::step])[0]


def _array(maps: Tensor) -> np.ndarray:
    return maps[:, 0].cpu().numpy()
