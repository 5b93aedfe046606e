"""What a report is made of, before it is HTML, Markdown or LaTeX. All text here is plain text."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from matplotlib.figure import Figure


@dataclass(frozen=True)
class Value:
    text: str
    sort: float | None = None
    # A verdict or status, which HTML colours.
    tone: str | None = None
    # The block whose colour marks this cell.
    block: str | None = None


@dataclass(frozen=True)
class Column:
    title: str
    # What the figures are, and what they were measured on.
    detail: str = ""
    is_text: bool = False
    is_printed: bool = False


@dataclass(frozen=True)
class Table:
    name: str
    title: str
    columns: Sequence[Column]
    rows: Sequence[Sequence[Value]]
    notes: Sequence[str] = ()
    is_folded: bool = False

    def without_empty_columns(self) -> "Table":
        kept = [
            i
            for i in range(len(self.columns))
            if any(r[i].text not in ("", ABSENT.text) for r in self.rows)
        ]
        columns, rows = (
            [self.columns[i] for i in kept],
            [[row[i] for i in kept] for row in self.rows],
        )
        return Table(self.name, self.title, columns, rows, self.notes, self.is_folded)


@dataclass(frozen=True)
class Picture:
    name: str
    caption: str
    figure: "Figure"


@dataclass(frozen=True)
class Code:
    text: str


Part = str | Table | Picture | Code
ABSENT = Value("–")


@dataclass
class Section:
    title: str
    parts: list[Part] = field(default_factory=list)

    def add(self, *parts: Part | None) -> "Section":
        """Leaves out what has nothing to show."""
        for part in parts:
            if isinstance(part, Table):
                self.parts += [part.without_empty_columns()] if part.rows else []
            elif part:
                self.parts.append(part)
        return self


@dataclass(frozen=True)
class Document:
    title: str
    subtitle: str
    sections: list[Section]
    colours: dict[str, str] = field(default_factory=dict)

    @property
    def parts(self) -> list[Part]:
        return [part for section in self.sections for part in section.parts]
