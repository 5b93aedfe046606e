"""A document or a table as Markdown, LaTeX, CSV or terminal text. Users' text stays text."""

import csv
import io
import re
from typing import Any

from rich import box
from rich.table import Table as RichTable
from rich.text import Text

from fambench.report.document import Code, Column, Document, Part, Picture, Table

MARKDOWN_SPECIALS = [
    r"[\\`*<>|&~$]",
    r"(?<![^\W_])_|_(?![^\W_])",  # an underscore inside a word is safe
    r"\](?=[(\[:])",  # so are brackets that form no link
    r"^[#+-](?=[\s#])",
    r"(?<=\w)[@:](?=[\w/])|(?<=www)\.",
]
LATEX_ESCAPES = str.maketrans(
    {char: f"\\{char}" for char in "&%$#_{}"}
    | {
        "\\": r"\textbackslash{}",
        "~": r"\textasciitilde{}",
        "^": r"\textasciicircum{}",
        "<": r"\textless{}",
        ">": r"\textgreater{}",
        "|": r"\textbar{}",
        "[": "{[}",  # after a row's end, a bracket would be read as a length
        "*": "{*}",
        "–": "--",
        "≥": r"$\geq$",
    }
)


def _markdown_text(text: str) -> str:
    return re.sub("|".join(MARKDOWN_SPECIALS), r"\\\g<0>", " ".join(text.split()))


def heading(column: Column) -> str:
    return f"{column.title}, {column.detail}" if column.detail else column.title


def _markdown_part(part: Part) -> str:
    if isinstance(part, str):
        return _markdown_text(part)
    if isinstance(part, Code):
        return "\n".join(f"    {line}" for line in part.text.splitlines())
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


def latex(table: Table) -> str:
    """For booktabs and graphicx. The table shrinks to the line only if it is too wide."""

    def line(cells: list[str]) -> str:
        return " & ".join(cell.translate(LATEX_ESCAPES) for cell in cells) + r" \\"

    def alignment(index: int, column: Column) -> str:
        is_prose = max(len(row[index].text) for row in table.rows) > 45
        return "p{6cm}" if is_prose else "l" if column.is_text else "r"

    alignments = "".join(alignment(i, column) for i, column in enumerate(table.columns))
    # Short details fit under their titles; long ones go to the caption.
    long = {c: f"({n})" for n, c in enumerate((c for c in table.columns if len(c.detail) > 24), 1)}
    details = [long.get(column, column.detail) for column in table.columns]
    caption = [
        f"{re.sub(r'^Table [0-9]. ', '', table.title)}.",
        *(f"{mark} {c.detail}." for c, mark in long.items()),
        *table.notes,
    ]
    return "\n".join(
        [
            r"\begin{table}",
            r"\centering",
            rf"\caption{{{' '.join(caption).translate(LATEX_ESCAPES)}}}",
            r"\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%",
            rf"\begin{{tabular}}{{{alignments}}}",
            r"\toprule",
            line([column.title for column in table.columns]),
            *([line(details)] if any(details) else []),
            r"\midrule",
            *(line([value.text for value in row]) for row in table.rows),
            r"\bottomrule",
            r"\end{tabular}}",
            r"\end{table}",
            "",
        ]
    )


def csv_text(rows: list[dict[str, Any]]) -> str:
    def cell(value: Any) -> Any:
        is_formula = isinstance(value, str) and value.startswith(("=", "+", "-", "@", "\t", "\r"))
        return f"'{value}" if is_formula else value

    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    writer.writerows([list(rows[0]), *(map(cell, row.values()) for row in rows)])
    return text.getvalue()


def terminal(table: Table) -> RichTable:
    """Details go under the table, so that narrow terminals keep every digit."""
    table = table.without_empty_columns()
    shown = RichTable(
        title=Text(table.title, "bold"),
        title_justify="left",
        box=box.SIMPLE_HEAD,
        pad_edge=False,
        padding=(0, 1, 0, 0),
    )
    for index, column in enumerate(table.columns):
        longest_word = max(
            len(word)
            for row in table.rows
            for word in [*row[index].text.split(), *column.title.split()]
        )
        shown.add_column(
            Text(column.title),
            justify="left" if column.is_text else "right",
            min_width=longest_word,
            overflow="fold",
        )
    for row in table.rows:
        shown.add_row(*(Text(value.text) for value in row))
    return shown


def terminal_notes(table: Table) -> str:
    details = [f"{c.title}: {c.detail}." for c in table.without_empty_columns().columns if c.detail]
    return " ".join([*details, *table.notes])
