"""The forms on CUDA: whole blocks, and the primitives over the Triton passes."""

import torch
from torch import Tensor, nn

from fambench.attention.cbam import CBAM
from fambench.attention.fam import FAM, ReleasedFAM
from fambench.attention.se import SE
from fambench.backends.cuda import blocks, passes
from fambench.backends.cuda.limits import DTYPES, fits_kernels, launches_are_hidden
from fambench.backends.fitting import dense, prior_for, result_dtype
from fambench.backends.parts import weights_of
from fambench.backends.primitives import add_device
from fambench.backends.table import form

# Every tile of features reads its channels' weights for all of the MLP's units.
MAX_UNITS = 256

add_device("cuda", passes)


def _fitting_weights(block: nn.Module, features: Tensor, *maps: Tensor) -> list[Tensor] | None:
    weights = weights_of(block, features) if fits_kernels(features) else None
    if weights is None or weights[0].shape[0] > MAX_UNITS:
        return None
    # The gates have this type. A product with them must keep that of the features.
    gate_dtype = result_dtype(features, *maps, *weights)
    if gate_dtype not in DTYPES or features.dtype not in (gate_dtype, torch.float32):
        return None
    return weights


@form(SE, "cuda")
def se(block: SE, features: Tensor) -> Tensor | None:
    weights = _fitting_weights(block, features)
    if weights is None or not launches_are_hidden(features):
        return None
    return blocks.se(dense(features), *weights)


@form(CBAM, "cuda")
def cbam(block: CBAM, features: Tensor) -> Tensor | None:
    weights = _fitting_weights(block, features)
    return None if weights is None else blocks.cbam(dense(features), *weights)


@form(FAM, "cuda")
@form(ReleasedFAM, "cuda")
def fam(block: FAM, features: Tensor, prior: Tensor) -> Tensor | None:
    weights = _fitting_weights(block, features, prior)
    if weights is None:
        return None
    fused = blocks.released_fam if type(block) is ReleasedFAM else blocks.fam
    return fused(dense(features), prior_for(features, prior), *weights)
