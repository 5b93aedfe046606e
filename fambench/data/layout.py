"""Finding the images under a path, and pairing each with its masks, scan and patient."""

import json
import os
import re
from collections import Counter, defaultdict
from dataclasses import replace
from pathlib import Path

from fambench.data import names
from fambench.data.source import Case, Listing
from fambench.data.tables import Table, manifest_cases, read_table
from fambench.errors import InputError

MAX_FILES = 600_000
LAYOUT_HINT = (
    "Put images in images/ and lesion masks of the same names in masks/, "
    "or list them in a CSV file with the columns image and mask."
)
DICOM_HINT = "fambench does not read DICOM. Convert it to NIfTI, for example with dcm2niix."


def find_cases(path: Path) -> Listing:
    if not path.exists():
        raise InputError(f"{path} does not exist. Give a data folder or a CSV manifest.")
    if path.is_file():
        return _from_manifest_file(path)
    files = _visible_files(path)
    csvs = [file for file in files if "/" not in file and file.lower().endswith(".csv")]
    tables = [table for file in csvs if (table := read_table(path / file))]
    manifests = [table for table in tables if _lists_mask_files(table)]
    pictures = [f for f in files if f.lower().endswith(names.SLICE_SUFFIXES) or names.is_volume(f)]
    if len(manifests) > 1:
        listed = " and ".join(table.path.name for table in manifests)
        raise InputError(f"{path} holds several manifests, {listed}. Give --data the one to use.")
    if manifests:
        return _from_manifest(manifests[0])
    if not pictures:
        raise _nothing_readable(path, files)
    indexes = [table for table in tables if table.columns & {"patient", "scan"}]
    listing = _pair(path, pictures, ids_from_names=not indexes)
    cases = _with_indexed_ids(listing.cases, indexes) if indexes else listing.cases
    return _with_label_meanings(replace(listing, cases=_with_default_ids(cases)), path)


def _from_manifest_file(path: Path) -> Listing:
    if _is_dicom(path):
        raise InputError(f"{path}: {DICOM_HINT}")
    if path.suffix.lower() not in (".csv", ".tsv", ".txt"):
        raise InputError(f"{path} is one file. Give the data's folder, or a CSV manifest.")
    table = read_table(path)
    if not table or "lesion" not in table.columns:
        raise InputError(
            f"{path} has no header with the columns image and mask. "
            "Add one; lung, scan and patient are optional."
        )
    return _from_manifest(table)


def _from_manifest(table: Table) -> Listing:
    if not table.rows:
        raise InputError(f"{table.path} has a header but no rows. List one image on each line.")
    cases = _with_default_ids(manifest_cases(table))
    return Listing(cases, ["The files were taken from a CSV manifest."])


def _lists_mask_files(table: Table) -> bool:
    """A column called label may as well hold classes."""
    suffixes = names.SLICE_SUFFIXES + names.VOLUME_SUFFIXES
    return any(row.get("lesion", "").lower().endswith(suffixes) for row in table.rows.values())


def _visible_files(root: Path) -> list[str]:
    found: list[str] = []
    for folder, subfolders, files in os.walk(root, followlinks=True):
        subfolders[:] = [name for name in subfolders if not name.startswith((".", "__MACOSX"))]
        prefix = "".join(f"{part}/" for part in Path(folder).relative_to(root).parts)
        found += [prefix + name for name in files if not name.startswith((".", "~$"))]
        if len(found) > MAX_FILES:
            raise InputError(f"{root} holds over {MAX_FILES:,} files, the limit. Give a subfolder.")
    return sorted(found, key=str.lower)


def _is_dicom(path: Path) -> bool:
    with path.open("rb") as file:
        return path.suffix.lower() == ".dcm" or file.read(132)[128:] == b"DICM"


def _nothing_readable(root: Path, files: list[str]) -> InputError:
    for file in files[:100]:
        if _is_dicom(root / file):
            return InputError(f"{root / file}: {DICOM_HINT}")
        if file.lower().endswith(".zip"):
            return InputError(f"{root / file} is an archive. Unpack it into a folder of its name.")
    return InputError(f"{root} holds no PNG, JPEG, TIFF or NIfTI files. {LAYOUT_HINT}")


