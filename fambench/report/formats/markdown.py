"""A document as Markdown."""

import re
from collections.abc import Callable, Container
from html import escape

from fambench.errors import printable
from fambench.report.document import Answer, Code, Column, Document, Part, Picture, Table

# Each leaves room for the titles. A job summary may have 1 MiB.
MOST_UNFOLDED_WORDS, MOST_BYTES = 1800, 1_000_000
MARKDOWN_SPECIALS = [
    r"[\\`*<>|&~$]",
    r"(?<![^\W_])_|_(?![^\W_])",  # an underscore inside a word is safe
    r"\](?=[(\[:])",  # so are brackets that form no link
    r"^[#+-](?=[\s#])",
    r"(?<=\w)[@:](?=[\w/])|(?<=www)\.",
]


def _markdown_text(text: str) -> str:
    return re.sub("|".join(MARKDOWN_SPECIALS), r"\\\g<0>", " ".join(printable(text).split()))


def heading(column: Column) -> str:
    return f"{column.title}, {column.detail}" if column.detail else column.title


def _markdown_part(part: Part, folded: Container[str] = ()) -> str:
    if isinstance(part, str):
        return _markdown_text(part)
    if isinstance(part, Answer):
        return f"**{_markdown_text(part.headline)}** {_markdown_text(part.text)}"
    if isinstance(part, Code):
        return "\n".join(f"    {printable(line)}" for line in part.text.splitlines())
    if isinstance(part, Picture):
        return f"![{part.name}](figures/{part.name}.png)\n\n{_markdown_text(part.caption)}"
    lines = [
        [_markdown_text(heading(column)) for column in part.columns],
        [":--" if column.is_text else "--:" for column in part.columns],
        *([_markdown_text(value.text) for value in row] for row in part.rows),
    ]
    body = "\n".join(f"| {' | '.join(line)} |" for line in lines)
    body += f"\n\n{_markdown_text(' '.join(part.notes))}" if part.notes else ""
    if part.is_folded or part.name in folded:
        return _fold(part.title, body)
    return f"### {_markdown_text(part.title)}\n\n{body}"


def _fold(title: str, body: str) -> str:
    return f"<details><summary>{escape(printable(title))}</summary>\n\n{body}\n\n</details>"


def markdown(document: Document) -> str:
    """Short enough to read, and to be a GitHub job summary. The largest tables give way first."""
    shown = [
        part for section in document.sections if not section.is_folded for part in section.parts
    ]
    folded = _largest_tables(
        shown, lambda text: len(text.split()), MOST_UNFOLDED_WORDS, is_open=True
    )
    left_out = _largest_tables(document.parts, lambda text: len(text.encode()), MOST_BYTES)

    def text_of(part: Part) -> str:
        if isinstance(part, Table) and part.name in left_out:
            return _markdown_text(
                f"The table “{part.title}” is too long for this page. It is in report.html."
            )
        return _markdown_part(part, folded)

    pieces = [f"# {_markdown_text(document.title)}", _markdown_text(document.subtitle)]
    for section in document.sections:
        body = "\n\n".join(map(text_of, section.parts))
        is_folded = section.is_folded
        pieces.append(
            _fold(section.title, body)
            if is_folded
            else f"## {_markdown_text(section.title)}\n\n{body}"
        )
    return "\n\n".join(pieces) + "\n"


def _largest_tables(
    parts: list[Part], size: Callable[[str], int], limit: int, is_open: bool = False
) -> set[str]:
    """The fewest tables without which the parts fit. Folded ones do not count if `is_open`."""
    parts = [part for part in parts if not (is_open and isinstance(part, Table) and part.is_folded)]
    sizes = [size(_markdown_part(part)) for part in parts]
    total, chosen = sum(sizes), set[str]()
    for own, part in sorted(zip(sizes, parts, strict=True), key=lambda pair: -pair[0]):
        if total > limit and isinstance(part, Table):
            total -= own
            chosen.add(part.name)
    return chosen
