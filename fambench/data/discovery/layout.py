"""Problem the images under a path, and pairing each with its masks, scan and patient."""

import os
import re
from collections import defaultdict
from dataclasses import replace
from pathlib import Path

from fambench.data.decoding.files import reading
from fambench.data.discovery import ids, names
from fambench.data.discovery.dataset_json import with_label_meanings
from fambench.data.discovery.tables import Sheet, manifest_cases, read_sheet
from fambench.data.source import Case, Listing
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
    csvs = [file for file in files if "/" not in file and file.lower().endswith((".csv", ".tsv"))]
    tables = [table for file in csvs if (table := read_sheet(path / file))]
    manifests = [table for table in tables if _lists_mask_files(table)]
    indexes = [table for table in tables if table.columns & {"patient", "scan"}]
    pictures = [f for f in files if f.lower().endswith(names.SLICE_SUFFIXES) or names.is_volume(f)]
    if len(manifests) > 1:
        listed = " and ".join(table.path.name for table in manifests)
        raise InputError(f"{path} holds several manifests, {listed}. Give --data the one to use.")
    if manifests:
        listing = _from_manifest(manifests[0], [t for t in indexes if t is not manifests[0]])
        root, used = path.resolve(), {file for case in listing.cases for file in case.files()}
        roles = (names.parse_name(Path(f)).role for f in pictures if root / f not in used)
        if unlisted := sum(role == "image" for role in roles):
            listing.notes.append(f"Left out: {unlisted} image(s) that the manifest does not list.")
        return listing
    if not pictures:
        raise _nothing_readable(path, files)
    listing = _from_folders(path, pictures, indexes)
    if unread := sum(file.lower().endswith(names.UNREAD_SUFFIXES) for file in files):
        listing.notes.append(f"Left out: {unread} file(s) in formats that fambench does not read.")
    if unused := len(csvs) - len(indexes):
        listing.notes.append(f"Left out: {unused} CSV file(s) that pair no image with a patient.")
    return with_label_meanings(listing, path / "dataset.json")


def _from_manifest_file(path: Path) -> Listing:
    _refuse_dicom(path.parent, [path.name])
    if path.suffix.lower() not in (".csv", ".tsv", ".txt"):
        raise InputError(f"{path} is one file. Give the data's folder, or a CSV manifest.")
    table = read_sheet(path)
    if not table or not table.columns >= {"image", "lesion"}:
        raise InputError(
            f"{path} has no header with the columns image and mask. "
            "Add one; lung, scan and patient are optional."
        )
    return _from_manifest(table, [])


def _from_manifest(table: Sheet, indexes: list[Sheet]) -> Listing:
    if not table.rows:
        raise InputError(f"{table.path} has a header but no rows. List one image on each line.")
    cases, notes = manifest_cases(table), ["The files were taken from a CSV manifest."]
    if table.ignored:
        notes.append(f"The manifest's columns {table.ignored} were not used.")
    if table.columns & {"patient", "scan"}:
        return Listing(ids.completed(cases, notes), notes)
    root = os.path.commonpath([Path(case.image).parent for case in cases])
    named = {c: names.parse_name(Path(c.image).relative_to(root)) for c in cases}
    return Listing(_with_ids(named, indexes, notes), notes)


def _with_ids(named: dict[Case, names.Name], indexes: list[Sheet], notes: list[str]) -> list[Case]:
    cases = ids.from_indexes(named, indexes) if indexes else ids.from_names(named, notes)
    return ids.completed(cases, notes)


def _lists_mask_files(table: Sheet) -> bool:
    """A column called label may as well hold classes."""
    suffixes = names.SLICE_SUFFIXES + names.VOLUME_SUFFIXES
    masks = (row.get("lesion", "") for row in table.rows.values())
    return "image" in table.columns and any(mask.lower().endswith(suffixes) for mask in masks)


def _visible_files(root: Path) -> list[str]:
    found: list[str] = []
    for folder, subfolders, files in os.walk(root, followlinks=True):
        subfolders[:] = [name for name in subfolders if not name.startswith((".", "__MACOSX"))]
        prefix = "".join(f"{part}/" for part in Path(folder).relative_to(root).parts)
        found += [prefix + name for name in files if not name.startswith((".", "~$"))]
        if len(found) > MAX_FILES:
            raise InputError(f"{root} holds over {MAX_FILES:,} files, the limit. Give a subfolder.")
    return sorted(found, key=str.lower)


def _refuse_dicom(root: Path, files: list[str]) -> None:
    others = [
        f for f in files if not f.lower().endswith(names.SLICE_SUFFIXES + names.VOLUME_SUFFIXES)
    ]
    for path in (root / file for file in others[:100]):
        with reading(str(path)), path.open("rb") as file:
            if path.suffix.lower() == ".dcm" or file.read(132)[128:] == b"DICM":
                raise InputError(f"{path}: {DICOM_HINT}")


def _nothing_readable(root: Path, files: list[str]) -> InputError:
    _refuse_dicom(root, files)
    if archive := next((f for f in files if f.lower().endswith((".zip", ".tar", ".tar.gz"))), None):
        return InputError(f"{root / archive} is an archive. Unpack it into a folder of its name.")
    return InputError(f"{root} holds no PNG, JPEG, TIFF or NIfTI files. {LAYOUT_HINT}")


def _from_folders(root: Path, files: list[str], indexes: list[Sheet]) -> Listing:
    notes: list[str] = []
    named, combined = _pair(root, files, notes)
    cases = _with_ids(named, indexes, notes)
    if not combined:
        return Listing(cases, notes)
    notes.append("In the combined masks, 1 and 2 are read as lung and 3 as lesion.")
    return Listing(cases, notes, lesion_labels=[3], lung_labels=[1, 2])


def _pair(root: Path, files: list[str], notes: list[str]) -> tuple[dict[Case, names.Name], bool]:
    """Each case with its image's name, and whether its mask holds the lungs too."""
    by_role: dict[str, dict[str, names.Name]] = defaultdict(dict)
    for file in files:
        name = names.parse_name(Path(file))
        by_role[name.role][file] = name
    notes += _set_aside_non_cases(by_role["image"], by_role["lesion"])
    combined = bool(by_role["combined"]) and not by_role["lesion"]
    images, lesions = by_role["image"], by_role["combined" if combined else "lesion"]
    if not images or not lesions:
        _refuse_dicom(root, _visible_files(root))
        raise InputError(f"{root} has no {'lesion masks' if images else 'images'}. {LAYOUT_HINT}")
    images = _without_channel_suffix(root, images, lesions)
    by_stem = len({name.stem for name in images.values()}) == len(images)
    image_of, lesion_of, lung_of = (
        _keyed(root, group, by_stem) for group in (images, lesions, by_role["lung"])
    )
    # The masks' parsed names would otherwise set the peak memory for a large data set.
    del by_role, lesions
    _require_partners(root, image_of, lesion_of, "lesion mask", "Add it, blank if need be")
    _require_partners(root, lesion_of, image_of, "image", "Add the image")
    if lung_of:
        _require_partners(root, image_of, lung_of, "lung mask", "Give all images one")
    named = {
        Case(
            str(root / file),
            str(root / lesion_of[key]),
            str(root / lung_of[key]) if lung_of else None,
        ): images[file]
        for key, file in image_of.items()
    }
    return named, combined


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
