"""Making a sequence of launches differentiable, and a single node to torch.compile."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor
from torch.autograd.function import Function, once_differentiable

Gradients = Sequence[Tensor | None]
OPERATORS: dict[str, "Operator"] = {}


class Operator(ABC):
    """The first input is contiguous or channels-last, and the others are made contiguous."""

    reads_result = False  # whether backward does; if not, the caller may overwrite the result

    def __init__(self, name: str) -> None:
        self.name = name
        OPERATORS[name] = self

    @abstractmethod
    def allocate(self, *inputs: Any) -> list[Tensor]:
        """The result, then whatever else backward needs. All are still empty."""

    @abstractmethod
    def forward(self, outputs: Any, *inputs: Any) -> None:
        """Fills the outputs."""

    @abstractmethod
    def backward(self, d_result: Tensor, wanted: Any, outputs: Any, *inputs: Any) -> Gradients:
        """A gradient for each input, which may be None where it is not wanted."""

    def __call__(self, first: Tensor, *others: Tensor | None) -> Tensor:
        """Optional inputs come last."""
        inputs = [first, *[other.contiguous() for other in others if other is not None]]
        if torch.compiler.is_compiling():
            return _forward_op(self.name, inputs)[0]
        # An eager call is bound by the host, so it goes around torch's dispatcher.
        if torch.is_grad_enabled():
            return _EagerCall.apply(self.name, *inputs)
        return _forward(self.name, inputs)[0]


def _allocate(name: str, inputs: list[Tensor]) -> list[Tensor]:
    return OPERATORS[name].allocate(*inputs)


def _forward(name: str, inputs: list[Tensor]) -> list[Tensor]:
    outputs = _allocate(name, inputs)
    with torch.cuda.device_of(inputs[0]):  # Triton launches on the current device
        OPERATORS[name].forward(outputs, *inputs)
    return outputs


def _save(ctx: Any, name: str, inputs: list[Tensor], outputs: list[Tensor]) -> None:
    ctx.operator_name = name
    ctx.save_for_backward(*inputs, *(outputs if OPERATORS[name].reads_result else outputs[1:]))


def _backward(name: str, d_result: Tensor, wanted: list[bool], saved: list[Tensor]) -> list[Tensor]:
    """Only the gradients that are wanted."""
    operator, inputs, kept = OPERATORS[name], saved[: len(wanted)], saved[len(wanted) :]
    outputs, first = kept if operator.reads_result else [None, *kept], inputs[0]
    if operator.reads_result or first.is_contiguous():
        d_result = d_result.contiguous()
    else:
        d_result = d_result.contiguous(memory_format=torch.channels_last)
    with torch.cuda.device_of(first), torch.autocast(first.device.type, enabled=False):
        gradients = operator.backward(d_result, wanted, outputs, *inputs)
    pairs = zip(gradients, wanted, strict=False)  # an optional input may be absent
    return [gradient for gradient, is_wanted in pairs if is_wanted and gradient is not None]


def _with_gaps(gradients: list[Tensor], wanted: list[bool]) -> list[Tensor | None]:
    remaining = iter(gradients)
    return [next(remaining) if is_wanted else None for is_wanted in wanted]


class _EagerCall(Function):
    @staticmethod
    def forward(ctx: Any, name: str, *inputs: Tensor) -> Tensor:
        outputs = _forward(name, list(inputs))
        _save(ctx, name, list(inputs), outputs)
        return outputs[0]

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, d_result: Tensor) -> tuple[Tensor | None, ...]:
        wanted = ctx.needs_input_grad[1:]
        gradients = _backward(ctx.operator_name, d_result, wanted, ctx.saved_tensors)
        return None, *_with_gaps(gradients, wanted)


_forward_op = torch.library.custom_op("fambench::forward", _forward, mutates_args=())
_forward_op.register_fake(_allocate)


@torch.library.custom_op("fambench::backward", mutates_args=())
def _backward_op(
    name: str, d_result: Tensor, wanted: list[bool], saved: list[Tensor]
) -> list[Tensor]:
    """The compiler counts on results that are as the fake ones: no views, and no wider type."""
    gradients = _with_gaps(_backward(name, d_result, wanted, saved), wanted)
    return [
        gradient.to(tensor.dtype, copy=gradient._is_view())
        for gradient, tensor in zip(gradients, saved, strict=False)
        if gradient is not None
    ]


@_backward_op.register_fake
def _fake_gradients(
    _name: str, _d: Tensor, wanted: list[bool], saved: list[Tensor]
) -> list[Tensor]:
    return [torch.empty_like(saved[index]) for index, is_wanted in enumerate(wanted) if is_wanted]


def _save_traced(ctx: Any, inputs: tuple[str, list[Tensor]], output: list[Tensor]) -> None:
    _save(ctx, *inputs, output)


def _traced_backward(ctx: Any, d_outputs: list[Tensor]) -> tuple[None, Gradients]:
    wanted = ctx.needs_input_grad[1]
    gradients = _backward_op(ctx.operator_name, d_outputs[0], wanted, list(ctx.saved_tensors))
    return None, _with_gaps(gradients, wanted)


_forward_op.register_autograd(_traced_backward, setup_context=_save_traced)
