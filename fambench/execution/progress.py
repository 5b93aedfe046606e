"""Progress and time left: a live line on a terminal, plain lines anywhere else."""

import os
import time
from typing import Self

from rich.console import Console
from rich.live import Live
from rich.progress_bar import ProgressBar
from rich.table import Table
from rich.text import Text

from fambench.errors import printable
from fambench.records.base import Absence
from fambench.records.results import Cell, Outcome

PLAIN_LINE_SECONDS = 30


def duration_text(seconds: float) -> str:
    for unit, length in (("days", 86_400), ("h", 3600), ("min", 60)):
        if seconds >= 1.5 * length:
            return f"{seconds / length:.1f} {unit}"
    return f"{seconds:.0f} s"


class Progress:
    def __init__(self, quiet: bool = False) -> None:
        self.console = Console(stderr=True, quiet=quiet, highlight=False, soft_wrap=True)
        is_live = self.console.is_terminal and not os.environ.get("CI") and not quiet
        # Redrawn only on news, so that no thread of ours wakes while a worker is timing.
        self._live = (
            Live(console=self.console, auto_refresh=False, transient=True) if is_live else None
        )
        self._told: set[Absence] = set()
        self.expect({})

    def __enter__(self) -> Self:
        if self._live:
            self._live.start()
        return self

    def __exit__(self, *_: object) -> None:
        if self._live:
            self._live.stop()

    def expect(self, seconds: dict[str, float]) -> None:
        """The wall time that each cell is expected to take, by key."""
        self._expected, self._total = seconds, sum(seconds.values())
        self._shares: dict[str, float] = {}
        self._done, self._finished = 0.0, 0
        self._start = self._printed = time.monotonic()

    def note(self, text: str) -> None:
        self.console.print(Text(printable(text)))

    def preparing(self, done: int, total: int) -> None:
        self._show(f"preparing data: {done:,} of {total:,} slices", done / total)

    def advance(self, cell: Cell, share: float) -> None:
        self._count(cell, share)
        self._show(self._line(f"{cell}: {share:.0%}"), self._done / (self._total or 1))

    def finish(self, cell: Cell, outcome: Outcome | None) -> None:
        self._count(cell, 1.0)
        self._finished += 1
        for variant, absence in outcome.failures.items() if outcome else ():
            if absence not in self._told:  # one bad block fails many cells in the same way
                self._told.add(absence)
                self.note(
                    f"{absence.status}: {cell}{f' {variant}' if variant else ''}: {absence.reason}"
                )
        self._show(self._line(str(cell)), self._done / (self._total or 1), is_news=True)

    def _count(self, cell: Cell, share: float) -> None:
        self._done += self._expected.get(cell.key, 0) * (share - self._shares.get(cell.key, 0))
        self._shares[cell.key] = share

    def _line(self, text: str) -> str:
        # The estimates are trusted at first, and the measured pace more as work gets done.
        trust = 0.1 * self._total or 1
        pace = (time.monotonic() - self._start + trust) / (self._done + trust)
        left = duration_text(max(0, self._total - self._done) * pace)
        return f"[{self._finished}/{len(self._expected)}, about {left} left] {text}"

    def _show(self, line: str, share: float, is_news: bool = False) -> None:
        if self._live:
            grid = Table.grid(padding=(0, 1))
            text = Text(printable(line), no_wrap=True, overflow="ellipsis")
            grid.add_row(ProgressBar(1.0, share, width=20), text)
            self._live.update(grid, refresh=True)
        elif is_news or time.monotonic() - self._printed > PLAIN_LINE_SECONDS:
            self._printed = time.monotonic()
            self.note(line)
