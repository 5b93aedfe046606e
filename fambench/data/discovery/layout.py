"""Finding the cases under a path: by a manifest, by pairs of files, or by class folders."""

from dataclasses import replace
from pathlib import Path

from fambench.data.decoding import files
from fambench.data.discovery import names, roles
from fambench.data.discovery.classes import from_classes
from fambench.data.discovery.dataset_json import read_description
from fambench.data.discovery.found import Found, by_lists, listing_of
from fambench.data.discovery.manifests import counting_unlisted, from_manifests, lists
from fambench.data.discovery.names import Name
from fambench.data.discovery.pairing import Pairing, no_partner, pair
from fambench.data.discovery.tables import Sheet, read_sheet
from fambench.data.discovery.walk import refuse_dicom, visible_files
from fambench.data.listing import Description, Listing
from fambench.data.lung_ct.names import COMBINED_MASKS
from fambench.errors import InputError
from fambench.records.data import Reading

UNREAD_SUFFIXES = (".dcm", ".npy", ".npz", ".h5", ".mat", ".hdr", ".webp")
LAYOUT_HINT = (
    "Put images in images/ and masks of the same names in masks/, or each class's images in a "
    "folder of its name, or list the files in a CSV file with the columns image and mask or class."
)


def find_cases(path: Path, reading: Reading, is_outside_test: bool = False) -> Listing:
    if not path.exists():
        raise InputError(f"{path} does not exist. Give a data folder or a CSV manifest.")
    if path.is_file():
        return listing_of(_from_manifest_file(path, reading), [])
    visible = visible_files(path)
    tables = [f for f in visible if "/" not in f and f.lower().endswith((".csv", ".tsv"))]
    sheets = [read_sheet(path / file) for file in tables]
    readable = [names.parse_name(file) for file in visible if files.is_readable(file)]
    manifests = [sheet for sheet in sheets if lists(sheet, "mask")]
    if manifests and reading.task != "classification":
        found = counting_unlisted(from_manifests(manifests, "mask", reading.masks), path, readable)
    elif not readable and not any(lists(sheet, "class") for sheet in sheets):
        raise _nothing_readable(path, visible)
    else:
        found = _from_files(path, visible, readable, sheets, reading, is_outside_test)
    if unread := _count_unread(visible):
        found.notes.append(f"Left out: {unread} file(s) in formats that fambench does not read.")
    used = {sheet.path for sheet, _ in found.rows}
    return listing_of(found, [sheet for sheet in sheets if sheet.path not in used])


def _from_manifest_file(path: Path, reading: Reading) -> Found:
    refuse_dicom(path.parent, [path.name])
    if path.suffix.lower() not in (".csv", ".tsv", ".txt"):
        raise InputError(f"{path} is one file. Give the data's folder, or a CSV manifest.")
    sheet = read_sheet(path)
    wanted = {"auto": ["mask", "class"], "classification": ["class"]}.get(reading.task, ["mask"])
    for role in wanted:
        if lists(sheet, role):
            return from_manifests([sheet], role, reading.masks)
    raise InputError(
        f"{path} has no header with the columns image and {' or '.join(wanted)}, over cells that "
        f"name {files.FORMATS} files. Add one; patient, scan and split are optional."
    )


def _from_files(
    root: Path,
    visible: list[str],
    readable: list[Name],
    sheets: list[Sheet],
    reading: Reading,
    is_outside_test: bool,
) -> Found:
    images, masks = roles.images_and_masks(root, readable)
    task = reading.task
    if task == "classification":
        masks = list(filter(roles.is_called_a_mask, masks))
    elif images and masks:
        pairing = pair(root, images, masks, reading.masks, is_required=not is_outside_test)
        if pairing:
            return _from_pairing(root, visible, pairing)
    undoubted = set(roles.undoubted_masks(root, masks))
    # Masks that do not pair up, or that we cannot read, must not turn folders into classes.
    may_have_masks = bool(undoubted) or _count_unread(visible) > len(readable) / 2
    if task == "classification" or (task == "auto" and not may_have_masks):
        pictures = [name for name in readable if name not in undoubted]
        if found := from_classes(root, visible, pictures, sheets, is_certain=task != "auto"):
            return found
    refuse_dicom(root, visible)
    if images and masks and task != "classification":
        fix = "Set --task (data.task) to classification if the folders are classes. If not, add it"
        raise no_partner(root, images, "mask", fix)
    lacking = {"auto": "masks and no classes", "classification": "classes"}.get(task, "masks")
    raise InputError(f"{root} has no {lacking if images else 'images'}. {LAYOUT_HINT}")


def _count_unread(visible: list[str]) -> int:
    return sum(file.lower().endswith(UNREAD_SUFFIXES) for file in visible)


def _from_pairing(root: Path, visible: list[str], pairing: Pairing) -> Found:
    found = by_lists(root, visible, Found(pairing.cases, pairing.names, notes=pairing.notes))
    if pairing.unmasked and not found.parts:
        raise no_partner(root, pairing.unmasked, "mask", "Add it, blank if need be")
    if pairing.unmasked:
        found.notes.append(f"Left out: {len(pairing.unmasked)} image(s) with no mask, in no list.")
    description = Description()
    jsons = [file for file in visible if file.rpartition("/")[2] == "dataset.json"]
    if "dataset.json" in jsons or len(jsons) == 1:
        description = read_description(root / min(jsons, key=len))
    if pairing.is_combined and not description.labels:
        description = COMBINED_MASKS
    return replace(
        found, description=replace(description, channels=description.channels or pairing.channels)
    )


def _nothing_readable(root: Path, visible: list[str]) -> InputError:
    refuse_dicom(root, visible)
    for file in visible:
        if file.lower().endswith((".zip", ".tar", ".tar.gz")):
            return InputError(f"{root / file} is an archive. Unpack it into a folder of its name.")
    return InputError(f"{root} holds no {files.FORMATS} files. {LAYOUT_HINT}")
