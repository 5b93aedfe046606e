"""Segmenting without a network: by a pixel's place alone, or by its colour alone."""

from collections.abc import Callable

import numpy as np

from fambench.data.prepared import IGNORED, PreparedData

PLACES, LEVELS, MOST_CHANNELS = 32, 16, 3
FITTED_SAMPLES, FITTED_PIXELS = 500, 2**16
# A sample's index, to the bin of each of its pixels.
Binning = Callable[[PreparedData, int], np.ndarray]


def by_place(data: PreparedData, sample: int) -> np.ndarray:
    places = [np.arange(side) * PLACES // side for side in data.shapes[sample]]
    return np.asarray(np.ravel_multi_index(np.ix_(*places), [PLACES] * len(places)))


def by_colour(data: PreparedData, sample: int) -> np.ndarray:
    image = (data.sample("image", sample) - data.mean[sample]) / data.std[sample]
    # Three standard deviations either way.
    levels = ((image[..., :MOST_CHANNELS] + 3) * LEVELS / 6).clip(0, LEVELS - 1).astype(np.intp)
    return levels @ LEVELS ** np.arange(levels.shape[-1])


def fit_lookup(data: PreparedData, train: np.ndarray, binning: Binning) -> np.ndarray:
    """A label for each bin. Each class takes the bins that give it the best pooled Dice."""
    classes = data.summary.classes
    counts = np.zeros(PLACES**3 * classes)
    for sample in train[:: -(-len(train) // FITTED_SAMPLES)]:
        label, bins = data.sample("label", sample).ravel(), binning(data, sample).ravel()
        some = np.random.default_rng(sample).integers(
            len(label), size=min(len(label), FITTED_PIXELS)
        )
        some = some[label[some] != IGNORED]
        counts += np.bincount(bins[some] * classes + label[some], minlength=len(counts))
    table = counts.reshape(-1, classes)
    pixels = table.sum(1)
    rates = table / np.maximum(1, pixels)[:, None]
    for number in range(1, classes):
        order = np.argsort(-rates[:, number])
        dice = table[order, number].cumsum() / np.maximum(
            1, pixels[order].cumsum() + table[:, number].sum()
        )
        rates[order[dice.argmax() + 1 :], number] = 0
    rates[:, 0] = 0
    return rates.argmax(1).astype(np.uint8)
