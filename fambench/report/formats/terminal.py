"""A table for a terminal."""

from rich import box
from rich.table import Table as RichTable
from rich.text import Text

from fambench.errors import printable
from fambench.report.document import Table


def terminal(table: Table) -> RichTable:
    """Details go under the table, so that narrow terminals keep every digit."""
    table = table.tidied()
    shown = RichTable(
        title=Text(printable(table.title), "bold"),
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
            Text(printable(column.title)),
            justify="left" if column.is_text else "right",
            min_width=longest_word,
            overflow="fold",
        )
    for row in table.rows:
        shown.add_row(*(Text(printable(value.text)) for value in row))
    return shown


def terminal_notes(table: Table) -> str:
    details = [f"{c.title}: {c.detail}." for c in table.tidied().columns if c.detail]
    return printable(" ".join([*details, *table.notes]))
