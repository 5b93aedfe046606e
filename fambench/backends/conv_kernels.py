"""A 7x7 convolution from a few maps to one, which general libraries run far below their peak.

A band of rows is copied into a zero-padded strip and treated as one long line, so the inner loops
stay long however narrow the map is. What they compute over the padding columns is discarded.
"""

import numpy as np
from numba import prange

from fambench.backends.jit import helper, kernel

Array = np.ndarray
SIDE, PAD = 7, 3
BAND_ELEMENTS = 4096


@helper
def _bands(maps: Array) -> tuple[int, int]:
    rows = max(4, BAND_ELEMENTS // maps.shape[3])
    return rows, -(-maps.shape[2] // rows)


@helper
def _strip(plane: Array, first: int, stop: int, indent: int) -> Array:
    """Rows first to stop in one line, PAD zeros after each; rows outside the plane are zeros."""
    height, width = plane.shape
    stride = width + PAD
    strip = np.zeros((stop - first) * stride + SIDE, plane.dtype)
    for row in range(max(0, first), min(height, stop)):
        source, target = plane[row], strip[indent + (row - first) * stride :]
        for i in range(width):
            target[i] = source[i]
    return strip


@kernel
def convolve(maps: Array, weight: Array, bias: float, out: Array) -> None:
    """N x C x H x W maps and a C x 7 x 7 weight to N x H x W."""
    samples, channels, height, width = maps.shape
    band_rows, bands = _bands(maps)
    stride = width + PAD
    for task in prange(samples * bands):
        n, band = divmod(np.int64(task), bands)
        first, stop = band * band_rows, min(height, (band + 1) * band_rows)
        line = _filled((stop - first) * stride, bias, maps)
        for channel in range(channels):
            strip = _strip(maps[n, channel], first - PAD, stop + PAD, PAD)
            for y in range(SIDE):
                _add_taps(strip[y * stride :], weight[channel, y], line)
        for row in range(first, stop):
            source, target = line[(row - first) * stride :], out[n, row]
            for i in range(width):
                target[i] = source[i]


@helper
def _filled(length: int, value: float, like: Array) -> Array:
    return np.full(length, value, like.dtype)


@helper
def _add_taps(x: Array, taps: Array, line: Array) -> None:
    a, b, c, d, e, f, g = taps
    for i in range(len(line)):
        left = a * x[i] + b * x[i + 1] + c * x[i + 2] + d * x[i + 3]
        line[i] += left + e * x[i + 4] + f * x[i + 5] + g * x[i + 6]


@kernel
def weight_gradient(maps: Array, d_out: Array, d_weight: Array) -> None:
    samples, channels, height, width = maps.shape
    band_rows, bands = _bands(maps)
    parts = np.empty((samples * bands, channels, SIDE, SIDE), maps.dtype)
    for task in prange(samples * bands):
        n, band = divmod(np.int64(task), bands)
        first, stop = band * band_rows, min(height, (band + 1) * band_rows)
        incoming = _strip(d_out[n], first, stop, 0)[:-SIDE]
        for channel in range(channels):
            strip = _strip(maps[n, channel], first - PAD, stop + PAD, PAD)
            for y in range(SIDE):
                _correlate(strip[y * (width + PAD) :], incoming, parts[task, channel, y])
    _sum_first_axis(parts, d_weight)


@helper
def _correlate(x: Array, incoming: Array, taps: Array) -> None:
    a = b = c = d = e = f = g = x.dtype.type(0)
    for i in range(len(incoming)):
        value = incoming[i]
        a, b, c, d = a + value * x[i], b + value * x[i + 1], c + value * x[i + 2], d + value * x[i + 3]
        e, f, g = e + value * x[i + 4], f + value * x[i + 5], g + value * x[i + 6]
    taps[0], taps[1], taps[2], taps[3], taps[4], taps[5], taps[6] = a, b, c, d, e, f, g


@helper
def _sum_first_axis(parts: Array, total: Array) -> None:
    total[:] = 0
    for part in parts:
        total += part
