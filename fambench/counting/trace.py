"""Seeing every operator that a forward pass runs, and charging it to a module."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from math import prod
from typing import Any

import torch
from torch import Tensor, nn
from torch.utils._pytree import tree_leaves

from fambench.counting.rules import COPIES, NO_WORK, RULES, Fields, tagged_rule
from fambench.counting.shapes import ShapeMode

# The copies that these make on the way to a matrix product are an accident of spelling.
PRODUCT_SPELLINGS = {"einsum", "tensordot"}


class OperatorTrace(ShapeMode):
    """Use under `inference_mode`, where composite operators arrive whole."""

    def __init__(self) -> None:
        super().__init__()
        self.rows: defaultdict[tuple[str, str], Counter[str]] = defaultdict(Counter)
        self.unknown: Counter[str] = Counter()
        self._modules = [""]
        self._composites: list[str] = []

    def follow(self, root: nn.Module) -> None:
        """Adds hooks for good, so `root` must be borrowed."""

        def leave(*_: object) -> None:
            self._modules.pop()

        for path, module in root.named_modules():
            module.register_forward_pre_hook(
                lambda *_, path=path: self._modules.append(path), prepend=True
            )
            module.register_forward_hook(leave, always_call=True)

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        name = func.overloadpacket.__name__
        name = name if name.endswith("__") else name.removesuffix("_")
        if func.namespace != "aten":
            name = f"{func.namespace}::{name}"
        rule = RULES.get(name)
        if rule is None and name not in COPIES:
            result = self._in_parts(func, name, args, kwargs)
            if result is not NotImplemented:
                return result
        result = self.call(func, args, kwargs)
        if func.is_view or name in NO_WORK or torch.Tag.inplace_view in func.tags:
            return result
        outputs = list(_tensors(result))[:1]  # the others are indices and saved statistics
        fields: Fields = {}
        if name in COPIES:
            if PRODUCT_SPELLINGS.intersection(self._composites):
                return result
        elif outputs and (rule := rule or tagged_rule(func, name)):
            fields = rule(outputs[0], *args, **kwargs)
        else:
            self.unknown[name] += 1
        moved = {id(tensor): _bytes(tensor) for tensor in _tensors((args, kwargs))}
        fields["bytes_moved"] = sum(moved.values()) + sum(map(_bytes, outputs))
        self.rows[self._modules[-1], name].update(fields)
        return result

    def _in_parts(self, func: Any, name: str, args: Any, kwargs: Any) -> Any:
        parts = _written_out_attention if name == "scaled_dot_product_attention" else func.decompose
        self._composites.append(name)
        try:
            with self:
                return parts(*args, **kwargs)
        finally:
            self._composites.pop()


def _written_out_attention(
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
    """Each device fuses attention in its own way; all are counted as this."""
    if enable_gqa:
        repeats = query.shape[-3] // key.shape[-3]
        key, value = (tensor.repeat_interleave(repeats, -3) for tensor in (key, value))
    scores = query @ key.mT * (query.shape[-1] ** -0.5 if scale is None else scale)
    if is_causal:
        attn_mask = scores.new_ones(scores.shape[-2:], dtype=torch.bool).tril()
    if attn_mask is not None:
        is_boolean = attn_mask.dtype == torch.bool
        scores = scores.where(attn_mask, -torch.inf) if is_boolean else scores + attn_mask
    return torch.dropout(scores.softmax(-1), dropout_p, True) @ value


def _tensors(tree: object) -> Iterator[Tensor]:
    return (leaf for leaf in tree_leaves(tree) if isinstance(leaf, Tensor))


def _bytes(tensor: Tensor) -> int:
    """An expanded axis is read once, as a broadcast one is."""
    sizes = (size for size, step in zip(tensor.shape, tensor.stride(), strict=True) if step)
    return prod(sizes) * tensor.element_size()
