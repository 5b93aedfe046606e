"""Cases for classification, from folders that are named after classes or from a table."""

import os
import re
from pathlib import Path

from fambench.data.discovery import id_words, names
from fambench.data.discovery.found import Found, by_lists
from fambench.data.discovery.given_split import split_level
from fambench.data.discovery.manifests import counting_unlisted, from_manifests, lists
from fambench.data.discovery.names import Name
from fambench.data.discovery.tables import Sheet
from fambench.data.listing import Case
from fambench.errors import InputError


def from_classes(
    root: Path, visible: list[str], images: list[Name], sheets: list[Sheet], is_certain: bool
) -> Found | None:
    classified = _by_folders(images, is_certain) if images else {}
    cases = [Case((name.path(root),), category=category) for name, category in classified.items()]
    # Competitions ship a sample submission, whose classes are made up.
    manifests = [s for s in sheets if lists(s, "class") and "submission" not in s.path.name.lower()]
    if manifests:
        listed = from_manifests(manifests, "class", None)
        if not cases:
            return counting_unlisted(listed, root, images)
        _require_agreement(root, cases, listed, manifests[0])
    if not cases:
        return None
    found = Found(cases, list(classified))
    if outside := len(images) - len(cases):
        found.notes.append(f"Left out: {outside} image(s) that lie in no class's folder.")
    return by_lists(root, visible, found)


def _require_agreement(root: Path, cases: list[Case], listed: Found, sheet: Sheet) -> None:
    in_folders = {os.path.realpath(case.image): case.category for case in cases}
    pairs = {(in_folders.get(os.path.realpath(c.image)), c.category) for c in listed.cases}
    if any(len(set(side)) < len(pairs) for side in zip(*pairs, strict=True)):
        raise InputError(
            f"The subfolders of {root} and the classes in {sheet.path.name} sort the images "
            "differently. Give --data that file to use its classes, or move it out of the folder."
        )


def _by_folders(images: list[Name], is_certain: bool) -> dict[Name, str]:
    """Each image that has a class, with it. The class's folder is taken out of the name.

    Unless the task `is_certain`, folders that are named like patients or batches are no classes.
    """
    level = split_level(images)

    def inner(name: Name) -> list[int]:
        """The places of its folders, without that of the split."""
        return [place for place in range(len(name.folders)) if place != level]

    candidates: list[dict[str, str]] = []
    for depth in range(max(len(inner(name)) for name in images)):
        # The first spelling of each, so that Cat in train and cat in test are one class.
        spelling: dict[str, str] = {}
        for name in images:
            if depth < len(places := inner(name)):
                place = places[depth]
                if name.folders[place] not in spelling:
                    spelling[name.folders[place]] = names.printable(name.file.split("/")[place])
        candidates.append(spelling)
    usable = [each for each in candidates if len(each) > 1 and (is_certain or _are_classes(each))]
    if not usable:
        return {}
    # Of class/patient/ and patient/class/, the classes are the fewer.
    classes = min(usable, key=len)
    depth = candidates.index(classes)
    classified = {}
    for name in images:
        if depth < len(places := inner(name)):
            place = places[depth]
            classified[name.without_folder(place)] = classes[name.folders[place]]
    return classified


def _are_classes(folders: dict[str, str]) -> bool:
    def is_no_class(folder: str) -> bool:
        is_batch = re.fullmatch(r"(.+_)?(part|batch|fold|set)_?\d+", folder)
        is_person = id_words.patient_in(folder) or id_words.case_in(folder)
        return bool(is_batch or is_person) or folder in ("images", "imgs", "img")

    return not any(map(is_no_class, folders))
