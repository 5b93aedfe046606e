"""Cases from a table that lists their files."""

import os
import re
import sys
import unicodedata
from collections import defaultdict
from functools import cached_property
from pathlib import Path, PureWindowsPath

from fambench.data.decoding.files import is_readable
from fambench.data.discovery import names, roles
from fambench.data.discovery.found import Found
from fambench.data.discovery.mask_sets import MASKS_SETTING
from fambench.data.discovery.names import Name
from fambench.data.discovery.tables import Sheet
from fambench.data.discovery.walk import visible_files
from fambench.data.listing import Case, Part
from fambench.errors import InputError


def lists(sheet: Sheet, role: str) -> bool:
    """Whether the table gives each image its "mask" or its "class"."""
    return role in sheet.columns and not sheet.columns.keys().isdisjoint(("image", "channel"))


def from_manifests(sheets: list[Sheet], role: str, wanted: str | None) -> Found:
    """Several manifests are the sides of one split, as train.csv and test.csv are."""
    part_of = {sheet.path: names.part_of(sheet.path.stem) for sheet in sheets}
    if len(sheets) > 1 and len(set(part_of.values()) - {None}) < len(sheets):
        listed = " and ".join(sheet.path.name for sheet in sheets)
        raise InputError(
            f"{sheets[0].path.parent} holds several manifests, {listed}. "
            "Give --data the one to use."
        )
    cases, rows = list[Case](), list[tuple[Sheet, int]]()
    for sheet in sheets:
        by_line = _cases(sheet, role, wanted)
        cases += by_line.values()
        rows += [(sheet, line) for line in by_line]
    root = os.path.commonpath({case.image.rpartition("/")[0] or "/" for case in cases})
    images = [names.parse_name(case.image.removeprefix(root).lstrip("/")) for case in cases]
    if role == "class":
        images = _without_class_folders(images, cases)
    parts = [part_of[sheet.path] or Part.TRAIN for sheet, _ in rows] if len(sheets) > 1 else []
    notes = ["The files were taken from a CSV manifest."]
    if unused := sheets[0].unused_titles():
        notes.append(f"The manifest's columns {unused} were not used.")
    return Found(cases, images, rows, parts, notes)


def counting_unlisted(found: Found, root: Path, readable: list[Name]) -> Found:
    real, used = root.resolve(), {file for case in found.cases for file in case.files()}
    others = [name for name in readable if f"{real}/{name.file}" not in used]
    if unlisted := sum(not roles.is_called_a_mask(name) for name in others):
        found.notes.append(f"Left out: {unlisted} image(s) that the manifest does not list.")
    return found


def _cases(sheet: Sheet, role: str, wanted: str | None) -> dict[int, Case]:
    """Each line's case, with its mask or class according to `role`, and as yet without ids."""
    if not sheet.rows:
        raise InputError(f"{sheet.path} has a header but no rows. List one image on each line.")
    locate = _Locator(sheet)
    channels = [sheet.column("image")] if "image" in sheet.columns else []
    channels += sheet.columns.get("channel", [])
    mask_columns = [_mask_column(sheet, wanted)] if role == "mask" else []
    cases, first_seen = {}, dict[str, int]()
    for line in sheet.rows:
        category = sheet.cell(line, "class") if role == "class" else None
        case = Case(
            images=tuple(locate(line, "image", column) for column in channels),
            masks=tuple(locate(line, "mask", column) for column in mask_columns),
            lung=locate(line, "lung") if mask_columns and "lung" in sheet.columns else None,
            prior=locate(line, "prior") if "prior" in sheet.columns else None,
            category=category and sys.intern(names.as_whole_number(names.printable(category))),
        )
        if first_seen.setdefault(case.image, line) != line:
            raise InputError(
                f"{sheet.path}: lines {first_seen[case.image]} and {line} list the same image. "
                "Remove one."
            )
        cases[line] = case
    return cases


def _without_class_folders(images: list[Name], cases: list[Case]) -> list[Name]:
    """A level with one folder for each class says nothing about patients."""
    classes = len({case.category for case in cases})
    for level in range(min(len(name.folders) for name in images)):
        pairs = {(n.folders[level], c.category) for n, c in zip(images, cases, strict=True)}
        if len(pairs) == len({folder for folder, _ in pairs}) == classes:
            return [name.without_folder(level) for name in images]
    return images


def _mask_column(sheet: Sheet, wanted: str | None) -> int:
    columns = sheet.columns["mask"]
    if len(columns) == 1:
        return columns[0]
    text, first_row = names.plain(wanted or ""), next(iter(sheet.rows.values()))
    for found in (
        [column for column in columns if text == names.plain(sheet.titles[column])],
        [c for c in columns if text in names.plain(f"{sheet.titles[c]} {first_row[c]}")],
    ):
        if len(found) == 1:
            return found[0]
    titles = ", ".join(f"'{sheet.titles[column]}'" for column in columns)
    raise InputError(
        f"{sheet.path} has several columns of masks: {titles}. Choose one with {MASKS_SETTING}."
    )


def _folded(path: str) -> str:
    return unicodedata.normalize("NFC", path).casefold()


class _Locator:
    def __init__(self, sheet: Sheet) -> None:
        self._sheet, self._folder = sheet, sheet.path.parent.resolve()

    def __call__(self, line: int, role: str, column: int | None = None) -> str:
        written = self._sheet.cell(line, role, column) or ""
        # Kaggle's paths start at the place where its notebooks mount the data.
        relative = re.sub(r"^(\.\.|/kaggle)/input/[^/]+/", "", PureWindowsPath(written).as_posix())
        path = os.path.normpath(self._folder / relative)
        for spelling in (path, *(unicodedata.normalize(form, path) for form in ("NFC", "NFD"))):
            if os.path.isfile(spelling):  # noqa: PTH113 (Path.is_file raises for an overlong name)
                return spelling
        found = [
            file
            for file in self._by_stem.get(names.stem_of(relative), [])
            if re.search(rf"(^|/){re.escape(_folded(relative))}(\.[a-z.]+)?$", _folded(file))
        ]
        if len(found) != 1:
            state = f"could be {found[0]} or {found[1]}" if found else "does not exist"
            raise InputError(
                f"{self._sheet.path}, line {line}: the {role} file '{names.printable(written)}' "
                f"{state}. Give paths relative to the CSV file's folder."
            )
        return str(self._folder / found[0])

    @cached_property
    def _by_stem(self) -> dict[str, list[str]]:
        """Tables leave out folders and suffixes, and Windows ignores letter case."""
        found = defaultdict(list)
        for file in filter(is_readable, visible_files(self._folder)):
            found[names.stem_of(file)].append(file)
        return found
