"""CSV files, as spreadsheets and scripts save them."""

import csv
import re
from dataclasses import dataclass
from pathlib import Path

from bs4 import UnicodeDammit

from fambench.data.decoding.files import is_readable
from fambench.data.discovery.names import printable
from fambench.data.lung_ct.names import LUNG_COLUMN
from fambench.errors import InputError

MAX_TABLE_BYTES = 200_000_000
HEADER_WITHIN_LINES = 50
_FILE, _ID = "(path|file|filename|filepath|name|id)?", "(id|uid|no|nr|number|name|code)?"
COLUMN_NAMES = {
    "image": rf"(image|img|ct|ctscan|file|filename)s?{_FILE}|path",
    "channel": r"(image|img|channel)\d+",
    "mask": rf"(mask|label|lesion|infection|seg|segmentation|annotation|gt)s?(mask)?{_FILE}\d*",
    "lung": LUNG_COLUMN + _FILE,
    "prior": rf"priors?(map)?{_FILE}",
    "class": r"(class|category|diagnosis|dx|target)(name|id|label)?",
    "split": r"split|set|subset|partition|phase",
    "scan": rf"(scan|series|volume){_ID}",
    "patient": rf"(patient|subject|participant){_ID}|pid",
    "case": rf"case{_ID}",
}
# Where two columns could be the same thing, the one whose title ends earlier in this list is.
_BEST_ENDINGS = {"image": ["path", "file", "", "name", "id"], "class": ["name", "", "id"]}
_BEST_ID_ENDINGS = ["id", "", "code", "number", "no", "nr", "name"]
# What R, pandas and spreadsheets write for a missing value; as an id it would merge patients.
_MISSING = re.compile(r"(?i)|na|#?n/a|nan|null|none|unknown|-|\?|#[a-z/0]+[!?]")


@dataclass(frozen=True)
class Sheet:
    path: Path
    titles: list[str]
    rows: dict[int, list[str]]  # by line number, with at least a cell for each title
    # The best columns for each role. Columns that are blank throughout have none.
    columns: dict[str, list[int]]

    def column(self, role: str) -> int:
        first, *others = self.columns[role]
        if others:
            raise InputError(
                f"{self.path}: two columns, '{self.titles[first]}' and '{self.titles[others[0]]}', "
                f"could be the {role}. Rename or remove one."
            )
        return first

    def cell(self, line: int, role: str, column: int | None = None) -> str | None:
        if column is None and role not in self.columns:
            return None
        row = self.rows[line]
        if any(row[len(self.titles) :]):
            raise InputError(
                f"{self.path}, line {line} has more cells than the header. "
                "Put quotes around cells that hold the separator."
            )
        text = row[self.column(role) if column is None else column]
        is_class_name = role == "class" and text.lower() in ("none", "unknown")
        if _MISSING.fullmatch(text) and not is_class_name:
            raise InputError(
                f"{self.path}, line {line}: the {role} is missing. Fill it in or remove the row."
            )
        return text

    def unused_titles(self) -> list[str]:
        used = {column for columns in self.columns.values() for column in columns}
        return [printable(t) for column, t in enumerate(self.titles) if t and column not in used]


def read_text(path: Path) -> str:
    try:
        if path.stat().st_size > MAX_TABLE_BYTES:
            raise InputError(
                f"{path} is over the limit of {MAX_TABLE_BYTES:,} bytes for a table. "
                "Split it, or move it out of the folder."
            )
        content = path.read_bytes()
    except OSError as error:
        raise InputError(
            f"{path} cannot be opened ({error.strerror}). Check its permissions."
        ) from error
    # A byte order mark decides first. Statistical guesses mistake the accents of short files.
    text = UnicodeDammit(content, user_encodings=["utf-8", "windows-1252"]).unicode_markup
    return re.sub(r"\r\n?", "\n", text or "")


def read_sheet(path: Path) -> Sheet:
    """The table under the first line that names images or scans, and one more known column.

    Without such a line, the sheet is empty.
    """
    lines = read_text(path).split("\n")
    try:
        for start, header in enumerate(lines[:HEADER_WITHIN_LINES]):
            for delimiter in ",;\t|":
                roles = set(map(_role, _split([header], delimiter)[1])) - {None}
                if len(roles) > 1 and roles & {"image", "channel", "scan"}:
                    return _sheet(path, _split(lines[start:], delimiter), start)
    except csv.Error as error:
        raise InputError(f"{path} is no CSV file ({error}). Repair or remove it.") from error
    return Sheet(path, [], {}, {})


def _split(lines: list[str], delimiter: str) -> dict[int, list[str]]:
    """Each row under the number of its last line, as a quoted cell may span several."""
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True)
    rows = {}
    for row in reader:
        rows[reader.line_num] = [cell.strip() for cell in row]
    return rows


def _letters(title: str) -> str:
    return re.sub(r"[^a-z\d]", "", title.lower())


def _role(title: str) -> str | None:
    return next(
        (r for r, names in COLUMN_NAMES.items() if re.fullmatch(names, _letters(title))), None
    )


def _sheet(path: Path, lines: dict[int, list[str]], skipped: int) -> Sheet:
    titles = next(iter(lines.values()))
    rows = {
        skipped + line: row + [""] * (len(titles) - len(row))
        for line, row in lines.items()
        if any(row) and row != titles
    }
    candidates: dict[str, list[int]] = {}
    for column, title in enumerate(titles):
        cells = {row[column] for row in rows.values()} - {""}
        if role := _role_by_content(title, cells, has_rows=bool(rows)):
            candidates.setdefault(role, []).append(column)
    columns = {role: _best(role, found, titles) for role, found in candidates.items()}
    return Sheet(path, titles, rows, columns)


def _role_by_content(title: str, cells: set[str], has_rows: bool) -> str | None:
    role = _role(title)
    if not has_rows:
        return role
    if not cells:
        return None
    if role in ("mask", "lung", "prior", "channel") and not any(map(is_readable, cells)):
        if _letters(title) == "lesionid":
            return "case"  # several photographs of one lesion
        return "class" if _letters(title).startswith("label") else None
    if role == "scan" and any(re.fullmatch(r"\d+[.,]\d*[1-9]\d*", cell) for cell in cells):
        return None  # a volume in millilitres
    return role


def _best(role: str, columns: list[int], titles: list[str]) -> list[int]:
    if role in ("mask", "lung", "prior", "channel", "split"):
        return columns
    endings = _BEST_ENDINGS.get(role, _BEST_ID_ENDINGS)

    def rank(column: int) -> int:
        title = _letters(titles[column])
        return endings.index(max((e for e in endings if title.endswith(e)), key=len))

    return [column for column in columns if rank(column) == min(map(rank, columns))]
