"""The forms on a CPU: the primitives over the Numba passes, and whole blocks in inference."""

import torch
from torch import Tensor, nn

from fambench.attention.cbam import CBAM
from fambench.attention.fam import FAM, ReleasedFAM
from fambench.backends.cpu import block_kernels, pages, passes
from fambench.backends.cpu.jit import Chain
from fambench.backends.cpu.tiles import grid_of
from fambench.backends.fitting import dense, prior_for
from fambench.backends.parts import weights_of
from fambench.backends.primitives import add_device
from fambench.backends.table import form

# Samples x channels. With more, torch's matrix products beat the kernel's MLP.
MAX_GATES = 4096
ORDINARY = (Tensor, nn.Parameter)  # a subclass may have no data at its address

add_device("cpu", passes)


def _fitting_weights(block: nn.Module, x: Tensor, *maps: Tensor) -> list[Tensor] | None:
    if torch.is_grad_enabled() or not passes.takes(x) or x.shape[0] * x.shape[1] > MAX_GATES:
        return None
    weights = weights_of(block, x)
    if weights is None or torch.is_autocast_enabled("cpu"):
        return None
    for tensor in x, *maps, *weights:
        if type(tensor) not in ORDINARY or tensor.dtype != torch.float32 or not tensor.is_cpu:
            return None
    return weights


def _run(
    chain: Chain, units: int, features: Tensor, others: list[Tensor], *options: float
) -> Tensor:
    features, others = dense(features), [tensor.contiguous() for tensor in others]
    out, channels_last = pages.empty_like(features), not features.is_contiguous()
    shape = _, channels, height, width = tuple(features.shape)
    grid = grid_of(height * width, channels) if channels_last else grid_of(channels, height * width)
    addresses = tuple(map(Tensor.data_ptr, (out, features, *others)))
    chain(out.numel(), grid, shape, channels_last, units, addresses, *options)
    return out


@form(CBAM, "cpu")
def cbam(block: CBAM, features: Tensor) -> Tensor | None:
    weights = _fitting_weights(block, features)
    if weights is None:
        return None
    return _run(block_kernels.cbam, weights[0].shape[0], features, weights)


@form(FAM, "cpu")
@form(ReleasedFAM, "cpu")
def fam(block: FAM, features: Tensor, prior: Tensor) -> Tensor | None:
    weights = _fitting_weights(block, features, prior)
    if weights is None:
        return None
    others, residual = [prior_for(features, prior), *weights], float(type(block) is ReleasedFAM)
    return _run(block_kernels.fam, weights[0].shape[0], features, others, residual)
