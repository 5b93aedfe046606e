"""What the bytecode says will become of a result. These tests need no torch."""

import sys

import pytest

from fambench.backends.rewrites.lookahead import Fate, fate_of_result

ONLY_VALUES, UNKNOWN = Fate(only_first_is_used=True), Fate()


class StoppedError(Exception):
    pass


class Probe:
    def max(self, *_, **__):
        raise StoppedError(fate_of_result(sys._getframe(1), "max"))


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        ("return x.max(1).values", ONLY_VALUES),
        ("return x.max(dim=1, keepdim=True)[0]", ONLY_VALUES),
        ("return (x\n .max(1))[0]", ONLY_VALUES),
        ("return x.max(*[1])[0]", ONLY_VALUES),
        ("peak, _ = x.max(1); return peak", ONLY_VALUES),
        ("both = x.max(1); return both[0] + both.values", ONLY_VALUES),
        ("return x.max(1)[1]", UNKNOWN),
        ("return x.max(1)", UNKNOWN),
        ("return x.max(1).indices", Fate(next_method="indices")),
        ("peak, where = x.max(1); return peak, where", UNKNOWN),
        ("peak, where = x.max(1); return lambda: where", UNKNOWN),
        ("peak, y.where = x.max(1)", UNKNOWN),
        ("both = x.max(1); return both[0], both[1]", UNKNOWN),
        ("both = x.max(1); return y(both)", UNKNOWN),
        ("both = x.max(1); return eval('both')", UNKNOWN),
        ("peak, where = x.max(1); return locals()", UNKNOWN),
        ("return y(x.max(1))[0]", UNKNOWN),
        ("return list(map(x.max, [1]))[0]", UNKNOWN),
        ("return x.max(1)[0 if y else 1]", UNKNOWN),
        ("for _ in 1, 2:\n  y = y and where\n  peak, where = x.max(1)", UNKNOWN),
        ("return y * x.max()", Fate(next_operator="*", is_right_operand=True)),
        ("y *= x.max()", Fate(next_operator="*=", is_right_operand=True)),
        ("z = x.max(); return y + z", Fate(next_operator="+", is_right_operand=True)),
        ("z = x.max(); return y + z, z", UNKNOWN),
        ("return x.max() + y", Fate(next_operator="+")),
        ("return x.max() + y(x)", UNKNOWN),
        ("return x.max().mean(1)", Fate(next_method="mean")),
    ],
)
def test_the_fate_of_a_result(body, expected):
    scope = {}
    exec(f"def forward(x, y):\n {body}", scope)
    with pytest.raises(StoppedError) as stopped:
        scope["forward"](Probe(), 0)
    assert stopped.value.args[0] == expected
