"""Testing a trained network on whole samples."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from math import prod

import numpy as np
import torch
from torch import Tensor, nn

from fambench.records.scores import Scores
from fambench.tasks.task import Batch
from fambench.training.batches import Batches
from fambench.training.probes import SiteProbe
from fambench.training.stepper import Stepper, mixed_precision
from fambench.training.windows import moved

CHUNK_PIXELS, MOST_IN_A_CHUNK = 2**17, 128
WINDOW_OVERLAP = 0.25
RECALIBRATION_BATCHES = 24


@dataclass
class Tester:
    stepper: Stepper
    after_batch: Callable[[], None]
    probes: dict[str, SiteProbe] = field(default_factory=dict)
    is_finite: bool = True
    # The lowest and the highest of each prediction.
    seen: set[int] = field(default_factory=set)

    def score(self, samples: np.ndarray, is_brief: bool = False) -> Scores:
        task, model = self.stepper.experiment.task, self.stepper.model

        def predictions() -> Iterator[np.ndarray]:
            for sample, logits in zip(samples.tolist(), self._all_logits(samples), strict=True):
                predicted = task.predict(logits, sample)
                self.seen.update((int(predicted.min()), int(predicted.max())))
                yield predicted

        model.eval()
        try:
            return task.score(samples, predictions(), is_brief)
        finally:
            model.train()

    @torch.no_grad()
    def logits(self, batch: Batch) -> Tensor:
        stepper, batch = self.stepper, moved(batch, self.stepper.device)
        with mixed_precision(stepper.recipe, stepper.device):
            logits = stepper.model(batch.image, batch.prior).float()
        self.is_finite &= bool(logits.isfinite().all())
        for probe in self.probes.values():
            probe.after_batch(batch, stepper.model.pad)
        self.after_batch()
        return logits

    def _all_logits(self, samples: np.ndarray) -> Iterator[Tensor]:
        windows, patch = self.stepper.windows, self.stepper.experiment.patch
        chunk = max(1, min(MOST_IN_A_CHUNK, CHUNK_PIXELS // prod(patch)))
        if windows.is_uniform and patch == windows.data.summary.size:
            for first in range(0, len(samples), chunk):
                yield from self.logits(windows.whole(samples[first : first + chunk]))
        else:
            for sample in samples[:, None]:
                yield self._by_sliding(windows.whole(sample), chunk)

    def _by_sliding(self, whole: Batch, chunk: int) -> Tensor:
        """In windows of the training patch, so that a block pools over as much as it learned to."""
        from monai.inferers import sliding_window_inference  # takes seconds to import

        image, prior, target = whole
        parts = [image, *([] if prior is None else [prior]), target.float()]

        def of_windows(stacked: Tensor) -> Tensor:
            own = [
                part.contiguous() for part in stacked.split([part.shape[1] for part in parts], 1)
            ]
            return self.logits(Batch(own[0], None if prior is None else own[1], own[-1]))

        patch, device = self.stepper.experiment.patch, self.stepper.device
        logits = sliding_window_inference(
            torch.cat(parts, 1),
            patch,
            chunk,
            of_windows,
            WINDOW_OVERLAP,
            "gaussian",
            sw_device=device,
            device="cpu",
        )
        assert isinstance(logits, Tensor)
        return logits[0]


@torch.no_grad()
def recalibrate(stepper: Stepper) -> None:
    """BatchNorm's running statistics lag in a short run, and saw dropout and augmentation."""
    model, experiment = stepper.model, stepper.experiment
    norms = [m for m in model.modules() if isinstance(m, nn.modules.batchnorm._BatchNorm)]
    norms = [norm for norm in norms if norm.training]  # a user may have frozen the others
    if not norms:
        return
    plain = experiment.recipe.model_copy(update={"augment": (), "steps": RECALIBRATION_BATCHES})
    batches = Batches(replace(experiment, recipe=plain), stepper.windows, stepper.device)
    model.eval()
    momenta = [norm.momentum for norm in norms]
    for norm in norms:
        norm.reset_running_stats()
        norm.momentum = None  # a plain average
        norm.train()
    for step, counter in enumerate(torch.arange(plain.steps, device=stepper.device)[:, None]):
        batches.stage(step)
        with mixed_precision(stepper.recipe, stepper.device):
            model(*batches.at(counter)[:2])
    for norm, momentum in zip(norms, momenta, strict=True):
        norm.momentum = momentum
