"""Which scan and patient each image belongs to, from its name or from a CSV index."""

import unicodedata
from collections import Counter, defaultdict
from dataclasses import replace
from functools import lru_cache

from fambench.data.discovery import names
from fambench.data.discovery.tables import Sheet
from fambench.data.source import Case
from fambench.errors import InputError

INDEX_HINT = "A CSV file with the columns image and patient overrides this."


def from_names(named: dict[Case, names.Name], notes: list[str]) -> list[Case]:
    """The cases with the ids that their folders or names give; with none if any lacks one."""
    counts = Counter(folder for name in named.values() for folder in set(name.folders))
    telling = {folder for folder, count in counts.items() if count < len(named)}
    if any(map(names.is_grouping, telling)):
        notes.append("Folders such as train and test were pooled; fambench makes its own split.")
    folders = [
        tuple(f for f in name.folders if f in telling and not names.is_grouping(f))
        for name in named.values()
    ]
    scans = [
        name.stem if names.is_volume(case.image) else names.scan_in_slice_name(name.stem)
        for case, name in named.items()
    ]
    # In hospital_a/patient_3_z010.png the name says more than the folder.
    names_say_more = all(scan and names.patient_in(scan) for scan in scans) and not any(
        names.patient_in(folder) for path in folders for folder in path
    )
    if all(folders) and not names_say_more:
        notes.append(f"Each subfolder is taken to be one patient. {INDEX_HINT}")
        return [
            replace(case, scan="/".join(path), patient=_patient_of_folders(path))
            for case, path in zip(named, folders, strict=True)
        ]
    if all(scans):
        notes.append(f"Scans and patients were told apart by the files' names. {INDEX_HINT}")
        return [replace(case, scan=scan) for case, scan in zip(named, scans, strict=True)]
    if any(scans) or any(folders):
        notes.append(f"Only some files' names give a patient, so none is used. {INDEX_HINT}")
    return list(named)


def _patient_of_folders(path: tuple[str, ...]) -> str:
    for depth, folder in enumerate(path):
        if patient := names.patient_in(folder):
            return "/".join([*path[:depth], patient])
    return path[0]


def from_indexes(named: dict[Case, names.Name], tables: list[Sheet]) -> list[Case]:
    """An index has a row for each image or, where it has no image column, for each scan."""
    rows: dict[str, list[tuple[Sheet, int]]] = defaultdict(list)
    for table in tables:
        for line in table.rows:
            listed = table.cell(line, "image") or table.cell(line, "scan") or ""
            rows[names.stem_of(listed)].append((table, line))
    indexed = []
    for case, name in named.items():
        stem = names.stem_of(case.image)
        keys = [stem, name.stem, names.scan_in_slice_name(stem), *reversed(name.folders)]
        matches = next((rows[key] for key in keys if key and key in rows), [])
        if len(matches) > 1:
            matches = [(t, line) for t, line in matches if _is_tail(t.cell(line, "image"), case)]
        if len(matches) != 1:
            raise InputError(
                f"{tables[0].path} must list {case.image} exactly once, to give its patient. "
                "Add or remove a row."
            )
        table, line = matches[0]
        scan, patient = table.cell(line, "scan"), table.cell(line, "patient")
        indexed.append(replace(case, scan=scan, patient=patient))
    return indexed


def _is_tail(listed: str | None, case: Case) -> bool:
    path, tail = (text.replace("\\", "/").lower() for text in (case.image, listed or ""))
    return path.endswith("/" + tail.removeprefix("./"))


def completed(cases: list[Case], notes: list[str]) -> list[Case]:
    """A scan without a patient is its own patient, and the reverse."""
    if any(case.scan and not case.patient for case in cases):
        notes.append(
            "A scan counts as its own patient, unless its name starts with a patient's number."
        )
    whole = []
    for case in cases:
        patient = case.patient or (case.scan and (names.patient_in(case.scan) or case.scan))
        scan, patient = _as_seen(case.scan or patient), _as_seen(patient)
        whole.append(replace(case, scan=scan, patient=patient))
    return whole


@lru_cache(maxsize=1024)  # so that a scan's slices share one string
def _as_seen(name: str | None) -> str | None:
    """Ids that read alike are one person's, who must not land on both sides of a split."""
    if name is None:
        return None
    spaced = " ".join(unicodedata.normalize("NFKC", name).casefold().split())
    return "".join(filter(str.isprintable, spaced))
