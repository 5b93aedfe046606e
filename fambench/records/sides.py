"""Shapes and sizes as users type them, such as 1x16x652x752."""

import re
from typing import Annotated, Any

from pydantic import BeforeValidator, TypeAdapter, ValidationError

from fambench.errors import InputError
from fambench.records.base import Shape, Size
from fambench.records.data import MAX_SIDE

MAX_CHANNELS, MAX_BATCH = 16_384, 1024


def _sides(leading: tuple[int, ...], example: str) -> BeforeValidator:
    """`leading` are the limits of the numbers before the two or three sides."""

    def parse(value: Any) -> tuple[int, ...]:
        parts = re.split(r"\s*[x×,]\s*", value.strip().lower()) if isinstance(value, str) else value
        least = len(leading) + 2
        if not isinstance(parts, list | tuple) or len(parts) not in (least, least + 1):
            raise ValueError(f"give {least} sizes, such as {example}, or {least + 1} for 3-D")
        for part, limit in zip(parts, [*leading, *[MAX_SIDE] * 3], strict=False):
            if not str(part).isdecimal() or not 1 <= int(part) <= limit:
                raise ValueError(f"{part!r} must be a whole number from 1 to the limit of {limit}")
        return tuple(map(int, parts))

    return BeforeValidator(parse)


MapShape = Annotated[Shape, _sides((MAX_BATCH, MAX_CHANNELS), "1x16x652x752")]
ImageSize = Annotated[Size, _sides((), "64x64")]


def parsed_shape(text: str) -> Shape:
    try:
        return TypeAdapter(MapShape).validate_python(text)
    except ValidationError as error:
        cause = error.errors()[0]["msg"].removeprefix("Value error, ")
        raise InputError(f"--shape {text} is wrong: {cause}.") from error