def _pair(root: Path, files: list[str], ids_from_names: bool) -> Listing:
    by_role: dict[str, dict[str, names.Name]] = defaultdict(dict)
    for file in files:
        name = names.parse_name(Path(file))
        by_role[name.role][file] = name
    notes = _set_aside_non_cases(by_role["image"], by_role["lesion"])
    combined = bool(by_role["combined"]) and not by_role["lesion"]
    images, lesions = by_role["image"], by_role["combined" if combined else "lesion"]
    if not images or not lesions:
        others = [file for file in _visible_files(root) if file.lower().endswith(".dcm")]
        if others:
            raise InputError(f"{root / others[0]}: {DICOM_HINT}")
        raise InputError(f"{root} has no {'lesion masks' if images else 'images'}. {LAYOUT_HINT}")
    images = _without_channel_suffix(root, images, lesions)
    by_stem = len({name.stem for name in images.values()}) == len(images)
    image_of, lesion_of, lung_of = (
        _keyed(root, group, by_stem) for group in (images, lesions, by_role["lung"])
    )
    _require_partners(root, image_of, lesion_of, "lesion mask", "Add it, blank if need be")
    _require_partners(root, lesion_of, image_of, "image", "Add the image")
    if lung_of:
        _require_partners(root, image_of, lung_of, "lung mask", "Give all images one")
    ids = _ids_from_names(images, notes) if ids_from_names else {}
    cases = [
        Case(
            str(root / file),
            str(root / lesion_of[key]),
            str(root / lung_of[key]) if lung_of else None,
            *ids.get(file, ()),
        )
        for key, file in image_of.items()
    ]
    if not combined:
        return Listing(cases, notes)
    notes.append("In the combined masks, 1 and 2 are read as lung and 3 as lesion.")
    return Listing(cases, notes, lesion_labels=[3], lung_labels=[1, 2])


def _set_aside_non_cases(images: dict[str, names.Name], masks: dict[str, names.Name]) -> list[str]:
    """Remove the pictures that are plainly no labelled case, and say so."""
    has_test_labels = any("labelsts/" in file.lower() for file in masks)
    unlabelled = [f for f in images if "imagests/" in f.lower() and not has_test_labels]
    stems = {name.stem for name in masks.values()}
    loose = [file for file, name in images.items() if "/" not in file and name.stem not in stems]
    if len(loose) < sum("/" not in file for file in images) or len(loose) == len(images):
        loose = []
    for file in unlabelled + loose:
        del images[file]
    reasons = {"in imagesTs, which has no labels": unlabelled, "beside the data's folders": loose}
    return [f"Left out: {len(files)} file(s) {why}." for why, files in reasons.items() if files]


def _without_channel_suffix(
    root: Path, images: dict[str, names.Name], masks: dict[str, names.Name]
) -> dict[str, names.Name]:
    """nnU-Net pairs case_0000 with case."""
    stems = {name.stem for name in masks.values()}
    for file, name in images.items():
        match = re.fullmatch(r"(.+)_(000\d)", name.stem)
        if match and name.stem not in stems and match[1] in stems:
            if match[2] != "0000":
                raise InputError(f"{root / file} is a second channel. Keep the CT channel alone.")
            images[file] = replace(name, stem=match[1])
    return images


def _keyed(root: Path, group: dict[str, names.Name], by_stem: bool) -> dict[str, str]:
    keyed: dict[str, str] = {}
    for file, name in group.items():
        key = name.stem if by_stem else "/".join([*name.folders, name.stem])
        if keyed.setdefault(key, file) != file:
            raise InputError(
                f"{root / keyed[key]} and {root / file} are both the {name.role} file of one case. "
                "Remove one, or list the files in a CSV manifest."
            )
    return keyed


