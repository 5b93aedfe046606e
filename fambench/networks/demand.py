"""What a network is built for."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

from fambench.errors import InputError
from fambench.records.base import shape_text
from fambench.records.task import Signature

DEFAULT_SIDE = 64


@dataclass(frozen=True)
class Demand:
    """A task's signature and size. What is None is left to the network."""

    size: tuple[int, ...] | None = None
    spatial_dims: int | None = None
    in_channels: int | None = None
    outputs: int | None = None
    is_dense: bool | None = None

    @classmethod
    def of(
        cls, signature: Signature | None, size: Sequence[int] | None, in_channels: int | None
    ) -> Self:
        sides = None if size is None else tuple(size)
        allowed = [signature.spatial_dims] if signature else [2, 3]
        if sides is not None and (len(sides) not in allowed or min(sides) < 1):
            counts = " or ".join(map(str, allowed))
            raise InputError(f"The size must have {counts} sides above 0, not {shape_text(sides)}.")
        if signature is None:
            # One channel suits every network, since it is repeated.
            channels = None if in_channels == 1 else in_channels
            return cls(sides, len(sides) if sides else None, channels)
        return cls(
            sides,
            signature.spatial_dims,
            signature.in_channels,
            signature.outputs,
            signature.is_dense,
        )

    def kind_mismatch(self, name: str, is_dense: bool) -> str | None:
        if self.is_dense in (None, is_dense):
            return None
        gives, needs = ("pixel", "image") if is_dense else ("image", "pixel")
        return (
            f"{name} predicts for each {gives}, and the task needs a prediction for each {needs}, "
            "so it can be counted and timed but not trained."
        )
