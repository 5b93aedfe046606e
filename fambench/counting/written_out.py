"""Operators that each device runs in its own way. All are counted as they are written here."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor
from torch.utils._python_dispatch import _disable_current_modes


def attention(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    attn_mask: Tensor | None = None,
    dropout_p: float = 0.0,
    is_causal: bool = False,
    *,
    scale: float | None = None,
    enable_gqa: bool = False,
) -> Tensor:
    if enable_gqa:
        key, value = _for_each_head(key, query), _for_each_head(value, query)
    scores = query @ key.mT * (query.shape[-1] ** -0.5 if scale is None else scale)
    if is_causal:
        attn_mask = scores.new_ones(scores.shape[-2:], dtype=torch.bool).tril()
    if attn_mask is not None:
        is_boolean = attn_mask.dtype == torch.bool
        scores = scores.where(attn_mask, -torch.inf) if is_boolean else scores + attn_mask
    return torch.dropout(scores.softmax(-1), dropout_p, True) @ value


def flex_attention(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    score_mod: Callable[..., Tensor],
    block_mask: tuple[Any, ...],
    scale: float,
    _kernel_options: Any,
    score_mod_buffers: Sequence[Tensor] = (),
    mask_mod_buffers: Sequence[Tensor] = (),
) -> tuple[Tensor, Tensor, Tensor]:
    """Every score is counted, as under any other mask, though a compiled kernel skips some."""
    from torch._dynamo._trace_wrapped_higher_order_op import TransformGetItemToIndex
    from torch.nn.attention.flex_attention import noop_mask

    mask_mod = block_mask[-1]

    def modified(score: Tensor, *position: Tensor) -> Tensor:
        score = score_mod(score, *position, *score_mod_buffers)
        if mask_mod is noop_mask:
            return score
        return score.where(mask_mod(*position, *mask_mod_buffers), -torch.inf)

    # The user's functions take one score, with its batch, head, query and key numbers.
    for_all_scores: Callable[..., Tensor] = modified
    for axis in reversed(range(4)):
        positions = [0 if other == axis else None for other in range(4)]
        for_all_scores = torch.vmap(for_all_scores, in_dims=(0, *positions))
    scores = query @ _for_each_head(key, query).mT * scale
    numbers = [torch.arange(size, device=scores.device) for size in scores.shape]
    with TransformGetItemToIndex():
        scores = for_all_scores(scores, *numbers)
    output = scores.softmax(-1).to(value.dtype) @ _for_each_head(value, query)
    with _disable_current_modes():  # the softmax has paid for these; torch wants them in base 2
        return output, scores.logsumexp(-1) / math.log(2), scores.amax(-1) / math.log(2)


def _for_each_head(shared: Tensor, query: Tensor) -> Tensor:
    repeats = query.shape[-3] // shared.shape[-3]
    return shared if repeats == 1 else shared.repeat_interleave(repeats, -3)


def branch(condition: Any, if_true: Any, if_false: Any, operands: Sequence[Any]) -> Any:
    return if_true(*operands) if condition else if_false(*operands)


def traced_convolution(*arguments: Any) -> Tensor:
    """Less its options for cuDNN. Before torch 2.13 it could not run on shapes alone."""
    return torch.convolution(*arguments[:9])


WRITTEN_OUT: dict[str, Callable[..., Any]] = {
    "scaled_dot_product_attention": attention,
    "_convolution": traced_convolution,
    "higher_order::flex_attention": flex_attention,
    "higher_order::cond": branch,
}
