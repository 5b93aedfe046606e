"""One row of any table."""

from typing import Literal

from fambench.records.base import Backend, Record

Control = Literal["zero-prior", "other-prior", "prior-input"]


class Variant(Record):
    block: str
    sites: str | None = None
    replace: str | None = None
    control: Control | None = None
    # Set only where it differs from the run's: a tuned form that is timed beside the plain one.
    backend: Backend | None = None

    def but(self, **changes: object) -> "Variant":
        return self.model_copy(update=changes)

    def __str__(self) -> str:
        """For display and as a key of samples. Nothing reads the parts back from it."""
        name = f"{self.block} + {self.control}" if self.control else self.block
        return f"({self.backend}) {name}" if self.backend else name


BASELINE = Variant(block="none")
PRIOR_INPUT = Variant(block="none", control="prior-input")
