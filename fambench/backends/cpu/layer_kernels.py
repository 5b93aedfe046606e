"""The small float32 layers between the passes of a whole block: its MLP and its activations."""

import numpy as np

from fambench.backends.cpu.jit import small_kernel
from fambench.backends.cpu.lanes import (
    filled,
    lane_count,
    lane_sum,
    load,
    maximum,
    multiply_add,
    store,
)
from fambench.backends.cpu.sigmoid import sigmoid

Array = np.ndarray


@small_kernel
def gate_logits(pooled: Array, squeeze: Array, excite: Array) -> Array:
    """N x 2 x C to N x C. The second layer is linear, so one product serves mean and maximum."""
    units, channels = squeeze.shape
    hidden, logits = np.empty(units, np.float32), np.empty((len(pooled), channels), np.float32)
    for n in range(len(pooled)):
        for unit in range(units):
            of_mean = of_peak = filled(pooled, 0)
            for i in range(0, channels, lane_count(pooled)):
                weights = load(squeeze, (unit, i))
                of_mean = multiply_add(weights, load(pooled, (n, 0, i)), of_mean)
                of_peak = multiply_add(weights, load(pooled, (n, 1, i)), of_peak)
            hidden[unit] = np.maximum(lane_sum(of_mean), 0) + np.maximum(lane_sum(of_peak), 0)
        for channel in range(channels):
            total = filled(pooled, 0)
            for i in range(0, units, lane_count(pooled)):
                total = multiply_add(load(excite, (channel, i)), load(hidden, (i,)), total)
            logits[n, channel] = lane_sum(total)
    return logits


@small_kernel
def rectify(values: Array) -> None:
    for i in range(0, len(values), lane_count(values)):
        store(values, (i,), maximum(load(values, (i,)), 0))


@small_kernel
def squash(values: Array, residual: float) -> None:
    for i in range(0, len(values), lane_count(values)):
        store(values, (i,), sigmoid(load(values, (i,))) + residual)
