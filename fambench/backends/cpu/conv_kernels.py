"""A 7x7 convolution from a few maps to one, which general libraries run far below their peak.

Both kernels slide a window of input rows, one vector wide, past sums that stay in registers. Each
vector that they load then serves several rows of the filter.
"""

import numpy as np
from numba import prange

from fambench.backends.cpu.jit import Kernel, helper
from fambench.backends.cpu.lanes import (
    Lanes,
    filled,
    lane_count,
    lane_sum,
    load,
    multiply_add,
    store,
)

Array = np.ndarray
SIDE, PAD = 7, 3
BAND_ROWS = 48


def band_count(height: int) -> int:
    return -(-height // BAND_ROWS)


@helper
def _padded(maps: Array, n: int, channel: int, row: int, i: int) -> Lanes:
    return load(maps, (n, channel, row, i)) if 0 <= row < maps.shape[2] else filled(maps, 0)


@Kernel
def convolve(maps: Array, weight: Array, bias: float, out: Array) -> None:
    """N x C x H x W maps and a K x C x 49 weight to N x K x H x W, eight rows at a time."""
    samples, channels, height, width = maps.shape
    blocks = -(-height // 8)
    for task in prange(samples * blocks):
        n, block = divmod(np.int64(task), blocks)
        top = 8 * block
        for k in range(len(weight)):
            for i in range(0, width, lane_count(maps)):
                a = b = c = d = e = f = g = h = filled(maps, bias)
                for channel in range(channels):
                    for x in range(SIDE):
                        # Seven steps fill the window of input rows; each later one adds a tap.
                        q = r = s = t = u = v = w = filled(maps, 0)
                        for y in range(-7, SIDE):
                            p, q, r, s, t, u, v = q, r, s, t, u, v, w
                            w = _padded(maps, n, channel, top + y + 7 - PAD, i + x - PAD)
                            if y >= 0:
                                tap = weight[k, channel, y * SIDE + x]
                                a, b = multiply_add(p, tap, a), multiply_add(q, tap, b)
                                c, d = multiply_add(r, tap, c), multiply_add(s, tap, d)
                                e, f = multiply_add(t, tap, e), multiply_add(u, tap, f)
                                g, h = multiply_add(v, tap, g), multiply_add(w, tap, h)
                for offset, total in enumerate((a, b, c, d, e, f, g, h)):
                    if top + offset < height:
                        store(out, (n, k, top + offset, i), total)


@Kernel
def weight_gradient(bands: int, maps: Array, d_out: Array, parts: Array) -> None:
    """Each task's part holds the gradient of the C x 7 x 7 taps, then that of the bias."""
    samples, channels, height, width = maps.shape
    for task in prange(samples * bands):
        n, band = divmod(np.int64(task), bands)
        top, bottom = band * height // bands, (band + 1) * height // bands
        for channel in range(channels):
            for x in range(SIDE):
                a = b = c = d = e = f = g = d_bias = filled(maps, 0)
                for i in range(0, width, lane_count(maps)):
                    # The inputs of rows row - 3 to row + 3.
                    p = q = r = s = t = u = v = filled(maps, 0)
                    for row in range(max(0, top - PAD) - PAD, bottom):
                        p, q, r, s, t, u, v = q, r, s, t, u, v, filled(maps, 0)
                        if row + PAD < height:
                            v = load(maps, (n, channel, row + PAD, i + x - PAD))
                        if row >= top:
                            d_row = load(d_out, (n, 0, row, i))
                            a, b = multiply_add(d_row, p, a), multiply_add(d_row, q, b)
                            c, d = multiply_add(d_row, r, c), multiply_add(d_row, s, d)
                            e, f = multiply_add(d_row, t, e), multiply_add(d_row, u, f)
                            g, d_bias = multiply_add(d_row, v, g), d_bias + d_row
                for y, total in enumerate((a, b, c, d, e, f, g)):
                    parts[0, task, 0, (channel * SIDE + y) * SIDE + x] = lane_sum(total)
                parts[0, task, 0, channels * SIDE * SIDE] = lane_sum(d_bias)
