"""A first reading of all images, for what must be known before any is prepared."""

from array import array
from dataclasses import dataclass
from math import prod
from typing import NamedTuple

import numpy as np

from fambench.data.decoding.decoder import Decoded, decode
from fambench.data.decoding.legend import Legend
from fambench.data.decoding.pictures import is_grey
from fambench.data.general.normalisation import nonzero_box
from fambench.data.listing import Part
from fambench.data.order import Order
from fambench.data.prepared import IGNORED
from fambench.data.resizing import sides_of
from fambench.data.threads import in_threads
from fambench.errors import InputError
from fambench.records.data import Sides

FOREGROUND_VALUES = 1_000_000  # of all training cases and channels together
AIR_HU = -500


@dataclass(frozen=True)
class Survey:
    # For each case. A volume's shape starts with its slices.
    shapes: list[Sides]
    spacings_mm: list[tuple[float, ...] | None]
    channels: int
    is_8_bit: bool
    is_axis_guessed: bool
    # The rest are of the training cases alone.
    # For each channel, whether most cases have values as low as air in Hounsfield units.
    holds_air: list[bool]
    # The median share of an image that is left when it is cropped to what is not zero.
    nonzero_share: float
    # Values x channels, as many from each case, drawn from its labelled pixels.
    foreground: np.ndarray


class _Look(NamedTuple):
    shape: Sides
    spacing_mm: tuple[float, ...] | None
    channels: int
    is_8_bit: bool
    is_axis_guessed: bool
    lowest: np.ndarray | None = None
    nonzero_share: float = 1.0
    foreground: np.ndarray | None = None


def take_survey(order: Order, legend: Legend | None) -> Survey:
    cases = order.listing.cases
    is_called_ct = "ct" in map(str.casefold, order.listing.description.channels)

    def look_at(index: int) -> _Look:
        case = cases[index]
        decoded = decode(case, order.reading)
        image = decoded.image
        channels = 1 if len(case.images) == 1 and is_grey(image) else image.shape[-1]
        look = _Look(
            image.shape[:-1],
            decoded.spacing_mm,
            channels,
            image.dtype == np.uint8,
            decoded.is_axis_guessed and order.reading.dims == 2,
        )
        if case.part != Part.TRAIN or (look.is_8_bit and image.ndim == 3 and not is_called_ct):
            return look
        count = max(16, FOREGROUND_VALUES // len(cases) // channels)
        return look._replace(
            lowest=np.array([channel.min() for channel in np.moveaxis(image, -1, 0)]),
            nonzero_share=prod(sides_of(nonzero_box(image))) / prod(look.shape),
            foreground=_foreground_values(decoded, legend, count, seed=index) if legend else None,
        )

    shapes, spacings, shares = list[Sides](), list[tuple[float, ...] | None](), array("d")
    lowest, foreground = list[np.ndarray](), list[np.ndarray]()
    first_with: dict[int, str] = {}
    in_8_bits, is_axis_guessed = set[bool](), False
    for case, look in zip(cases, in_threads(look_at, range(len(cases))), strict=True):
        shapes.append(shapes[-1] if shapes and shapes[-1] == look.shape else look.shape)
        spacings.append(look.spacing_mm)
        first_with.setdefault(look.channels, case.image)
        _require_like_channels(first_with, is_picture=len(look.shape) == 2)
        in_8_bits.add(look.is_8_bit)
        is_axis_guessed |= look.is_axis_guessed
        if look.lowest is not None:
            lowest.append(look.lowest)
            shares.append(look.nonzero_share)
        if look.foreground is not None:
            foreground.append(look.foreground)
    channels = max(first_with)

    def stacked(rows: list[np.ndarray]) -> np.ndarray:
        wide = [each for each in map(np.atleast_2d, rows) if each.shape[1] == channels]
        return np.vstack([np.empty((0, channels), np.float32), *wide])

    # An 8-bit scan among them is windowed, so one range of Hounsfield units cannot suit all.
    holds_air = (2 * (stacked(lowest) < AIR_HU).sum(0) > len(lowest)) & (in_8_bits == {False})
    return Survey(
        shapes,
        spacings,
        channels,
        is_8_bit=in_8_bits == {True},
        is_axis_guessed=is_axis_guessed,
        holds_air=holds_air.tolist(),
        nonzero_share=float(np.median(shares)) if shares else 1.0,
        foreground=stacked(foreground),
    )


def _require_like_channels(first_with: dict[int, str], is_picture: bool) -> None:
    """A grey picture among coloured ones is repeated on three channels."""
    if len(first_with) > 1 and not (is_picture and first_with.keys() == {1, 3}):
        (few, one), *_, (many, other) = sorted(first_with.items())
        raise InputError(
            f"{one} has {few} channel(s) but {other} has {many}. Give all images the same ones."
        )


def _foreground_values(
    decoded: Decoded, legend: Legend, count: int, seed: int
) -> np.ndarray | None:
    label = legend.classes(decoded.masks)
    places = np.flatnonzero((label > 0) & (label != IGNORED))
    if not len(places):
        return None
    picked = np.random.default_rng(seed).choice(places, count)
    return decoded.image[np.unravel_index(picked, label.shape)].astype(np.float32)
