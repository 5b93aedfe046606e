"""The forms on a CPU: the primitives over the Numba passes, and whole blocks in inference."""

import numpy as np
import torch
from torch import Tensor, nn

from fambench.attention.cbam import CBAM
from fambench.attention.fam import FAM, ReleasedFAM
from fambench.backends.cpu import block_kernels, pages, passes
from fambench.backends.cpu.functions import as_array, as_table
from fambench.backends.cpu.tiles import Grid, grid_of
from fambench.backends.fitting import dense, prior_for, result_dtype
from fambench.backends.parts import weights_of
from fambench.backends.primitives import add_device
from fambench.backends.table import form

# Samples x channels. With more, torch's matrix products beat the kernel's MLP.
MAX_GATES = 4096

add_device("cpu", passes)


def _fitting_weights(block: nn.Module, x: Tensor, *maps: Tensor) -> tuple[np.ndarray, ...] | None:
    if torch.is_grad_enabled() or not passes.takes(x) or x.shape[0] * x.shape[1] > MAX_GATES:
        return None
    weights = weights_of(block, x)
    if weights is None or result_dtype(x, *maps, *weights) != torch.float32:
        return None
    return tuple(map(as_array, weights))


def _tables(features: Tensor, out: Tensor) -> tuple[Grid, np.ndarray, np.ndarray, bool]:
    channels_last = not features.is_contiguous()
    x = as_table(features, channels_last)
    return grid_of(*x.shape[1:]), x, as_table(out, channels_last), channels_last


@form(CBAM, "cpu")
def cbam(block: CBAM, features: Tensor) -> Tensor | None:
    weights = _fitting_weights(block, features)
    if weights is None:
        return None
    features = dense(features)
    out = pages.empty_like(features)
    block_kernels.cbam(out.numel(), *_tables(features, out), out.shape[2], weights)
    return out


@form(FAM, "cpu")
@form(ReleasedFAM, "cpu")
def fam(block: FAM, features: Tensor, prior: Tensor) -> Tensor | None:
    weights = _fitting_weights(block, features, prior)
    if weights is None:
        return None
    features, fitted = dense(features), as_array(prior_for(features, prior))
    out, residual = pages.empty_like(features), 1.0 if type(block) is ReleasedFAM else 0.0
    block_kernels.fam(out.numel(), *_tables(features, out), fitted, weights, residual)
    return out