def _require_partners(
    root: Path, files: dict[str, str], partners: dict[str, str], partner: str, fix: str
) -> None:
    if alone := [file for key, file in files.items() if key not in partners]:
        more = f" (nor have {len(alone) - 1} more files)" if len(alone) > 1 else ""
        raise InputError(
            f"{root / alone[0]} has no {partner} of the same name{more}. "
            f"{fix}, or move the file out of the folder."
        )


def _ids_from_names(
    images: dict[str, names.Name], notes: list[str]
) -> dict[str, tuple[str | None, str | None]]:
    """Each image's scan and patient, where its folders or its name give them."""
    all_folders = Counter(folder for name in images.values() for folder in set(name.folders))
    telling = {folder for folder, count in all_folders.items() if count < len(images)}
    if any(map(names.is_grouping, telling)):
        notes.append("Folders such as train and test were pooled; fambench makes its own split.")
    folders = {
        file: [f for f in name.folders if f in telling and not names.is_grouping(f)]
        for file, name in images.items()
    }
    scans = {
        file: name.stem if names.is_volume(file) else names.scan_in_slice_name(name.stem)
        for file, name in images.items()
    }
    if all(folders.values()):
        notes.append("Each subfolder is taken to be one patient.")
        return {file: ("/".join(path), names.patient_of_scan(path[0])) for file, path in folders.items()}
    if all(scans.values()):
        notes.append("Scans and patients were told apart by the files' names.")
        return {file: (scan, None) for file, scan in scans.items()}
    return {}


def _with_indexed_ids(cases: list[Case], tables: list[Table]) -> list[Case]:
    rows: dict[str, list[tuple[Table, int]]] = defaultdict(list)
    for table in tables:
        for line in table.rows:
            rows[names.stem_of(table.cell(line, "image") or "")].append((table, line))
    indexed = []
    for case in cases:
        matches = rows[names.stem_of(case.image)]
        if len(matches) > 1:
            tail = case.image.replace("\\", "/").lower()
            matches = [m for m in matches if tail.endswith(f"/{m[0].rows[m[1]]['image'].lower()}")]
        if len(matches) != 1:
            raise InputError(
                f"{tables[0].path} must list {case.image} exactly once, to give its patient. "
                "Add or remove a row."
            )
        table, line = matches[0]
        indexed.append(replace(case, scan=table.cell(line, "scan"), patient=table.cell(line, "patient")))
    return indexed


def _with_default_ids(cases: list[Case]) -> list[Case]:
    """A scan without a patient is its own patient, and the reverse."""
    completed = []
    for case in cases:
        scan = case.scan or (names.stem_of(case.image) if names.is_volume(case.image) else None)
        patient = case.patient or (names.patient_of_scan(scan.lower()) if scan else None)
        # P01 and p01 are one person, who must not land on both sides of a split.
        patient = patient and patient.casefold()
        completed.append(replace(case, scan=scan or patient, patient=patient))
    return completed


def _with_label_meanings(listing: Listing, root: Path) -> Listing:
    """nnU-Net's and the Decathlon's dataset.json may say that some labels are lungs."""
    path = root / "dataset.json"
    if not path.is_file():
        return listing
    try:
        labels = json.loads(path.read_bytes()).get("labels", {})
        pairs = [(k, v) if k.isdigit() else (v, k) for k, v in labels.items()]
        meaning = {int(value): name for value, name in pairs if not isinstance(value, list)}
    except (ValueError, AttributeError, TypeError) as error:
        raise InputError(f"{path} cannot be read ({error}). Repair or remove it.") from error
    is_lung = re.compile(r"(?i)((left|right|l|r)[ _-]?)?lungs?([ _-]?(left|right|l|r))?").fullmatch
    lungs = [value for value, name in meaning.items() if is_lung(name)]
    lesions = [value for value in meaning if value and value not in lungs]
    if not lungs:
        return listing
    note = f"By dataset.json, labels {lungs} are lung and {lesions} are lesion."
    return Listing(listing.cases, [*listing.notes, note], lesions, lungs)
