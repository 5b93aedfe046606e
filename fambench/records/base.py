"""What all records have in common."""

from pydantic import BaseModel, ConfigDict

Shape = tuple[int, int, int, int]
"""Batch, channels, height, width."""

Size = tuple[int, int]
"""Height, width."""


class Record(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", defer_build=True)


def shape_text(shape: tuple[int, ...]) -> str:
    return "x".join(map(str, shape))
