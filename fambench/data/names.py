"""What the name of a file, and of its folders, says about it."""

import re
from dataclasses import dataclass
from pathlib import PurePath

SLICE_SUFFIXES = (".png", ".jpg", ".jpeg", ".tif", ".tiff", ".bmp")
VOLUME_SUFFIXES = (".nii.gz", ".nii")

_MASK = r"(?:mask|label|seg|segmentation|annotation|gt|ground_?truth)s?"
# Tried in this order, on names in lower case with underscores between words.
ROLE_WORDS = {
    "combined": rf"lungs?_and_(?:infection|lesion)s?(?:_?{_MASK})?",
    "lung": rf"lungs?(?:_?{_MASK})?|{_MASK}_lungs?",
    "lesion": rf"(?:infection|lesion)s?(?:_?{_MASK})?|{_MASK}(?:_?(?:tr|ts|infection|lesion))?",
    "image": r"(?:image|img|scan|slice|frame|volume|ct)s?(?:tr|ts)?|ct_(?:scan|image)s?"
    r"|covid_19_ct_seg_20cases",
}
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
    for affix_role, words in ROLE_WORDS.items():
        # "lung_001" is the name of a case, so only the plainest words count as prefixes.
        prefix = {"lesion": _MASK, "image": "image|img|volume"}.get(affix_role, f"lung_{_MASK}")
        bare = re.sub(rf"(?:^|_)(?:{words})$|^(?:{prefix})_?(?=\d)|^(?:{prefix})_", "", stem)
        if bare != stem and (role in (None, affix_role) or affix_role != "lung" or role == "lesion"):
            stem, role = bare, role if role and affix_role != "lung" else affix_role
            break
    return Name(role or "image", tuple(folders), stem)


def is_grouping(folder: str) -> bool:
    """A folder such as train/ or positive/, which is no patient."""
    return _GROUPINGS.fullmatch(folder) is not None


def scan_in_slice_name(stem: str) -> str | None:
    patterns = r"(.+?)_?(?:_z|slice)_?\d+", r"((?:patient|subject|case|pt|p)_?\d+)_\d+"
    return next((m[1] for pattern in patterns if (m := re.fullmatch(pattern, stem))), None)


def patient_of_scan(scan: str) -> str:
    """Two patients of the paper's data set have two scans each; other scans stand alone."""
    match = re.match(r"radiopaedia_\d+", _KAGGLE_INFIXES.sub("", scan))
    return match[0] if match else scan


def _words(name: str) -> str:
    return re.sub(r"[\s_.-]+", "_", name.lower())
