"""The sigmoid of float32 lanes, to within a few units in the last place."""

from math import log
from typing import Any

from llvmlite import ir

from fambench.backends.cpu.jit import helper
from fambench.backends.cpu.lanes import I32, Lanes, intrinsic, maximum, multiply_add

# Adding this rounds a float32 to a whole number, and leaves that number in its lowest bits.
ROUNDER = 1.5 * 2**23
LN2_HEAD = 0.693359375  # short enough that its product with an exponent is exact
LN2_TAIL = log(2) - LN2_HEAD
LOG2_E = 1 / log(2)
TAYLOR = (1 / 720, 1 / 120, 1 / 24, 1 / 6, 1 / 2, 1.0, 1.0)


@intrinsic
def _two_to_the(_: Any, rounded: Any) -> Any:
    """`rounded` is ROUNDER plus a whole number from -126 to 128."""

    def emit(_context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        word = ir.VectorType(I32, rounded.count)
        biased = builder.add(builder.bitcast(arguments[0], word), word(127))
        return builder.bitcast(builder.shl(biased, word(23)), arguments[0].type)

    return rounded(rounded), emit


@helper
def sigmoid(x: Lanes) -> Lanes:
    """1 / (1 + exp(y)) with y = -x = k * ln 2 + rest. Beyond the clamps it is 0 or 1 anyway."""
    y = maximum(maximum(x, -89.0) * -1.0, -87.0)
    rounded = multiply_add(y, LOG2_E, ROUNDER)
    k = rounded + -ROUNDER
    rest = multiply_add(k, -LN2_TAIL, multiply_add(k, -LN2_HEAD, y))
    one = y * 0.0 + 1.0
    series = one * (1 / 5040)
    for coefficient in TAYLOR:
        series = multiply_add(series, rest, coefficient)
    return one / multiply_add(series, _two_to_the(rounded), 1.0)
