"""CSV files that list a data set's files or name their patients."""

import csv
import re
from dataclasses import dataclass
from pathlib import Path, PureWindowsPath

from fambench.data.source import Case
from fambench.errors import InputError

MAX_TABLE_BYTES = 200_000_000
HEADER_WITHIN_LINES = 50
COLUMN_NAMES = {
    "image": r"(image|img|ct|ctscan|file|filename)s?(path|file|name)?",
    "lesion": r"(mask|label|lesion|infection|seg|segmentation)s?(mask)?(path|file|name)?",
    "lung": r"lungs?(mask)?(path|file|name)?",
    "scan": r"(scan|series|volume)(id)?",
    "patient": r"(patient|subject|case)(id)?",
}


@dataclass(frozen=True)
class Table:
    path: Path
    columns: set[str]
    rows: dict[int, dict[str, str]]  # by line number

    def cell(self, line: int, column: str) -> str | None:
        if column not in self.columns:
            return None
        if not self.rows[line].get(column):
            raise InputError(
                f"{self.path}, line {line}: the {column} is empty. Fill it in or remove the row."
            )
        return self.rows[line][column]


def read_table(path: Path) -> Table | None:
    """The table under the first line that names an image column and one more; None without one."""
    if path.stat().st_size > MAX_TABLE_BYTES:
        raise InputError(f"{path} is over the limit of {MAX_TABLE_BYTES:,} bytes for a CSV file.")
    try:
        lines = path.read_text(encoding="utf-8-sig").split("\n")
        for start, header in enumerate(lines[:HEADER_WITHIN_LINES]):
            for delimiter in ",;\t|":
                roles = [_role(title) for title in _split([header], delimiter)[0]]
                if "image" in roles and len(set(roles) - {None}) > 1:
                    return _table(path, roles, _split(lines[start:], delimiter), start + 1)
    except (UnicodeDecodeError, csv.Error) as error:
        raise InputError(f"{path} is not a UTF-8 CSV file ({error}). Save it as one.") from error
    return None


def _split(lines: list[str], delimiter: str) -> list[list[str]]:
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True)
    return [[cell.strip() for cell in row] for row in reader] or [[]]


def _role(title: str) -> str | None:
    letters = re.sub(r"[^a-z]", "", title.lower())
    return next((r for r, names in COLUMN_NAMES.items() if re.fullmatch(names, letters)), None)


def _table(path: Path, roles: list[str | None], rows: list[list[str]], first_line: int) -> Table:
    named = [role for role in roles if role]
    if repeated := next((role for role in named if named.count(role) > 1), None):
        raise InputError(f"{path}: two columns could be the {repeated}. Rename or remove one.")
    body = {
        line: {role: cell for role, cell in zip(roles, row, strict=False) if role}
        for line, row in enumerate(rows, first_line)
        if any(row) and row != rows[0]
    }
    return Table(path, set(named), body)


def manifest_cases(table: Table) -> list[Case]:
    cases, first_seen = [], dict[str, int]()
    for line in table.rows:
        image, lesion = _locate(table, line, "image"), _locate(table, line, "lesion")
        if first_seen.setdefault(image, line) != line:
            raise InputError(
                f"{table.path}: lines {first_seen[image]} and {line} list the same image. "
                "Remove one."
            )
        lung = _locate(table, line, "lung") if "lung" in table.columns else None
        ids = table.cell(line, "scan"), table.cell(line, "patient")
        cases.append(Case(image, lesion, lung, *ids))
    return cases


def _locate(table: Table, line: int, column: str) -> str:
    written = table.cell(line, column) or ""
    # Kaggle's paths start at the place where its notebooks mount the data.
    relative = re.sub(r"^(\.\.|/kaggle)/input/[^/]+/", "", PureWindowsPath(written).as_posix())
    path = table.path.parent / relative
    if not path.is_file():
        raise InputError(
            f"{table.path}, line {line}: the {column} file '{written}' does not exist. "
            "Give paths relative to the CSV file's folder."
        )
    return str(path)
