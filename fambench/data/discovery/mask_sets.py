"""Choosing among the sets of masks that a folder holds."""

import re
from dataclasses import dataclass, replace
from itertools import combinations
from pathlib import Path

from fambench.data.discovery import names
from fambench.data.discovery.matching import MaskSet
from fambench.data.lung_ct.names import mask_role
from fambench.errors import InputError

MASKS_SETTING = "--masks (data.masks)"
MAX_LISTED = 8


@dataclass(frozen=True)
class Choice:
    """Each role may take several sets, so long as they are of different images."""

    masks: list[MaskSet]
    lungs: list[MaskSet]
    priors: list[MaskSet]
    is_combined: bool


def choose(root: Path, sets: list[MaskSet], wanted: str | None, is_required: bool) -> Choice:
    """`wanted` must match some set only if it `is_required`."""
    by_role: dict[str, list[MaskSet]] = {"mask": [], "combined": [], "lung": [], "prior": []}
    for mask_set in sets:
        if mask_set.matches:
            by_role[_role(mask_set)].append(mask_set)
    priors = by_role.pop("prior")
    offered = [mask_set for each in by_role.values() for mask_set in each]
    candidates = _named(offered, wanted) if wanted else []
    if wanted and offered and not candidates and is_required:
        raise InputError(
            f"No set of masks in {root} has '{wanted}' in its names. Set {MASKS_SETTING} to a "
            f"part of one of these: {_listed(offered)}."
        )
    candidates = _without_previews(candidates or offered)
    role = next((r for r in by_role if any(_role(each) == r for each in candidates)), "mask")
    masks = [mask_set for mask_set in candidates if _role(mask_set) == role]
    lungs = [] if role == "lung" else _without_previews(by_role["lung"])
    if _overlap(masks):
        raise InputError(
            f"{root} has several sets of masks: {_listed(masks)}. Choose one by giving "
            f"{MASKS_SETTING} its name, or a part of its name."
        )
    if _overlap(lungs) or _overlap(priors):
        raise InputError(
            f"{root} has several sets of one kind: {_listed(lungs if _overlap(lungs) else priors)}."
            " Move all but one out of the folder, or list the files in a CSV manifest."
        )
    return Choice(masks, lungs, priors, role == "combined")


def _role(mask_set: MaskSet) -> str:
    if any(re.fullmatch(names.PRIOR_WORD, word) for word in mask_set.words):
        return "prior"
    return mask_role(mask_set.words)


def _without_previews(sets: list[MaskSet]) -> list[MaskSet]:
    def is_for_show(mask_set: MaskSet) -> bool:
        is_coloured = any(re.fullmatch("colou?r(ed|i[sz]ed)?|rgb", w) for w in mask_set.words)
        return is_coloured or names.is_derived(mask_set.words)

    return [mask_set for mask_set in sets if not is_for_show(mask_set)] or sets


def _overlap(sets: list[MaskSet]) -> bool:
    return any(not a.matches.keys().isdisjoint(b.matches) for a, b in combinations(sets, 2))


def _named(sets: list[MaskSet], wanted: str) -> list[MaskSet]:
    """By a set's or a folder's whole name if possible, else by words, else by any part."""
    text = re.escape(names.plain(wanted).strip("/"))
    if whole := [each for each in sets if "_".join(each.words) == names.plain(wanted)]:
        return whole
    for pattern in (rf"(^|/){text}/", rf"(^|[/_]){text}([/_]|$)", text):
        narrowed = [
            replace(
                mask_set,
                matches={
                    case: kept
                    for case, masks in mask_set.matches.items()
                    if (kept := [m for m in masks if re.search(pattern, names.plain(m.file))])
                },
            )
            for mask_set in sets
        ]
        if found := [mask_set for mask_set in narrowed if mask_set.matches]:
            return found
    return []


def _as_written(mask_set: MaskSet) -> str:
    """Its name, in the letter case that its files have."""

    def written(word: str) -> str:
        match = re.search(re.escape(word), mask_set.first_file, re.IGNORECASE)
        return match[0] if match else word

    return "_".join(map(written, mask_set.words))


def _listed(sets: list[MaskSet]) -> str:
    return ", ".join(f"{_as_written(s)} (such as {s.first_file})" for s in sets[:MAX_LISTED])
