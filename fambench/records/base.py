"""What all records have in common."""

from typing import TYPE_CHECKING, Annotated, Literal

from pydantic import AfterValidator, BaseModel, ConfigDict

from fambench.errors import shareable_text

Shape = tuple[int, ...]
"""Batch, channels, then two or three sides."""

Size = tuple[int, ...]
"""Height and width, after the depth if there is one."""

Backend = Literal["plain", "compiled", "tuned"]
Precision = Literal["float32", "bfloat16", "float16"]


class Record(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", defer_build=True)

    if TYPE_CHECKING:  # so that `record and record.field` has the field's type, or None

        def __bool__(self) -> Literal[True]: ...


def shape_text(shape: tuple[int, ...]) -> str:
    return "x".join(map(str, shape))


def plural(number: int, noun: str) -> str:
    ending = "es" if noun.endswith("s") else "s"
    return f"{number:,} {noun}" if number == 1 else f"{number:,} {noun}{ending}"


class Absence(Record):
    """Why there is no figure."""

    status: Literal["failed", "out of memory", "not applicable", "missing"]
    reason: Annotated[str, AfterValidator(shareable_text)]

    @property
    def is_failure(self) -> bool:
        return self.status in ("failed", "out of memory")
