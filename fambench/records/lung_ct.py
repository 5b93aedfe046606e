"""How lung CT is scored."""

from collections.abc import Sequence

from fambench.records.overlap import DSC, ERRORS_BY_UNIT, POOLED_METRICS
from fambench.records.scores import Metric, Share
from fambench.records.task import Scoring


def lung_scoring(has_patients: bool, surface: Sequence[Metric] = ()) -> Scoring:
    """Format 1 had no surface metrics, and scored at the training size."""
    return Scoring(
        metrics=[
            DSC,
            *surface,
            Metric(name="dsc_lesion_slices", title="DSC", detail="per slice, lesion-free left out"),
            Metric(
                name="dsc_all_slices_empty_is_1",
                title="DSC",
                detail="per slice, empty on empty is 1",
            ),
            *POOLED_METRICS,
            ERRORS_BY_UNIT,
        ],
        floors={
            "nothing": "Predict nothing",
            "whole lung": "The whole lung",
            "threshold": "Lung above a grey level fitted on training data",
            "prior": "The shape prior alone",
        },
        pass_marks=["whole lung"],
        unit="patient" if has_patients else None,
        is_at_own_size=bool(surface),
    )


def slice_shares(
    slices: int, with_lesion: int, dice_sum: float, left_clean: int
) -> dict[str, dict[int, Share]]:
    """The paper does not say how it scores a slice without a lesion, so both rules are given."""
    return {
        "dsc_lesion_slices": {0: Share(dice_sum, with_lesion)},
        "dsc_all_slices_empty_is_1": {0: Share(dice_sum + left_clean, slices)},
    }
