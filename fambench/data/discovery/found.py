"""From the cases that a layout gives to a listing with their patients and parts."""

from dataclasses import dataclass, field, replace
from pathlib import Path

from fambench.data.decoding.files import is_volume
from fambench.data.discovery import indexes
from fambench.data.discovery.given_split import listed_parts, part_at, split_level
from fambench.data.discovery.names import Name
from fambench.data.discovery.tables import Sheet
from fambench.data.listing import Case, Description, Listing, Part
from fambench.errors import InputError


@dataclass(frozen=True)
class Found:
    cases: list[Case]
    # For each case: its image's name and, where the layout has them, its row and its part.
    names: list[Name]
    rows: list[indexes.Row] = field(default_factory=list)
    parts: list[Part] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    description: Description = field(default_factory=Description)


def by_lists(root: Path, visible: list[str], found: Found) -> Found:
    """The cases that lists such as train.txt name, if there are such lists."""
    part_of = listed_parts(root, visible, found.names)
    if not part_of:
        return found
    kept = [index for index, name in enumerate(found.names) if name.stem in part_of]
    found.notes.append("The split was taken from text files that list the images.")
    if unlisted := len(found.names) - len(kept):
        found.notes.append(f"Left out: {unlisted} labelled image(s) that no list names.")
    return replace(
        found,
        cases=[found.cases[index] for index in kept],
        names=[found.names[index] for index in kept],
        parts=[part_of[found.names[index].stem] for index in kept],
    )


def listing_of(found: Found, sheets: list[Sheet]) -> Listing:
    """`sheets` are the folder's other tables, which may say more about the images."""
    _require_one_kind(found.cases)
    id_rows = found.rows
    if not id_rows or id_rows[0][0].columns.keys().isdisjoint(("patient", "case")):
        id_rows = indexes.rows_about(found.names, sheets, {"patient", "case"}) or id_rows
    level = split_level(found.names)
    split_sheets = [sheet for sheet in sheets if indexes.has_parts(sheet)]
    split_rows = indexes.rows_about(found.names, split_sheets, {"split"})
    parts = (
        indexes.parts_in(found.rows)
        or indexes.parts_in(split_rows)
        or found.parts
        or [part_at(name, level) for name in found.names]
    )
    cases, id_source = indexes.with_ids(found.cases, found.names, id_rows, level)
    # Held-out images alone are no split.
    if Part.TRAIN in parts:
        cases = [replace(c, part=p) if p else c for c, p in zip(cases, parts, strict=True)]
    # Sorted, so that the order of a manifest's rows decides nothing.
    cases.sort(key=lambda case: case.image.lower())
    used = {sheet.path for rows in (id_rows, split_rows) for sheet, _ in rows}
    notes = list(found.notes)
    if unused := sum(sheet.path not in used for sheet in sheets):
        notes.append(f"Left out: {unused} CSV file(s) that pair no image with a patient.")
    return Listing(cases, id_source, notes, found.description)


def _require_one_kind(cases: list[Case]) -> None:
    for case in cases:
        if len(set(map(is_volume, case.files()))) > 1:
            raise InputError(
                f"{case.image} and its other files mix volumes with pictures. Use one format."
            )
