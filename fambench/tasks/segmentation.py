"""Segmentation in 2-D or 3-D, with any number of channels and classes."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from fambench.data.prepared import IGNORED, PreparedData
from fambench.data.splits import Split
from fambench.records.overlap import DSC, POOLED_METRICS, surface_metrics
from fambench.records.scores import Metric, Scores
from fambench.records.task import Scoring, Signature
from fambench.records.training import Floors
from fambench.tasks.lookup_floors import FITTED_SAMPLES, by_colour, by_place, fit_lookup
from fambench.tasks.mask_scores import MaskTally, Shares, tally_masks
from fambench.tasks.structures import Structures
from fambench.tasks.task import Ranges

# A sample's index, to labels on its training grid.
Guess = Callable[[int], np.ndarray]


@dataclass
class Segmentation:
    data: PreparedData

    @cached_property
    def structures(self) -> Structures:
        return Structures.of(self.data.summary)

    @property
    def signature(self) -> Signature:
        data = self.data.summary
        return Signature(
            spatial_dims=data.dims,
            in_channels=data.channels,
            outputs=len(self.structures.outputs),
            has_prior=data.has_prior,
        )

    @property
    def surface_metrics(self) -> list[Metric]:
        return surface_metrics("mm" if self.data.summary.spacing_mm else "pixels")

    @property
    def scoring(self) -> Scoring:
        names = list(self.structures.labels)
        each = [
            Metric(name=f"dsc_{n}", title="DSC", detail=name) for n, name in enumerate(names, 1)
        ]
        floors = {
            "place": "The usual label at each place, fitted on training data",
            "colour": "The usual label of each colour or grey level, fitted on training data",
        }
        return Scoring(
            metrics=[DSC, *self.surface_metrics, *(each if len(each) > 1 else []), *POOLED_METRICS],
            floors=floors,
            pass_marks=list(floors),
            unit="patient" if self.data.summary.patients else "image",
        )

    @property
    def ranges(self) -> Ranges:
        data = self.data.summary
        # In a scan, one class may be another's mirror image, as the left kidney is the right's.
        is_sided = data.classes > 2 and (data.dims == 3 or len(data.spacing_mm or ()) == 3)
        return Ranges(20, 1.25, 0.05, 0 if is_sided else 2, 1.3, 1.15, 0.1, resampled=0.3)

    def loss(self, name: str, logits: Tensor, target: Tensor) -> Tensor:
        wanted, counted = self.structures.one_hot(target), (target != IGNORED).float()
        if self.structures.are_independent:
            chances = logits.sigmoid()
            errors = F.binary_cross_entropy_with_logits(logits, wanted, reduction="none")
            errors = errors.mean(1, keepdim=True)
        else:
            logs = logits.log_softmax(1)
            errors = -(logs * wanted).sum(1, keepdim=True)
            chances, wanted = logs[:, 1:].exp(), wanted[:, 1:]
        parts = []
        if "cross-entropy" in name:
            parts.append((errors * counted).sum() / counted.sum().clamp_min(1))
        if "dice" in name:  # over the whole batch, so that samples without foreground count too
            pixels, chances = [0, *range(2, logits.ndim)], chances * counted
            dice = (2 * (chances * wanted).sum(pixels) + 1) / ((chances + wanted).sum(pixels) + 1)
            parts.append(1 - dice.mean())
        return sum(parts[1:], parts[0])

    def wanted(self, target: Tensor) -> Tensor:
        return self.structures.one_hot(target) if self.structures.are_independent else target.long()

    def codes_of(self, labels: np.ndarray) -> np.ndarray:
        return self.structures.code_of_label[labels]

    def head_bias(self, train: np.ndarray) -> list[float]:
        some = train[:: -(-len(train) // FITTED_SAMPLES)]
        counts = sum(np.bincount(self.data.sample("label", i).ravel(), minlength=256) for i in some)
        pixels = np.array([1 + np.take(counts, values).sum() for values in self.structures.outputs])
        if self.structures.are_independent:
            return np.log(pixels / (2 + np.take(counts, range(IGNORED)).sum() - pixels)).tolist()
        return np.log(pixels / pixels.sum()).tolist()

    def predict(self, logits: Tensor, sample: int | None = None) -> np.ndarray:
        """A logit counts above 0, or above the others: the test set chooses no threshold."""
        size = logits.shape[1:]
        if sample is not None:
            label, box, _ = self.data.truth(sample)
            logits, size = logits[(slice(None), *box)], torch.Size(label.shape)
        codes = np.zeros(size, self.structures.code_of_label.dtype)
        best = np.array(-np.inf, np.float32)
        for number, plane in enumerate(logits):  # one at a time, since a whole scan's are large
            values = _resized(plane.float(), size)
            if self.structures.are_independent:
                codes[values > 0] += 1 << number
            else:
                codes[values > best] = number
                best = np.maximum(best, values)
        return codes

    def score(
        self, samples: np.ndarray, predictions: Iterable[np.ndarray], is_brief: bool = False
    ) -> Scores:
        tally = tally_masks(self.data, self.structures, samples, predictions, not is_brief)
        return Scores(shares=self.shares(tally))

    def shares(self, tally: MaskTally) -> Shares:
        return tally.shares()

    def floors(self, split: Split) -> Floors:
        def guess(binning: Callable[[PreparedData, int], np.ndarray]) -> Guess:
            table = fit_lookup(self.data, split.train, binning)
            return lambda sample: table[binning(self.data, sample)]

        return self.scored_guesses(split, {"place": guess(by_place), "colour": guess(by_colour)})

    def scored_guesses(self, split: Split, guesses: dict[str, Guess]) -> Floors:
        """A guess reaches the labels' own size as a network's logits do."""

        def predicted(guess: Guess, sample: int) -> np.ndarray:
            labels = torch.from_numpy(guess(sample).astype(np.uint8))[None, None]
            return self.predict(self.structures.one_hot(labels)[0] - 0.5, sample)

        return Floors(
            scores={
                name: self.score(split.test, (predicted(guess, i) for i in split.test), True)
                for name, guess in guesses.items()
            }
        )


def _resized(plane: Tensor, size: torch.Size) -> np.ndarray:
    if plane.shape != size:
        mode = "bilinear" if len(size) == 2 else "trilinear"
        plane = F.interpolate(plane[None, None], size, mode=mode)[0, 0]
    return plane.cpu().numpy()
