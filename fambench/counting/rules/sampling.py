"""Resizing and sampling: one operation for each input that an output is blended from."""

from math import prod
from typing import Any

from torch import Tensor

from fambench.counting.rules.products import matrix_product
from fambench.counting.rules.table import Fields, rule

# Along one axis.
LINEAR_INPUTS, CUBIC_INPUTS, LANCZOS_INPUTS = 2, 4, 6
BILINEAR_MODE, NEAREST_MODE = 0, 1


@rule("upsample_linear1d upsample_bilinear2d upsample_trilinear3d")
def linear_resize(out: Tensor, *_: Any) -> Fields:
    return {"elementwise": out.numel() * LINEAR_INPUTS ** (out.ndim - 2)}


@rule("upsample_bicubic2d")
def cubic_resize(out: Tensor, *_: Any) -> Fields:
    return {"elementwise": out.numel() * CUBIC_INPUTS**2}


def _register_antialiased(name: str, inputs: int) -> None:
    @rule(name)
    def antialiased_resize(out: Tensor, x: Tensor, *_: Any) -> Fields:
        """Along an axis that shrinks, the filter widens by the same factor."""
        sides = zip(x.shape[2:], out.shape[2:], strict=True)
        return {"elementwise": prod(out.shape[:2]) * prod(inputs * max(pair) for pair in sides)}


_register_antialiased("_upsample_bilinear2d_aa", LINEAR_INPUTS)
_register_antialiased("_upsample_bicubic2d_aa", CUBIC_INPUTS)
_register_antialiased("_upsample_lanczos2d_aa", LANCZOS_INPUTS)


@rule("grid_sampler grid_sampler_2d grid_sampler_3d")
def grid_sample(out: Tensor, _x: Any, _grid: Any, mode: int, *_: Any) -> Fields:
    if mode == NEAREST_MODE:
        return {}
    return linear_resize(out) if mode == BILINEAR_MODE else cubic_resize(out)


@rule("affine_grid_generator")
def affine_grid(out: Tensor, matrices: Tensor, *_: Any) -> Fields:
    return matrix_product(out.numel() * matrices.shape[-1])


@rule("torchvision::roi_align torchvision::ps_roi_align")
def roi_align(out: Tensor, *arguments: Any) -> Fields | None:
    """The mean of a square of bilinear samples. With no `sampling_ratio`, each box sets its own."""
    sampling_ratio = arguments[5]
    if sampling_ratio <= 0:
        return None
    samples = out.numel() * sampling_ratio**2
    return {"elementwise": samples * LINEAR_INPUTS**2, "reduced": samples}
