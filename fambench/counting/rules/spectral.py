"""Fourier transforms, by the usual convention: 5 n log2 n operations for n complex points.

Real data takes half as many. Scaling the result is not counted.
"""

from math import log2, prod
from typing import Any

from torch import Tensor

from fambench.counting.rules.table import Fields, rule


def _transforms(signals: Tensor, dims: list[int], factor: float) -> Fields:
    points = prod(signals.shape[dim] for dim in dims)
    return {"elementwise": round(factor * signals.numel() * log2(points))}


@rule("_fft_c2c")
def complex_to_complex(out: Tensor, _x: Tensor, dims: list[int], *_: Any) -> Fields:
    return _transforms(out, dims, 5)


@rule("_fft_r2c")
def real_to_complex(_out: Tensor, x: Tensor, dims: list[int], *_: Any) -> Fields:
    return _transforms(x, dims, 2.5)


@rule("_fft_c2r")
def complex_to_real(out: Tensor, _x: Tensor, dims: list[int], *_: Any) -> Fields:
    return _transforms(out, dims, 2.5)
