"""A table as LaTeX."""

import re

from fambench.errors import printable
from fambench.report.document import Column, Table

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
        "“": "``",
        "”": "''",
        "±": r"$\pm$",
    }
)


def escaped(text: str) -> str:
    return printable(text).translate(LATEX_ESCAPES)


def latex(table: Table) -> str:
    """For booktabs and graphicx. The table shrinks to the line only if it is too wide."""

    def line(cells: list[str]) -> str:
        return " & ".join(escaped(cell) for cell in cells) + r" \\"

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
            rf"\caption{{{escaped(' '.join(caption))}}}",
            r"\smallskip",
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
