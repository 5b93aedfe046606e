"""Recurrent layers and cells, as their equations are written in torch's documentation."""

from collections.abc import Sequence
from dataclasses import dataclass
from math import prod
from typing import Any

from torch import Tensor

from fambench.counting.rules.products import matrix_product
from fambench.counting.rules.table import Fields, rule


@dataclass(frozen=True)
class Unit:
    """What one hidden unit does in one step, beside its matrix products and biases."""

    elementwise: int
    sigmoids: int = 0
    relus: int = 0


UNITS = {
    # Four gates of a sum and an activation each; c = f * c + i * g; h = o * tanh(c).
    "lstm": Unit(elementwise=8 + 3 + 2, sigmoids=3),
    # Two such gates; n = tanh(a + r * b); h = n + z * (h - n).
    "gru": Unit(elementwise=4 + 3 + 3, sigmoids=2),
    "rnn_tanh": Unit(elementwise=2),
    "rnn_relu": Unit(elementwise=2, relus=1),
}


def _steps(unit: Unit, x: Tensor, state: Any, weights: Sequence[Tensor | None]) -> Fields:
    """Every weight is used once for each step of each sequence."""
    steps = prod(x.shape[:-1])
    given = [weight for weight in weights if weight is not None]
    macs = steps * sum(weight.numel() for weight in given if weight.ndim == 2)
    bias_sums = steps * sum(weight.numel() for weight in given if weight.ndim == 1)
    # An LSTM's second state has its hidden size even where the first is projected. A layer's
    # state has a first axis for its layers and directions, which a cell's lacks.
    hidden = state if isinstance(state, Tensor) else state[1]
    unit_steps = steps * prod(hidden.shape[:-2]) * hidden.shape[-1]
    return matrix_product(macs, bias_sums + unit.elementwise * unit_steps) | {
        "sigmoid_flops": 4 * unit.sigmoids * unit_steps,
        "relu_flops": unit.relus * unit_steps,
    }


def _register(name: str, unit: Unit) -> None:
    @rule(name)
    def layers(_out: Tensor, x: Tensor, *rest: Any) -> Fields:
        is_packed = not isinstance(rest[2], bool)  # then the batch sizes come first
        state, weights = rest[1:3] if is_packed else rest[:2]
        return _steps(unit, x, state, weights)

    @rule(f"{name}_cell")
    def cell(_out: Tensor, x: Tensor, state: Any, *weights: Tensor | None) -> Fields:
        return _steps(unit, x, state, weights)


for _name, _unit in UNITS.items():
    _register(_name, _unit)
