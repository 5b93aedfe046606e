"""What the names of masks, labels and channels say about lungs and their lesions."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, field

from fambench.data.listing import Description

LUNG_COLUMN = r"lungs?(mask)?"
# The paper's data set has masks that hold both.
COMBINED_MASKS = Description(
    "the combined masks' convention",
    {"background": [0], "left lung": [1], "right lung": [2], "infection": [3]},
)
_LUNG_FILE = re.compile(r"lungs?(masks?)?/?")
_LESION_FILE = re.compile(r"(infection|lesion|tumou?r|nodule)s?(masks?)?/?")
_LUNG = re.compile(r"lung|\blobe|\b[lr][uml]l\b")
_LESION = re.compile(
    r"lesion|tumou?r|infect|nodul|cancer|carcinom|metasta|\bmass|\bgtv|covid|pneumo|ground ?glass"
    r"|\bggo|consolid|effusion|opacit|fibros|emphysem|atelecta|honeycomb|reticul|paving|abnormal"
)
_OTHER_ANATOMY = re.compile(
    r"heart|cardi|atri(um|al)|ventric|aort|arter|vein|vessel|vascul|vena|trache|airway|bronch"
    r"|o?esophag|spin|cord|vertebr|\brib|bone|clavic|stern|body|skin|muscle|\bfat|mediastin|thyr"
    r"|lymph|breast|liver|hepat|kidney|renal|spleen|stomach|pancrea|colon|bladder|prostat|brain"
)
_OTHER_MODALITY = re.compile(
    r"(?i)(?<![a-z])(mri?|t[12]|flair|adc|dwi|cine|pet|suv|us|ultrasound|x.?ray|cxr)"
    r"(w|c|ce|gd)?(?![a-z])"
)


def names_a_mask(word: str) -> bool:
    return bool(_LUNG_FILE.fullmatch(word) or _LESION_FILE.fullmatch(word))


def mask_role(words: Iterable[str]) -> str:
    """What a set of masks with these words in its name holds: "lung", "combined" or "mask"."""
    words = list(words)
    if not any(map(_LUNG_FILE.fullmatch, words)):
        return "mask"
    if not any(map(_LESION_FILE.fullmatch, words)):
        return "lung"
    return "combined" if "and" in words else "mask"


def other_modality(description: Description) -> str | None:
    return next(filter(_OTHER_MODALITY.search, description.channels), None)


@dataclass(frozen=True)
class Meanings:
    """The labels of each kind. A label that some name calls a lesion is nothing else."""

    lesions: set[int] = field(default_factory=set)
    lungs: set[int] = field(default_factory=set)
    anatomy: set[int] = field(default_factory=set)
    unknown: set[int] = field(default_factory=set)


def meanings_of(description: Description) -> Meanings:
    lesions, lungs, anatomy, unknown = set[int](), set[int](), set[int](), set[int]()
    for name, labels in description.labels.items():
        words = re.sub(r"[\s_-]+", " ", name.lower())
        is_anatomy, is_lung = _OTHER_ANATOMY.search(words), _LUNG.search(words)
        if _LESION.search(words) and ("lung" in words or not is_anatomy):
            lesions.update(labels)
        else:
            (anatomy if is_anatomy else lungs if is_lung else unknown).update(labels)
    lesions -= {0}
    anatomy -= lesions | {0}
    unknown -= lesions | anatomy | {0}
    lungs -= lesions | anatomy | unknown | {0}
    if len(unknown) == 1 and not lesions and not anatomy:
        return Meanings(unknown, lungs)
    return Meanings(lesions, lungs, anatomy, unknown)
