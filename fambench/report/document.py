"""What a report is made of, before it is HTML, Markdown or LaTeX. All text here is plain text."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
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
    # What the row was measured under, and not what was found.
    is_condition: bool = False


@dataclass(frozen=True)
class Table:
    name: str
    title: str
    columns: Sequence[Column]
    rows: Sequence[Sequence[Value]]
    notes: Sequence[str] = ()
    is_folded: bool = False
    # On a phone each row becomes a card, so that none of it is off to the side.
    has_cards: bool = False

    def tidied(self) -> "Table":
        """Without empty columns. A condition that all rows share is said once, in the notes."""
        kept, shared = [], []
        for index, column in enumerate(self.columns):
            texts = {row[index].text for row in self.rows}
            if texts <= {"", ABSENT.text}:
                continue
            if column.is_condition and len(texts) == 1 and len(self.rows) > 1:
                shared.append(f"{column.title}: {texts.pop()}.")
            else:
                kept.append(index)
        rows = [[row[index] for index in kept] for row in self.rows]
        columns = [self.columns[index] for index in kept]
        return replace(self, columns=columns, rows=rows, notes=[*shared, *self.notes])


@dataclass(frozen=True)
class Picture:
    name: str
    caption: str
    figure: "Figure"


@dataclass(frozen=True)
class Code:
    text: str


@dataclass(frozen=True)
class Answer:
    """What a run says of one block."""

    block: str
    headline: str
    tone: str
    text: str


Part = str | Table | Picture | Code | Answer
ABSENT = Value("–")
BLOCK = Column("Block", is_text=True)
NETWORK = Column("Network", is_text=True, is_condition=True)
STATUS = Column("Status", is_text=True)


@dataclass
class Section:
    title: str
    parts: list[Part] = field(default_factory=list)
    is_folded: bool = False

    def add(self, *parts: Part | None) -> "Section":
        """Leaves out what has nothing to show."""
        for part in parts:
            if isinstance(part, Table):
                self.parts += [part.tidied()] if part.rows else []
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
