"""The user's own prior, from files or from a function."""

import hashlib
import threading
from collections.abc import Callable

import numpy as np

from fambench.data.decoding.decoder import read_channels
from fambench.data.listing import Case
from fambench.data.prepared import PreparedData
from fambench.data.resizing import Box, padded, resized, sides_of
from fambench.data.threads import in_threads
from fambench.errors import InputError, describe_error
from fambench.records.base import shape_text
from fambench.records.data import Sides

PriorFunction = Callable[[np.ndarray], np.ndarray]
ROUNDING = 1e-3
PROBED_SAMPLES = 4


class UserPrior:
    """A function is used in preference to files."""

    def __init__(self, function: PriorFunction | None, files: list[str]) -> None:
        self._function = function
        self._lock = threading.Lock()  # the function need not be safe to call from two threads
        self._full_scale = 1.0 if function else _full_scale(files)

    @property
    def note(self) -> str:
        if self._function:
            return "The prior is made by the user's function, from the image on the training grid."
        return f"The prior is read from the data's files, on a scale of 0 to {self._full_scale:g}."

    def plane(self, image: np.ndarray, stored: np.ndarray | None, box: Box) -> np.ndarray:
        """`image` is on the training grid with channels last, and `stored` is at its own size."""
        grid = image.shape[:-1]
        if self._function is None and stored is not None:
            scaled = stored.astype(np.float32) / np.float32(self._full_scale)
            prior = padded(resized(scaled, sides_of(box)), box, grid)
        else:
            prior = self._called(image[..., 0] if image.shape[-1] == 1 else image, grid)
        return prior.clip(0, 1).astype(np.float16)

    def _called(self, image: np.ndarray, grid: Sides) -> np.ndarray:
        assert self._function is not None
        # A copy, so that the function cannot change what the networks see.
        argument = image.astype(np.uint8 if image.dtype == np.uint8 else np.float32)
        try:
            with self._lock:
                prior = np.array(self._function(argument), np.float32)
        except Exception as error:
            raise InputError(
                f"The prior's function failed on an image of {shape_text(image.shape)} "
                f"({describe_error(error)}). It must take a NumPy array and return one."
            ) from error
        if prior.shape != grid:
            raise InputError(
                f"The prior's function returned an array of shape {prior.shape} for an image of "
                f"{shape_text(image.shape)}. It must return a map of {shape_text(grid)}."
            )
        if not -ROUNDING <= prior.min() <= prior.max() <= 1 + ROUNDING:
            raise InputError(
                f"The prior's function returned values from {prior.min():g} to {prior.max():g}. "
                "Scale them to lie between 0 and 1."
            )
        return prior


def user_prior(function: PriorFunction | None, cases: list[Case]) -> UserPrior | None:
    files = [case.prior for case in cases if case.prior]
    if not function and 0 < len(files) < len(cases):
        lacking = next(case.image for case in cases if not case.prior)
        raise InputError(f"{lacking} has no prior, though other images do. Give all images one.")
    return UserPrior(function, files) if function or files else None


def response_of(function: PriorFunction, data: PreparedData) -> str:
    """A digest of its priors for a few samples, spread over the data."""
    prior, digest = UserPrior(function, []), hashlib.sha256()
    for index in np.unique(np.linspace(0, data.summary.slices - 1, PROBED_SAMPLES, dtype=int)):
        digest.update(prior.plane(data.sample("image", index), None, ()).tobytes())
    return digest.hexdigest()


def _full_scale(files: list[str]) -> float:
    """Of all files together, as a faint 8-bit map alone could pass for one of 0 and 1."""
    peak = max(in_threads(_peak, files))
    return next(scale for scale in (1.0, 255.0, 65535.0) if peak <= scale + ROUNDING)


def _peak(file: str) -> float:
    values = read_channels(file)
    low, high = float(values.min()), float(values.max())
    if low < -ROUNDING or high > (1 + ROUNDING if values.dtype.kind == "f" else 65535):
        raise InputError(
            f"The prior {file} has values from {low:g} to {high:g}. Save it as fractions from 0 "
            "to 1, or as whole numbers of 8 or 16 bits."
        )
    return high
