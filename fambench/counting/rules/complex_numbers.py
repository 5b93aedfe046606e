"""Counts are of real numbers. Rules count elements, and this converts where those are complex."""

from typing import Any

from torch import Tensor

from fambench.counting.rules.table import Fields, rule

REAL_MACS_IN_A_COMPLEX_ONE = 4
PRODUCT_FIELDS = {"macs", "conv_flops", "linear_flops", "paper_rule_macs"}
ALREADY_REAL = {"_fft_c2c", "_fft_r2c", "_fft_c2r", "polar"}


@rule("polar")
def polar(out: Tensor, *_: Any) -> Fields:
    """A cosine, a sine and two products."""
    return {"elementwise": 4 * out.numel()}


def in_real_numbers(fields: Fields, name: str, arguments: list[Any]) -> Fields:
    """`fields` is what the rule gave for a call with a complex input or output."""
    if name in ALREADY_REAL:
        return fields
    converted = {field: count * _real_steps(name, arguments) for field, count in fields.items()}
    if "macs" in fields:
        for field in PRODUCT_FIELDS.intersection(fields):
            converted[field] = REAL_MACS_IN_A_COMPLEX_ONE * fields[field]
    return converted


def _real_steps(name: str, arguments: list[Any]) -> int:
    """One for each part of the number, unless the textbook formula mixes the parts."""
    if name == "mul" and all(map(_is_complex, arguments)):
        return 6  # (ac - bd) + (ad + bc)i
    if name == "div" and _is_complex(arguments[1]):
        # The product with the conjugate, then c * c + d * d, and two divisions.
        return (6 if _is_complex(arguments[0]) else 2) + 3 + 2
    if name == "abs":
        return 4  # sqrt(a * a + b * b)
    if name == "angle":
        return 1  # atan2(b, a)
    return 2


def _is_complex(value: Any) -> bool:
    return value.is_complex() if isinstance(value, Tensor) else isinstance(value, complex)
