"""Normalising intensities as nnU-Net 2 does (Isensee et al., Nature Methods 2021)."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from fambench.data.order import Order
from fambench.data.resizing import Box
from fambench.errors import InputError

if TYPE_CHECKING:
    from fambench.data.general.survey import Survey

CT_PERCENTILES = (0.5, 99.5)
MASKED_BELOW_SHARE = 0.75
MIN_STD = 1e-8
# ImageNet's. Figures from the data would depend on which images a split holds out.
PHOTO_MEAN, PHOTO_STD = (123.675, 116.28, 103.53), (58.395, 57.12, 57.375)
# The schemes that a channel's name in dataset.json asks for. Any other name means "zscore".
SCHEMES = {
    "zscore": "standardised with each image's own mean and standard deviation",
    "ct": "clipped to the 0.5th and 99.5th percentiles of the labelled pixels of the cases that "
    "no given split holds out, and standardised with those pixels' mean and standard deviation",
    "nonorm": "left as stored",
    "rescale_to_0_1": "scaled from each image's own range to 0-1",
    "rgb_to_0_1": "divided by 255",
    "photo": "standardised with ImageNet's mean and standard deviation",
}


class Normalised(NamedTuple):
    """The input of a network is (stored - mean) / std."""

    stored: np.ndarray  # uint8 or float32
    mean: np.ndarray
    std: np.ndarray


def nonzero_box(image: np.ndarray) -> Box:
    """Around the pixels where any channel is not zero; the whole of a blank image."""
    used = np.asarray(image.any(-1))
    axes = range(used.ndim)
    spans = [np.flatnonzero(used.any(tuple(a for a in axes if a != axis))) for axis in axes]
    return tuple(
        slice(int(span[0]), int(span[-1]) + 1) if len(span) else slice(0, side)
        for span, side in zip(spans, used.shape, strict=True)
    )


@dataclass(frozen=True)
class Normaliser:
    schemes: list[str]
    keeps_8_bits: bool
    # Whether images are zero outside the body, as in BraTS, and are to stay so.
    uses_nonzero_mask: bool
    # For each channel: the lowest and highest value kept, the mean and the standard deviation.
    ct: np.ndarray

    @property
    def sentence(self) -> str:
        sentences = []
        for scheme in dict.fromkeys(self.schemes):
            which = [str(channel) for channel, each in enumerate(self.schemes) if each == scheme]
            is_all = len(which) == len(self.schemes)
            subject = "Each channel" if is_all else f"Channel {' and '.join(which)}"
            is_masked = scheme == "zscore" and self.uses_nonzero_mask
            where = ", inside the region that is not zero" if is_masked else ""
            sentences.append(f"{subject} is {SCHEMES[scheme]}{where}.")
        return " ".join(sentences)

    def __call__(self, image: np.ndarray) -> Normalised:
        dtype = np.uint8 if self.keeps_8_bits else np.float32
        stored: np.ndarray = np.array(image, dtype, order="C")
        # nnU-Net crops an image to what is not zero before it measures anything.
        cropped = stored if self.keeps_8_bits else stored[nonzero_box(stored)]
        inside = _nonzero_region(stored) if self.uses_nonzero_mask else None
        mean, std = np.zeros((2, len(self.schemes)), np.float32)
        for index, scheme in enumerate(self.schemes):
            channel, measured = stored[..., index], cropped[..., index]
            is_masked = inside is not None and scheme == "zscore"
            if scheme == "ct":
                channel[...] = channel.clip(*self.ct[index, :2])
            if is_masked and channel[inside].size:
                measured = channel[inside]
            shift, scale = self._figures(scheme, index, measured)
            if self.keeps_8_bits:
                mean[index], std[index] = shift, scale
                continue
            channel -= shift
            channel /= scale
            std[index] = 1
            if is_masked:
                channel *= inside
        return Normalised(stored, mean, std)

    def _figures(self, scheme: str, channel: int, values: np.ndarray) -> tuple[float, float]:
        if scheme == "zscore":
            shift, scale = values.mean(dtype=np.float64), values.std(dtype=np.float64)
        elif scheme == "rescale_to_0_1":
            shift, scale = values.min(), np.ptp(values)
        elif scheme == "ct":
            shift, scale = self.ct[channel, 2:]
        elif scheme == "photo" and len(self.schemes) == 3:
            shift, scale = PHOTO_MEAN[channel], PHOTO_STD[channel]
        elif scheme == "photo":
            shift, scale = np.mean(PHOTO_MEAN), np.mean(PHOTO_STD)
        else:
            shift, scale = 0, 255 if scheme == "rgb_to_0_1" else 1
        # A blank image stays near 0 when it is padded or its brightness is varied.
        return float(shift), float(scale) if scale > MIN_STD else 1.0


def plan_normalisation(order: Order, survey: "Survey", is_classification: bool) -> Normaliser:
    description, channels = order.listing.description, survey.channels
    named = [name.casefold() for name in description.channels]
    if description.source and len(named) == 1:
        named *= channels  # one name for a colour picture
    if description.source and named and len(named) != channels:
        if channels != 1 or len(named) != 3 or not survey.is_8_bit:
            raise InputError(
                f"{description.source} names {len(named)} channels, but the images of {order.name} "
                f"have {channels}. Repair it, or add the missing channels' files."
            )
        named = named[:1]  # grey pictures that were saved as colour
    if is_classification:
        schemes = ["photo" if survey.is_8_bit else "zscore"] * channels
    elif description.source and named:
        schemes = [name if name in SCHEMES and name != "photo" else "zscore" for name in named]
    else:
        is_set = order.reading.intensity.startswith("hu") and channels == 1 and not survey.is_8_bit
        schemes = ["ct" if is_set or has_air else "zscore" for has_air in survey.holds_air]
    ct = np.zeros((channels, 4))
    if values := len(survey.foreground):
        percentiles = np.percentile(survey.foreground, CT_PERCENTILES, axis=0)
        figures = survey.foreground.mean(0, np.float64), survey.foreground.std(0, np.float64)
        ct = np.vstack([percentiles, *figures]).T
    # Without labelled values that differ, clipping would leave nothing of an image.
    schemes = [
        "zscore" if scheme == "ct" and not (values and low < high) else scheme
        for scheme, (low, high, _, _) in zip(schemes, ct, strict=True)
    ]
    is_masked = not survey.is_8_bit and survey.nonzero_share < MASKED_BELOW_SHARE
    return Normaliser(schemes, survey.is_8_bit, is_masked, ct)


def _nonzero_region(image: np.ndarray) -> np.ndarray:
    from scipy.ndimage import binary_fill_holes

    return binary_fill_holes(image.any(-1))
