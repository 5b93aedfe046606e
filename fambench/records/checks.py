"""The cases that a block is tried on, and what went wrong."""

from typing import Literal

from fambench.records.base import Record, Shape, shape_text


class Trial(Record):
    shape: Shape
    training: bool = False
    narrowed: bool = False

    def __str__(self) -> str:
        return f"{shape_text(self.shape)} in {'training' if self.training else 'eval mode'}"


class Problem(Record):
    case: Trial
    problem: str
    fix: str

    def __str__(self) -> str:
        return f"At {self.case}: {self.problem}. Likely fix: {self.fix}."


class Checked(Record):
    kind: Literal["check"] = "check"
    cases: int
    findings: list[Problem]
