"""Bringing tensors into the shape and type that the kernels of any device expect."""

import torch
from torch import Tensor

from fambench.attention.prior_input import fit_prior


def dense(features: Tensor) -> Tensor:
    if features.is_contiguous(memory_format=torch.channels_last):
        return features
    return features.contiguous()


def prior_for(features: Tensor, prior: Tensor) -> Tensor:
    """One map for each sample, at the features' size."""
    prior, (samples, _, height, width) = fit_prior(prior, features), features.shape
    shape = samples, 1, height, width
    return prior if prior.shape == shape else prior.expand(shape)


def result_dtype(first: Tensor, *others: Tensor | None) -> torch.dtype | None:
    """The type that a convolution or a linear layer over these gives; None if they do not mix."""
    device, dtypes = first.device, [first.dtype]
    for other in others:
        if other is not None:
            if other.device != device:
                return None
            if other.dtype not in dtypes:
                dtypes.append(other.dtype)
    if torch.is_autocast_enabled(device.type) and all(map(_is_autocast, dtypes)):
        return torch.get_autocast_dtype(device.type)
    return dtypes[0] if len(dtypes) == 1 else None


def _is_autocast(dtype: torch.dtype) -> bool:
    return dtype.is_floating_point and dtype != torch.float64
