"""What Wu et al. printed. These figures are shown beside ours, and never in their place."""

from typing import NamedTuple

from fambench.records.counts import PAPER_CATEGORIES

CITATION = 'Wu et al., "FAM: focal attention module for lesion segmentation of COVID-19 CT images"'
GPU = "RTX 2080 Ti"
BLOCKS = ("none", "se", "cbam", "fam")

TABLE2 = {
    block: dict(zip((*PAPER_CATEGORIES, "total"), row, strict=True))
    for block, row in {
        "se": (0, 64, 7_844_864, 1, 64, 7_844_993),
        "cbam": (99_047_552, 0, 31_379_456, 2, 34_363_392, 164_790_402),
        "fam": (99_047_552, 0, 15_689_728, 505_346, 34_363_392, 149_606_018),
    }.items()
}


class Printed(NamedTuple):
    params_k: float
    gmacs: float
    dsc_percent: float
    fn_fp: int
    latency_ms: int


TABLE3 = {
    (network, block): Printed(*row)
    for network, rows in {
        "fcn": [
            (19_169.03, 201.18, 85.80, 824, 29),
            (19_319.04, 201.25, 85.59, 830, 33),
            (19_319.83, 201.32, 85.65, 823, 56),
            (19_320.04, 201.30, 86.41, 762, 53),
        ],
        "unet": [
            (31_042.37, 421.05, 86.03, 770, 69),
            (31_260.48, 421.44, 86.13, 781, 72),
            (31_261.37, 422.12, 85.22, 818, 114),
            (31_262.25, 421.57, 86.56, 767, 110),
        ],
        "segnet": [
            (29_442.43, 308.98, 85.13, 839, 56),
            (29_742.47, 309.79, 85.03, 837, 60),
            (29_744.05, 309.93, 85.80, 796, 106),
            (29_744.83, 309.84, 87.13, 720, 101),
        ],
        "deeplabv3plus": [
            (59_233.51, 170.07, 87.42, 712, 42),
            (59_856.02, 170.75, 86.85, 746, 45),
            (59_858.71, 170.79, 86.51, 766, 91),
            (59_860.01, 170.76, 88.54, 601, 85),
        ],
        "pspnet": [
            (27_509.47, 313.67, 86.67, 769, 56),
            (27_677.10, 313.74, 86.98, 763, 60),
            (27_677.45, 313.81, 86.93, 772, 92),
            (27_677.83, 313.80, 88.12, 634, 90),
        ],
        "unetplusplus": [
            (47_170.32, 1539.32, 85.67, 820, 187),
            (47_415.21, 1539.58, 85.85, 800, 191),
            (47_417.20, 1539.89, 85.70, 794, 240),
            (47_418.06, 1539.62, 87.06, 723, 232),
        ],
    }.items()
    for block, row in zip(BLOCKS, rows, strict=True)
}

# The authors released only SegNet. How sure each of our site layouts is:
SITE_LAYOUTS = {
    "fcn": "inferred; fits the printed counts exactly",
    "unet": "inferred; fits the printed counts exactly",
    "segnet": "published by the authors",
    "deeplabv3plus": "inferred; a guess among 18 that fit",
    "pspnet": "inferred; a guess among 16 that fit",
    "unetplusplus": "inferred; confirmed by the printed FLOPs",
}
