"""What tables say about each case's patient and part, weighed against what its names say."""

from collections import defaultdict
from dataclasses import replace

from fambench.data.discovery import id_words, names
from fambench.data.discovery.ids import INDEX_HINT, Ids, ids_from_names
from fambench.data.discovery.names import Name
from fambench.data.discovery.tables import Sheet
from fambench.data.listing import Case, Part
from fambench.errors import InputError

Row = tuple[Sheet, int]


def rows_about(images: list[Name], sheets: list[Sheet], roles: set[str]) -> list[Row]:
    """Each image's row in the tables with one of these columns; none if they list no image.

    A table has a row for each image or, where it has no image column, for each scan.
    """
    rows: dict[str, list[tuple[Row, str]]] = defaultdict(list)
    for sheet in sheets:
        columns = sheet.columns.get("image") or sheet.columns.get("scan")
        if columns and roles & sheet.columns.keys():
            for line, cells in sheet.rows.items():
                listed = cells[columns[0]]
                rows[names.stem_of(listed)].append(((sheet, line), listed))
    found = [_rows_of(name, rows) for name in images] if rows else []
    if not any(found):
        return []
    for name, matches in zip(images, found, strict=True):
        said = {tuple(sheet.cell(line, role) for role in roles) for sheet, line in matches}
        if len(said) != 1:
            path = next(filter(None, [matches, *found]))[0][0].path
            raise InputError(
                f"{path} must list {name.file} exactly once, to give its {max(roles)}. "
                "Add or remove a row."
            )
    return [matches[0] for matches in found]


def _rows_of(name: Name, rows: dict[str, list[tuple[Row, str]]]) -> list[Row]:
    bare = id_words.without_image_word(name.stem)
    keys = [names.stem_of(name.file), name.stem, bare, id_words.scan_in_slice_name(name.stem)]
    matches = next((rows[key] for key in [*keys, *name.folders[::-1]] if key and key in rows), [])
    if len(matches) > 1:
        path = names.plain(f"/{name.file}")
        tails = [
            (row, names.plain(listed.replace("\\", "/").removeprefix("./")))
            for row, listed in matches
        ]
        closer = [row for row, tail in tails if path.endswith(f"/{tail}") or tail.endswith(path)]
        return closer or [row for row, tail in tails if "/" not in tail]
    return [row for row, _ in matches]


def has_parts(sheet: Sheet) -> bool:
    """Whether a column names sides of a split, as one of numbered folds does not."""
    cells = {
        row[column] for column in sheet.columns.get("split", []) for row in sheet.rows.values()
    }
    return any(names.part_of(cell) is not None for cell in cells)


def parts_in(rows: list[Row]) -> list[Part]:
    sheets = {sheet.path: sheet for sheet, _ in rows}
    if not all(map(has_parts, sheets.values())):
        return []
    parts = []
    for sheet, line in rows:
        if (part := names.part_of(text := sheet.cell(line, "split") or "")) is None:
            raise InputError(
                f"{sheet.path}, line {line}: {text!r} is no side of a split. "
                "Write train, val or test."
            )
        parts.append(part)
    return parts


def with_ids(
    cases: list[Case], images: list[Name], rows: list[Row], split_level: int | None
) -> tuple[list[Case], str]:
    """The cases with their scans and patients, and a sentence on where those came from."""
    scans, patients, numbers = (_column(rows, role) for role in ("scan", "patient", "case"))
    aliases: list[str | None] = [None] * len(cases)
    if patients:
        ids = Ids(scans or patients, patients, "Patient ids are a table's patient column.")
    elif numbers or scans:
        ids, aliases = _weighed(numbers, scans, images, split_level)
    else:
        ids = ids_from_names(images, split_level)
        ids = ids._replace(source=f"{ids.source} {INDEX_HINT}")
    if not any(ids.patients):
        return cases, ids.source
    columns = zip(cases, ids.scans, ids.patients, aliases, strict=True)
    return [replace(c, scan=s, patient=p, alias=a) for c, s, p, a in columns], ids.source


def _column(rows: list[Row], role: str) -> list[str]:
    if not rows or not all(role in sheet.columns for sheet, _ in rows):
        return []
    return [id_words.as_seen(sheet.cell(line, role) or "") for sheet, line in rows]


def _weighed(
    numbers: list[str], scans: list[str], images: list[Name], split_level: int | None
) -> tuple[Ids, list[str | None]]:
    """One patient may have several cases or scans, so the names are heard as well."""
    listed, column = (numbers, "case") if numbers else (scans, "scan")
    try:
        named = ids_from_names(images, split_level)
    except InputError:
        named = Ids([], [None] * len(images), "")
    is_shared = len(set(zip(listed, named.patients, strict=True))) > len(set(listed))
    is_counter = named.is_numbered or all(scan.isdigit() and len(scan) < 3 for scan in listed)
    if not numbers and all(named.patients) and is_shared and is_counter:
        # Series 2 of one patient has nothing to do with series 2 of another.
        return named._replace(scans=scans), [None] * len(images)
    patients = [_number_in(names.stem_of(each)) or each for each in listed]
    # A column of cases overrules subfolders, which may be hospitals.
    heard = [each and (_number_in(each) if numbers else each) for each in named.patients]
    source = f"Patient ids are a table's {column} column, joined where names show one patient."
    return Ids(scans or listed, patients, source), heard


def _number_in(name: str) -> str | None:
    return id_words.patient_in(name) or id_words.case_in(name)
