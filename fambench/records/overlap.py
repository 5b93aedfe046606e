"""The metrics of segmentation, from counts of pixels."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from fambench.records.scores import Metric, Share

_ERRORS: dict[str, Any] = {"higher_is_better": False, "is_share": False, "margin": 0}
DSC = Metric(name="dsc", title="DSC")
SURFACE_TOLERANCE = 2
POOLED_METRICS = [
    Metric(name="dsc_pooled", title="DSC", detail="pooled"),
    Metric(name="iou", title="IoU", detail="pooled"),
    Metric(name="sensitivity", title="Sensitivity", detail="pooled"),
    Metric(name="precision", title="Precision", detail="pooled"),
    Metric(name="fn", title="FN", detail="pixels a sample", **_ERRORS),
    Metric(name="fp", title="FP", detail="pixels a sample", **_ERRORS),
    Metric(name="fn_fp", title="FN + FP", detail="pixels a sample", **_ERRORS),
]
ERRORS_BY_UNIT = Metric(name="fn_fp_by_patient", title="FN + FP", detail="by patient", **_ERRORS)


def surface_metrics(unit: str) -> list[Metric]:
    """`unit` is that of the distances: mm or pixels."""
    return [
        Metric(name="hd95", title="HD95", detail=unit, **_ERRORS),
        Metric(
            name="surface_dice", title="Surface Dice", detail=f"within {SURFACE_TOLERANCE} {unit}"
        ),
    ]


class Confusion(NamedTuple):
    """Pixels, summed over some slices."""

    slices: int
    tp: int
    fp: int
    fn: int

    @property
    def dice(self) -> Share:
        return Share(2 * self.tp, 2 * self.tp + self.fp + self.fn, self.tp + self.fn > 0)


def overlap_shares(units: Mapping[int, Confusion]) -> dict[str, dict[int, Share]]:
    slices, tp, fp, fn = map(sum, zip(*units.values(), strict=True))
    pooled = {
        "dsc_pooled": Share(2 * tp, 2 * tp + fp + fn),
        "iou": Share(tp, tp + fp + fn),
        "sensitivity": Share(tp, tp + fn),
        "precision": Share(tp, tp + fp),
        "fn": Share(fn, slices),
        "fp": Share(fp, slices),
        "fn_fp": Share(fn + fp, slices),
    }
    return {name: {0: share} for name, share in pooled.items()} | {
        DSC.name: {unit: each.dice for unit, each in units.items()},
        ERRORS_BY_UNIT.name: {unit: Share(c.fn + c.fp, c.slices) for unit, c in units.items()},
    }
