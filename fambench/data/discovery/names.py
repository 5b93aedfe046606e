"""What the name of a file, and of its folders, says about it."""

import re
import sys
from dataclasses import dataclass
from pathlib import PurePath

SLICE_SUFFIXES = (".png", ".jpg", ".jpeg", ".tif", ".tiff", ".bmp")
UNREAD_SUFFIXES = (".dcm", ".mha", ".mhd", ".nrrd", ".npy", ".h5", ".hdr", ".gif", ".webp")
VOLUME_SUFFIXES = (".nii.gz", ".nii")

_MASK = r"(?:mask|label|seg|segmentation|annotation|gt|ground_?truth)s?"
# Tried in this order, on names in lower case with underscores between words.
ROLE_WORDS = {
    "combined": rf"lungs?_and_(?:infection|lesion)s?(?:_?{_MASK})?",
    "lung": rf"lungs?(?:_?{_MASK})?|{_MASK}_lungs?",
    "lesion": rf"(?:infection|lesion)s?(?:_?{_MASK})?|{_MASK}(?:_?(?:tr|ts|infection|lesion))?",
    "image": r"(?:image|imaging|img|im|scan|slice|frame|volume|ct)s?(?:_?(?:tr|ts))?"
    r"|ct_(?:scan|image)s?|covid_19_ct_seg_20cases",
}
# "lung_001" is the name of a case, so only the plainest words count as prefixes.
_ROLE_PREFIXES = {
    "lung": rf"lungs?_{_MASK}",
    "lesion": rf"(?:(?:infection|lesion)_)?{_MASK}",
    "image": "image|img|volume|ct",
}
_PATIENT = re.compile(r"(?:patient|subject|sub|pt|p|radiopaedia)_?\d+(?![^_])")
_GROUPINGS = re.compile(
    r"train(ing)?|val(id(ation)?)?|test(ing)?|pos(itive)?|neg(ative)?|normal|healthy|covid(_?19)?"
    r"|non_?covid|data|raw|(fold|part|batch|set)_?\d+"
)
_KAGGLE_INFIXES = re.compile(r"_org(?=_)|_covid_19_pneumonia(?=_)|_dcm$")


@dataclass(frozen=True, slots=True)
class Name:
    role: str  # a key of ROLE_WORDS
    folders: tuple[str, ...]  # those that are no role
    stem: str  # without its role


def is_volume(file: str) -> bool:
    return file.lower().endswith(VOLUME_SUFFIXES)


def stem_of(file: str) -> str:
    stem = PurePath(re.sub(r"(?i)\.gz$", "", file.replace("\\", "/"))).name
    known = stem.lower().endswith(SLICE_SUFFIXES + VOLUME_SUFFIXES)
    return _words(stem.rpartition(".")[0] if known else stem)


def parse_name(relative: PurePath) -> Name:
    role, folders = None, []
    for folder in map(_words, relative.parent.parts):
        bare = re.sub(r"^(train|val|test)_|_(train|val|test)$", "", folder)
        if found := next((r for r, words in ROLE_WORDS.items() if re.fullmatch(words, bare)), None):
            # masks/lung is a lung mask, and so is lung/masks; lung/images is an image.
            role = role if (role, found) == ("lung", "lesion") else found
            folder = folder.replace(bare, "").strip("_")
        if folder:
            folders.append(folder)
    stem = _KAGGLE_INFIXES.sub("", stem_of(relative.name))
    for mask_role in ("combined", "lung", "lesion"):
        bare = _without_affix(stem, mask_role)
        if bare == stem:
            continue
        # A mask's suffix outweighs an image folder, and "lung" outweighs a mask folder.
        is_suffix = stem.startswith(bare)
        if role is None or (role == "image" and is_suffix) or role == "lesion":
            role = mask_role
        stem = bare
        break
    # Masks often keep their image's name whole, as in img_001_mask.
    return Name(role or "image", tuple(folders), _without_affix(stem, "image"))


def _without_affix(stem: str, role: str) -> str:
    stem = re.sub(rf"(?:^|_)(?:{ROLE_WORDS[role]})$", "", stem)
    prefix = _ROLE_PREFIXES.get(role)
    return re.sub(rf"^(?:{prefix})(?:_|(?=\d))", "", stem) if prefix else stem


def is_grouping(folder: str) -> bool:
    """A folder such as train/ or positive/, which is no patient."""
    return _GROUPINGS.fullmatch(folder) is not None


def scan_in_slice_name(stem: str) -> str | None:
    patterns = r"(.+?)_?(?:_z|slice)_?\d+", r"((?:patient|subject|case|pt|p)_?\d+)_\d+"
    return next(
        (sys.intern(m[1]) for pattern in patterns if (m := re.fullmatch(pattern, stem))), None
    )


def patient_in(name: str) -> str | None:
    """The patient that a name starts with, as in patient_3_scan_2 or radiopaedia_10_85902_1."""
    match = _PATIENT.match(_KAGGLE_INFIXES.sub("", _words(name)))
    return match[0] if match else None


def _words(name: str) -> str:
    return re.sub(r"[\s_.-]+", "_", name.lower())
