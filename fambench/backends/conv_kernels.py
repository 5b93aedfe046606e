"""A 7x7 convolution from a few maps to one, which general libraries run far below their peak.

Both kernels walk down a band of rows, one vector wide, with seven sums in registers. Each vector
that they load then serves all seven rows of the filter.
"""

import numpy as np
from numba import prange

from fambench.backends.jit import Kernel, helper
from fambench.backends.lanes import filled, lane_count, lane_sum, load, multiply_add, store

Array = np.ndarray
SIDE, PAD = 7, 3
BAND_ROWS = 48


def band_count(height: int) -> int:
    return -(-height // BAND_ROWS)


@helper
def _band(height: int, bands: int, task: int) -> tuple[np.int64, ...]:
    """A task's sample, and its first and stop rows."""
    sample, band = divmod(np.int64(task), bands)
    return sample, band * height // bands, (band + 1) * height // bands


@Kernel
def convolve(bands: int, maps: Array, weight: Array, bias: float, out: Array) -> None:
    """N x C x H x W maps and a K x C x 49 weight to N x K x H x W."""
    samples, channels, height, width = maps.shape
    for task in prange(samples * bands):
        n, top, bottom = _band(height, bands, task)
        for k in range(len(weight)):
            for i in range(0, width, lane_count(maps)):
                # The sums of output rows row - 3 to row + 3.
                a = b = c = d = e = f = g = filled(maps, bias)
                for row in range(max(0, top - PAD), bottom + PAD):
                    for channel in range(channels if row < height else 0):
                        taps = weight[k, channel]
                        for x in range(SIDE):
                            value = load(maps, (n, channel, row, i + x - PAD))
                            a = multiply_add(value, taps[6 * SIDE + x], a)
                            b = multiply_add(value, taps[5 * SIDE + x], b)
                            c = multiply_add(value, taps[4 * SIDE + x], c)
                            d = multiply_add(value, taps[3 * SIDE + x], d)
                            e = multiply_add(value, taps[2 * SIDE + x], e)
                            f = multiply_add(value, taps[1 * SIDE + x], f)
                            g = multiply_add(value, taps[0 * SIDE + x], g)
                    if row - PAD >= top:
                        store(out, (n, k, row - PAD, i), a)
                    a, b, c, d, e, f, g = b, c, d, e, f, g, filled(maps, bias)


@Kernel
def weight_gradient(bands: int, maps: Array, d_out: Array, parts: Array) -> None:
    """Each task's part holds the gradient of the C x 7 x 7 taps, then that of the bias."""
    samples, channels, height, width = maps.shape
    for task in prange(samples * bands):
        n, top, bottom = _band(height, bands, task)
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
