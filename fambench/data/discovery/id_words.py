"""What a plain name says about a patient, a visit or a scan."""

import re
import sys
import unicodedata
from functools import lru_cache

from fambench.data.discovery import names

_START, _END = r"(?<![^_])", r"(?![^_])"
_PATIENT = re.compile(
    rf"({_START}(?:patient|subject|participant|subj|sub|pat|pt)_?\d+|^p_?\d+"
    # The paper's data set and BraTS number a person's scans after the person.
    rf"|^radiopaedia_\d+|^brats_[a-z]+_\d{{5}})[a-z]?{_END}"
)
_CASE = re.compile(rf"(.*?{_START}case_?\d+)[a-z]?{_END}")
# One person's occasions and sides. These are never a person.
_VISIT = re.compile(
    rf"{_START}(?:baseline|follow_?up\d*|fu\d*|pre|post|pre_?op|post_?op|before|after|ed|es"
    rf"|left|right|od|os|(?:visit|session|ses|time_?point|tp|day|week|month|year)_?\d+){_END}"
    rf"|(?<=\d)_?[lr]$|(?<=._)(?:19|20)\d\d_?(?:0[1-9]|1[0-2])_?[0-3]\d{_END}"
)
# These number a person's scans, or else all the scans of a data set.
_NUMBERED_SCAN = re.compile(
    rf"{_START}(?:scan|series|study|exam|acq|run|vol|ct|mri?|frame|t|v)_?\d+{_END}"
)
_GROUPING = re.compile(
    r"pos(itive)?|neg(ative)?|(ab)?normal|healthy|benign|malignant|(non_?)?covid(_?19)?|[hl]gg"
    r"|data|raw|png|jpe?g|tiff?|(.+_)?(fold|part|batch|set)_?\d+"
    r"|(hospital|site|cent(er|re)|vendor|scanner)(_?\d+|_.+|[a-z])"
)
_SLICE_NAMES = (
    re.compile(r"(.+?)_?(?:_z|slice|_frame)_?\d+"),
    re.compile(r"((?:patient|subject|case|pt|p)_?\d+)_\d+"),
)


def patient_in(name: str) -> str | None:
    """As in patient_3_scan_2 or radiopaedia_10_85902_1."""
    match = _PATIENT.search(name)
    return sys.intern(match[1]) if match else None


def case_in(name: str) -> str | None:
    """As in case_3_scan_2. A case may also be one of a patient's several."""
    match = _CASE.match(name)
    return sys.intern(match[1]) if match else None


def scan_in_slice_name(stem: str) -> str | None:
    return next((sys.intern(m[1]) for each in _SLICE_NAMES if (m := each.fullmatch(stem))), None)


def without_image_word(stem: str) -> str:
    stem = re.sub(rf"(?:^|_){names.IMAGE_WORD}$", "", stem)
    return re.sub(r"^(?:image|img|volume|ct)(?:_|(?=\d))", "", stem)


@lru_cache(maxsize=4096)
def without_visits(name: str) -> str:
    return names.plain(_VISIT.sub("", name))


@lru_cache(maxsize=4096)
def without_scan_numbers(name: str) -> str:
    return names.plain(_NUMBERED_SCAN.sub("", name))


@lru_cache(maxsize=4096)
def is_grouping(folder: str) -> bool:
    """A folder such as images/, positive/ or site1/, which is no patient."""
    is_plain = names.is_image_folder(folder) or folder in names.PART_WORDS
    return is_plain or _GROUPING.fullmatch(folder) is not None


@lru_cache(maxsize=4096)  # so that a scan's slices share one string
def as_seen(written: str) -> str:
    """An id from a table, without what its reader would not notice."""
    return names.printable(unicodedata.normalize("NFKC", written).casefold())


def canonical(patient: str) -> tuple[str, ...]:
    """Ids that read alike, such as P_01 and p1, or 7 and 7.0, are one person's."""
    runs = re.findall(r"\d+|[^\d\s_.-]+", names.as_whole_number(patient))
    return tuple(run.lstrip("0") or "0" for run in runs) or (patient,)
