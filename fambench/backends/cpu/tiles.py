"""Cutting N x rows x columns into tiles by shape alone, so no result depends on the thread count.

A sum along an axis that is cut leaves one part for each tile, to be added in order.
"""

from functools import lru_cache

import numpy as np

from fambench.backends.cpu.jit import helper
from fambench.backends.cpu.lanes import Lanes, load, store

Grid = tuple[int, int, int, int]  # tiles down and across, then a tile's rows and columns

TILES, MIN_ELEMENTS, MIN_ROWS, MAX_ROWS, MAX_COLUMNS = 8, 32_768, 64, 4096, 32_768
SHORT_COLUMNS, WIDEST_LANES = 8192, 16


def whole_vectors(length: int) -> int:
    return -(-length // WIDEST_LANES) * WIDEST_LANES


@lru_cache(maxsize=1024)
def grid_of(rows: int, columns: int) -> Grid:
    """Long runs of memory prefetch best, so rows are cut only when they are long or few."""
    down, height = _cut(rows, max(MIN_ROWS, MIN_ELEMENTS // columns), MAX_ROWS, TILES)
    if down == 2 and columns <= SHORT_COLUMNS:  # thinner bands cost less than halving such rows
        down, height = _cut(rows, max(MIN_ROWS // 2, MIN_ELEMENTS // columns), MAX_ROWS, TILES)
    across, width = _cut(columns, MIN_ELEMENTS // height, MAX_COLUMNS, TILES // (2 * down))
    return down, across, height, width


def _cut(length: int, least: int, most: int, wanted: int) -> tuple[int, int]:
    """How many pieces, and how long. An even number shares out better between threads."""
    pieces = max(1, min(wanted, length // max(1, least)), -(-length // most))
    if pieces == 1:
        return 1, length
    side = whole_vectors(-(-length // (pieces + pieces % 2)))
    return -(-length // side), side


@helper
def tile(x: np.ndarray, grid: Grid, task: int) -> tuple[np.int64, ...]:
    """A task's sample, its tile's place down and across, then top, bottom, left and right."""
    down, across, height, width = grid
    sample, position = divmod(np.int64(task), down * across)
    band, strip = divmod(position, across)
    top, left = band * height, strip * width
    bottom, right = min(top + height, x.shape[1]), min(left + width, x.shape[2])
    return sample, band, strip, top, bottom, left, right


@helper
def accumulate(parts: np.ndarray, n: int, band: int, i: int, value: Lanes, first: bool) -> None:
    """Add one row's lanes to its tile's column sums."""
    store(parts, (n, band, 0, i), value if first else load(parts, (n, band, 0, i)) + value)
