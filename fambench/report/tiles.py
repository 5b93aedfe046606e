"""Small pictures, and grids of them."""

from collections.abc import Sequence
from math import ceil

import numpy as np
from matplotlib import colormaps
from matplotlib.figure import Figure

from fambench.data.prepared import IGNORED

HIT, FALSE_POSITIVE, FALSE_NEGATIVE = (0, 158, 115), (230, 159, 0), (86, 180, 233)
CLASS_COLOURS = [HIT, FALSE_POSITIVE, FALSE_NEGATIVE, (204, 121, 167), (240, 228, 66), (213, 94, 0)]
MAX_TILE_SIDE = 256


def rgb(image: np.ndarray) -> np.ndarray:
    """As RGB. A picture in colour stays so."""
    values = (255 * image if image.dtype == bool else image).astype(np.uint8)
    return values if values.ndim == 3 else np.repeat(values[..., None], 3, 2)


def heat(values: np.ndarray) -> np.ndarray:
    return colormaps["magma"](values.astype(float), bytes=True)[..., :3]


def tinted(
    picture: np.ndarray, mask: np.ndarray, colour: tuple[int, int, int], share: float = 1
) -> np.ndarray:
    return np.where(
        mask[..., None], (1 - share) * picture + share * np.array(colour), picture
    ).astype(np.uint8)


def mosaic(
    title: str,
    rows: Sequence[tuple[str, Sequence[np.ndarray]]],
    headings: Sequence[str] = (),
    tile_inches: float = 1.3,
) -> Figure:
    """One image for the whole grid, since an axes for each tile is many times slower."""
    height, width = rows[0][1][0].shape[:2]
    shrink = ceil(max(height, width) / MAX_TILE_SIDE)
    height, width = ceil(height / shrink), ceil(width / shrink)
    gap, columns = max(1, width // 32), max(len(tiles) for _, tiles in rows)
    sheet = np.full((len(rows) * (height + gap), columns * (width + gap), 3), 255, np.uint8)
    for row, (_, tiles) in enumerate(rows):
        for column, tile in enumerate(tiles):
            pick = np.ix_(
                np.arange(height) * tile.shape[0] // height,
                np.arange(width) * tile.shape[1] // width,
            )
            top, left = row * (height + gap), column * (width + gap)
            sheet[top : top + height, left : left + width] = tile[pick]
    inches = min(tile_inches, 8 / columns)
    # Placed by hand, since layout engines misjudge an image of fixed aspect with long labels.
    labels_wide = 0.15 + 0.08 * max(len(label) for label, _ in rows)
    wide, high = columns * inches, len(rows) * inches * height / width
    page = max(5, wide + labels_wide + 0.1), high + 0.7
    figure = Figure(page)
    axes = figure.add_axes((labels_wide / page[0], 0.05 / page[1], wide / page[0], high / page[1]))
    axes.imshow(sheet, interpolation="nearest")
    axes.set_yticks(
        [(row + 0.5) * (height + gap) for row in range(len(rows))], [label for label, _ in rows]
    )
    axes.set_xticks([(column + 0.5) * (width + gap) for column in range(len(headings))], headings)
    axes.tick_params(length=0, labeltop=True, labelbottom=False)
    axes.spines[:].set_visible(False)
    figure.suptitle(title, y=1 - 0.1 / page[1], fontsize=10)
    return figure


def coloured(image: np.ndarray, label: np.ndarray) -> np.ndarray:
    picture = rgb(image)
    for code in np.unique(label[(label > 0) & (label != IGNORED)]).tolist():
        picture = tinted(
            picture, label == code, CLASS_COLOURS[(code - 1) % len(CLASS_COLOURS)], 0.6
        )
    return picture
