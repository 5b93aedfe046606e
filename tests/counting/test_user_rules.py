"""Rules that users register, and the cost of one operator call."""

import doctest
import subprocess
import sys

import cloudpickle
import pytest
import torch
from torch import nn
from torch.utils._python_dispatch import TorchDispatchMode

from fambench import CBAM, BlockSpec, InputError, count_ops, register_rule
from fambench.counting import count, user_rules
from fambench.counting.one_call import cost_of_call
from fambench.records.counts import Cost
from tests.counting.calls import Function, counted

aten = torch.ops.aten
BLOCK_FILE = """
import torch
from fambench import register_rule

@torch.library.custom_op("block_file::smooth", mutates_args=())
def smooth(x: torch.Tensor, taps: int = 3) -> torch.Tensor:
    return x.clone()

@register_rule(smooth)
def smooth_cost(output, x, taps):
    return {"macs": taps * output.numel()}

class Smooth(torch.nn.Module):
    def forward(self, x):
        return smooth(x)
"""


@pytest.fixture(autouse=True)
def _no_rule_outlives_its_test():
    yield
    user_rules.OPERATOR_RULES.clear()


def test_a_rule_in_the_blocks_file_is_used(tmp_path):
    (tmp_path / "smooth.py").write_text(BLOCK_FILE)
    counts = counted(BlockSpec.parse(f"{tmp_path}/smooth.py:Smooth").build(4), torch.rand(4, 5))
    assert (counts.macs, counts.bytes_moved) == (3 * 20, 2 * 4 * 20)
    assert counts.user_rules == {"block_file::smooth": 1}


@pytest.mark.parametrize(
    "target",
    ["linalg_inv_ex", "aten::linalg_inv_ex", aten.linalg_inv_ex, aten.linalg_inv_ex.default],
)
def test_a_rule_for_an_operator_that_has_none(target):
    register_rule(target)(lambda _output, matrix, _check: {"macs": len(matrix) ** 3})
    assert counted(Function(torch.linalg.inv), torch.eye(3)).macs == 27


def make_opaque():
    class Opaque(nn.Module):
        def __init__(self, inner):
            super().__init__()
            self.inner = inner

        def forward(self, x, times=1):
            return self.inner(x)

    register_rule(Opaque)(lambda output, _module, _x, times=1: {"reduced": times * output.numel()})
    return Opaque


def test_a_modules_rule_replaces_all_that_runs_inside_it():
    opaque, x = make_opaque(), torch.rand(2, 5)
    counts = counted(nn.Sequential(opaque(opaque(nn.Linear(5, 3))), nn.ReLU()), x)
    assert counts.by_module["0"] == Cost(reduced=6, bytes_moved=4 * (10 + 18 + 6))
    assert (counts.macs, counts.elementwise, counts.params) == (0, 6, 18)
    assert counts.user_rules == {"Opaque": 1}
    assert count_ops(opaque(nn.ReLU()), x, times=3).operations == 30


def test_a_subclass_with_its_own_forward_does_not_inherit_the_rule():
    opaque = make_opaque()

    class Same(opaque):
        pass

    class Changed(opaque):
        def forward(self, x):
            return x.exp()

    assert counted(Same(nn.ReLU()), torch.rand(7)).reduced == 7
    assert counted(Changed(nn.ReLU()), torch.rand(7)).user_rules == {}


def test_a_modules_rule_travels_with_a_class_that_has_no_file():
    script = (
        "import pickle, sys, torch, fambench\n"
        "module = pickle.load(sys.stdin.buffer)(torch.nn.ReLU())\n"
        "print(fambench.count_ops(module, torch.rand(7)).reduced)"
    )
    pickled = cloudpickle.dumps(make_opaque())
    assert subprocess.check_output([sys.executable, "-c", script], input=pickled).strip() == b"7"


@pytest.mark.parametrize(
    ("target", "message"),
    [
        ("conv2d", "already counted"),
        ("einsum", "already counted"),
        (aten.exp, "already counted"),
        (nn.Conv2d, "already counted"),
        (CBAM, "already counted"),
        ("nowhere::nothing", "no operator"),
        ("", "no operator"),
        (nn.ReLU(), "not for a ReLU"),
    ],
)
def test_a_wrong_target_is_refused(target, message):
    with pytest.raises(InputError, match=message):
        register_rule(target)


@pytest.mark.parametrize("returned", [27, None, {"flops": 1}, {"macs": 2.5}, {"macs": -1}])
def test_a_wrong_result_is_refused(returned):
    register_rule("linalg_inv_ex")(lambda *_: returned)
    with pytest.raises(InputError, match="The rule for linalg_inv_ex returned"):
        count_ops(Function(torch.linalg.inv), torch.eye(3))


@pytest.mark.parametrize("module", [count, user_rules])
def test_the_examples_in_the_docstrings(module):
    results = doctest.testmod(module, globs={"__name__": "__main__"})
    assert (results.failed, results.attempted > 0) == (0, True)


def test_the_cost_of_one_call():
    x, weight = torch.rand(2, 5), torch.rand(3, 5)
    cost = cost_of_call(aten.linear.default, (x, weight))
    assert (cost.operations, cost.bytes_moved) == (60, 4 * (10 + 15 + 6))
    before = x.clone()
    assert cost_of_call(aten.mul_.Tensor, (x, 2)).elementwise == 10
    assert cost_of_call(aten.nonzero.default, (x,)).reduced == 10  # it needs values
    assert torch.equal(x, before)
    assert cost_of_call(aten.t.default, (x,)) == Cost()
    assert cost_of_call(aten.linalg_inv.default, (torch.eye(3),)) is None


def test_the_calls_that_a_dispatch_mode_sees_sum_to_the_count():
    costs = []

    class Watching(TorchDispatchMode):
        def __torch_dispatch__(self, func, _types, args=(), kwargs=None):
            costs.append(cost_of_call(func, args, kwargs))
            return func(*args, **(kwargs or {}))

    attend = Function(lambda x: nn.functional.scaled_dot_product_attention(x, x, x))
    rest = Function(lambda x: torch.einsum("nchw,nchv->nwv", x, x + torch.ones(6, device=x.device)))
    model, x = nn.Sequential(CBAM(16), attend, rest).eval(), torch.rand(2, 16, 6, 6)
    with torch.inference_mode(), Watching():
        model(x)
    assert Cost.sum(costs) == Cost.sum([count_ops(model, x)])
