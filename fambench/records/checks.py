"""The trials that a block is put through, and what went wrong."""

from typing import Literal

from fambench.records.base import Record, Shape, shape_text


class Trial(Record):
    # A channels-first map, with two or three sides.
    shape: Shape
    training: bool = False
    narrowed: bool = False
    # Of the decoder's map that a skip gate gets. By default, as many as the features have.
    gating_channels: int | None = None

    @property
    def spatial_dims(self) -> int:
        return len(self.shape) - 2

    def __str__(self) -> str:
        return f"{shape_text(self.shape)} in {'training' if self.training else 'eval mode'}"


class Problem(Record):
    trial: Trial
    problem: str
    fix: str

    def __str__(self) -> str:
        return f"At {self.trial}: {self.problem}. Likely fix: {self.fix}."


class Checked(Record):
    kind: Literal["check"] = "check"
    trials: int
    problems: list[Problem]
