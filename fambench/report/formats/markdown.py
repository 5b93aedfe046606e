"""A document as Markdown."""

import re

from fambench.errors import printable
from fambench.report.document import Code, Column, Document, Part, Picture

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


def _markdown_part(part: Part) -> str:
    if isinstance(part, str):
        return _markdown_text(part)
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
    if part.is_folded:  # titles of folded tables are ours, never a user's text
        return f"<details><summary>{part.title}</summary>\n\n{body}\n\n</details>"
    return f"### {_markdown_text(part.title)}\n\n{body}"


def markdown(document: Document) -> str:
    pieces = [f"# {_markdown_text(document.title)}", _markdown_text(document.subtitle)]
    for section in document.sections:
        pieces += [f"## {_markdown_text(section.title)}", *map(_markdown_part, section.parts)]
    return "\n\n".join(pieces) + "\n"
