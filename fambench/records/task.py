"""What a task asks of a network."""

from typing import Literal

from fambench.records.base import Record


class Signature(Record):
    """The defaults are those of lung CT."""

    spatial_dims: Literal[2, 3] = 2
    in_channels: int = 1
    # Logits for each pixel or, if the task is not dense, for each image.
    outputs: int = 1
    is_dense: bool = True
    has_prior: bool = True
