"""Where the time of one call goes, and what other spellings were timed to save."""

from typing import Annotated, Any, Literal

from pydantic import AfterValidator

from fambench.errors import shareable_text
from fambench.records.base import Record, Shape
from fambench.records.timing import Interval

Phase = Literal["forward", "backward"]
# Two rows are no operator: long stretches between operators, and all the time that is left.
OTHER_CODE, REST = "(other code)", "(between operators)"
Shareable = Annotated[str, AfterValidator(shareable_text)]


class Place(Record):
    """Where an operator was called from. What is not known is None."""

    # As `named_modules` gives it, so the outermost module is "".
    module: str | None = None
    # In a network, the site whose block made the call.
    site: str | None = None
    # Such as "my_block.py:12", and the text of that line.
    line: Shareable | None = None
    code: Shareable | None = None


class ProfileRow(Record):
    """All calls of one operator from one place. A backward row has its forward operator's."""

    operator: Shareable
    phase: Phase | None = None
    place: Place = Place()
    time_ms: float
    calls: int = 0
    # Kernels, copies and fills that were sent to a GPU.
    launches: int | None = None
    operations: int | None = None
    bytes_moved: int | None = None

    @property
    def title(self) -> str:
        return f"{self.operator} (backward)" if self.phase == "backward" else self.operator


class Saving(Record):
    """From paired rounds of the module as it is written, and with other spellings."""

    before_ms: float
    after_ms: float
    saved_ms: Interval
    is_significant: bool


class Spelling(Record):
    """A known slow spelling, with all its calls."""

    name: str
    advice: str
    # The operators that can spell it, and where one of them did.
    operators: list[str]
    places: list[Place]
    # Whether the advice changes the code. If not, it names another backend.
    is_edit: bool = True
    # None where the equivalent form was not timed, since it gave other results.
    saving: Saving | None = None
    # None in inference. They may differ only where maxima are tied.
    gradients_agree: bool | None = None

    @property
    def saves(self) -> bool:
        return bool(self.saving and self.saving.is_significant)

    @property
    def lines(self) -> list[str]:
        return list(dict.fromkeys(place.line for place in self.places if place.line))

    def covers(self, row: ProfileRow) -> bool:
        return row.operator in self.operators and row.place in self.places


class Wait(Record):
    """A line that makes the host wait for a GPU."""

    cause: str
    place: Place
    # How long the host waited, under the profiler. None on a CPU.
    waited_ms: float | None = None


class Profile(Record):
    kind: Literal["profile"] = "profile"
    # The shape that really ran, and a network's width.
    shape: Shape
    width: float | None = None
    # One call without the profiler, which the rows sum to, and one call with it.
    time_ms: float
    profiled_ms: float
    was_busy: bool = False
    # The slowest first.
    rows: list[ProfileRow]
    # For a backend whose kernels cannot be counted: the plain module's operations, and the bytes
    # of reading the inputs and writing the output once.
    least_work: tuple[int, int] | None = None
    spellings: list[Spelling] = []
    # Of all the edits that save time, made together.
    edited: Saving | None = None
    waits: list[Wait] = []
    # What could not be found out, and why.
    remarks: list[Shareable] = []
    # The events of one call, in Chrome's trace format. Runs do not keep them.
    trace: list[dict[str, Any]] = []

    @property
    def edits(self) -> list[Spelling]:
        """Those that save time, the greatest saving first."""
        return [each for each in self.spellings if each.is_edit and each.saves]

    @property
    def lines_to_change(self) -> list[str]:
        return list(dict.fromkeys(line for each in self.edits for line in each.lines))

    @property
    def is_mostly_slow_spelling(self) -> bool:
        slow = (row for row in self.rows if any(each.covers(row) for each in self.edits))
        is_shown = bool(self.edited and self.edited.is_significant)
        return is_shown and sum(row.time_ms for row in slow) > self.time_ms / 2

    def advice_for(self, row: ProfileRow) -> Spelling | None:
        return next((each for each in self.spellings if each.saves and each.covers(row)), None)

    def wait_at(self, row: ProfileRow) -> Wait | None:
        return next((each for each in self.waits if each.place == row.place != Place()), None)
