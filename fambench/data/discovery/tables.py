"""CSV files that list a data set's files or name their patients."""

import csv
import os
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
    "scan": r"(scan|series|volume)(id|uid|no|nr|number|name)?",
    "patient": r"(patient|subject|case)(id|no|nr|number|name|code)?|pid",
}
# What R, pandas and spreadsheets write for a missing value; as an id it would merge patients.
MISSING = {"", "na", "n/a", "#n/a", "nan", "null", "none", "unknown", "-", "?"}


@dataclass(frozen=True)
class Sheet:
    path: Path
    columns: set[str]
    rows: dict[int, dict[str, str]]  # by line number
    ignored: list[str]  # the titles of the other columns

    def cell(self, line: int, column: str) -> str | None:
        if column not in self.columns:
            return None
        if self.rows[line].get(column, "").lower() in MISSING:
            raise InputError(
                f"{self.path}, line {line}: the {column} is missing. Fill it in or remove the row."
            )
        return self.rows[line][column]


def read_sheet(path: Path) -> Sheet | None:
    """The table under the first line that names two known columns; None without one."""
    if path.stat().st_size > MAX_TABLE_BYTES:
        raise InputError(
            f"{path} is over the limit of {MAX_TABLE_BYTES:,} bytes for a CSV file. "
            "Split it, or move it out of the folder."
        )
    try:
        lines = path.read_text(encoding="utf-8-sig").split("\n")
        for start, header in enumerate(lines[:HEADER_WITHIN_LINES]):
            for delimiter in ",;\t|":
                roles = [_role(title) for title in _split([header], delimiter)[1]]
                if len(set(roles) - {None}) > 1 and {"image", "scan"} & set(roles):
                    return _table(path, roles, _split(lines[start:], delimiter), start)
    except OSError as error:
        raise InputError(
            f"{path} cannot be opened ({error.strerror}). Check its permissions."
        ) from error
    except (UnicodeDecodeError, csv.Error) as error:
        raise InputError(f"{path} is not a UTF-8 CSV file ({error}). Save it as one.") from error
    return None


def _split(lines: list[str], delimiter: str) -> dict[int, list[str]]:
    """Each row under the number of its last line, as a quoted cell may span several."""
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True)
    rows = {}
    for row in reader:
        rows[reader.line_num] = [cell.strip() for cell in row]
    return rows


def _role(title: str) -> str | None:
    letters = re.sub(r"[^a-z]", "", title.lower())
    return next((r for r, names in COLUMN_NAMES.items() if re.fullmatch(names, letters)), None)


def _table(path: Path, roles: list[str | None], rows: dict[int, list[str]], skipped: int) -> Sheet:
    named = [role for role in roles if role]
    if repeated := next((role for role in named if named.count(role) > 1), None):
        raise InputError(f"{path}: two columns could be the {repeated}. Rename or remove one.")
    header, body = rows[1], {}
    for line, row in rows.items():
        if any(row[len(header) :]):
            raise InputError(
                f"{path}, line {skipped + line} has more cells than the header. "
                "Put quotes around cells that hold the separator."
            )
        if any(row) and row != header:
            body[skipped + line] = {r: cell for r, cell in zip(roles, row, strict=False) if r}
    # A template's optional columns may have been left blank throughout.
    used = {
        r for r in named if r in ("image", "lesion") or any(row.get(r) for row in body.values())
    }
    ignored = [
        title for title, role in zip(header, roles, strict=True) if title and role not in used
    ]
    return Sheet(path, used, body, ignored)


def manifest_cases(table: Sheet) -> list[Case]:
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


def _locate(table: Sheet, line: int, column: str) -> str:
    written = table.cell(line, column) or ""
    # Kaggle's paths start at the place where its notebooks mount the data.
    relative = re.sub(r"^(\.\.|/kaggle)/input/[^/]+/", "", PureWindowsPath(written).as_posix())
    path = table.path.parent.resolve() / relative
    if not path.is_file():
        raise InputError(
            f"{table.path}, line {line}: the {column} file '{written}' does not exist. "
            "Give paths relative to the CSV file's folder."
        )
    return os.path.normpath(path)
