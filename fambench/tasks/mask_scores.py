"""Scoring predicted masks against the labels, at the labels' own size."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import groupby
from statistics import fmean

import numpy as np

from fambench.data.prepared import IGNORED, PreparedData
from fambench.records.overlap import DSC, Confusion, overlap_shares
from fambench.records.scores import Share
from fambench.tasks.structures import Structures
from fambench.tasks.surfaces import surface_scores

Shares = dict[str, dict[int, Share]]


@dataclass(frozen=True)
class MaskTally:
    units: np.ndarray
    # TP, FP and FN, as samples x structures x 3.
    counts: np.ndarray
    # By unit: the HD95 and surface Dice of each structure that one of its scans or pictures holds.
    surfaces: dict[int, list[tuple[float, float]]]

    def shares(self) -> Shares:
        units = {int(unit): self.counts[self.units == unit] for unit in np.unique(self.units)}
        summed = {u: Confusion(len(own), *own.sum((0, 1)).tolist()) for u, own in units.items()}
        shares = overlap_shares(summed)
        if self.counts.shape[1] > 1:
            shares |= _by_structure({unit: own.sum(0) for unit, own in units.items()})
        for place, name in enumerate(("hd95", "surface_dice")):
            found = self.surfaces.items()
            shares[name] = {u: Share(sum(s[place] for s in own), len(own)) for u, own in found}
        return shares


def _by_structure(units: dict[int, np.ndarray]) -> Shares:
    """The headline weighs each structure that a unit holds alike, whatever its size."""
    shares: Shares = defaultdict(dict)
    for unit, counts in units.items():
        dices = [Confusion(1, *each).dice for each in counts.tolist()]
        held = [dice.part / dice.whole for dice in dices if dice.is_scored]
        shares[DSC.name][unit] = Share(fmean(held), 1) if held else Share(0, 0, False)
        for number, dice in enumerate(dices, 1):
            shares[f"{DSC.name}_{number}"][unit] = dice
    return shares


def tally_masks(
    data: PreparedData,
    structures: Structures,
    samples: np.ndarray,
    predictions: Iterable[np.ndarray],
    with_surfaces: bool,
) -> MaskTally:
    """Only one scan's masks are held at a time."""
    counts, surfaces = [], defaultdict[int, list[tuple[float, float]]](list)
    units, lengths = data.patient, np.bincount(data.scan)
    numbers = range(len(structures.labels))
    pairs = zip(samples.tolist(), predictions, strict=True)
    for scan, own in groupby(pairs, lambda pair: data.scan[pair[0]]):
        planes = []
        for sample, predicted in own:
            label, _, spacing = data.truth(sample)
            true, guess = structures.code_of_label[label], predicted * (label != IGNORED)
            counts.append(
                [_pixel_counts(*(structures.mask(m, n) for m in (guess, true))) for n in numbers]
            )
            planes.append((guess, true, spacing if data.summary.spacing_mm else None))
        for guess, true, steps in _solids(planes, lengths[scan]) if with_surfaces else ():
            masks = ((structures.mask(guess, n), structures.mask(true, n)) for n in numbers)
            surfaces[int(units[sample])] += [surface_scores(*m, steps) for m in masks if m[1].any()]
    return MaskTally(units[samples], np.array(counts), surfaces)


def _pixel_counts(predicted: np.ndarray, true: np.ndarray) -> list[int]:
    hits, found, wanted = (int(np.count_nonzero(m)) for m in (predicted & true, predicted, true))
    return [hits, found - hits, wanted - hits]


def _solids(
    planes: list[tuple[np.ndarray, np.ndarray, tuple[float, ...] | None]], scan_length: int
) -> list[tuple[np.ndarray, np.ndarray, tuple[float, ...]]]:
    """The slices of a whole volume are measured together, and any other sample by itself."""
    guesses, trues, spacings = zip(*planes, strict=True)
    dims = trues[0].ndim
    if spacings[0] and len(spacings[0]) > dims and len(planes) == scan_length > 1:
        return [(np.stack(guesses), np.stack(trues), spacings[0])]
    return [(guess, true, (steps or (1.0,) * dims)[-dims:]) for guess, true, steps in planes]
