"""Each operator that torch has is counted, or there is a reason why it is not."""

from contextlib import suppress
from fnmatch import fnmatchcase

import pytest
import torch
from torch import nn

from fambench import count_ops
from fambench.counting.charging import is_counted
from fambench.counting.operators import name_of, overloads_of
from fambench.counting.rules.copies import NO_WORK
from fambench.counting.rules.reasons import NOT_KNOWN, REASONS, SPARSE_OR_NESTED, reason_for
from fambench.counting.rules.table import RULES
from tests.counting.calls import Function

NEWEST_WALKED = (2, 14)
TORCH = tuple(map(int, torch.__version__.split(".")[:2]))


@pytest.fixture(scope="module")
def operators():
    with suppress(ImportError):
        import torchvision  # noqa: F401  (it adds its operators to the list)
    found = []
    for full_name in torch._C._dispatch_get_all_op_names():
        namespace, _, rest = full_name.partition("::")
        packet, _, overload = rest.partition(".")
        if namespace in ("aten", "torchvision"):
            packet = getattr(getattr(torch.ops, namespace), packet)
            found.append(getattr(packet, overload or "default"))
    assert len(found) > 3000
    return found


@pytest.mark.xfail(TORCH > NEWEST_WALKED, reason="its new operators are counted as unknown")
def test_each_has_a_rule_or_a_reason(operators):
    uncounted = {name_of(each) for each in operators if not is_counted(each)}
    assert sorted(name for name in uncounted if reason_for(name) == NOT_KNOWN) == []


def test_the_operators_of_a_decomposed_graph_all_have_rules(operators):
    core = [each for each in operators if torch.Tag.core in each.tags]
    assert len(core) > 150
    assert [each for each in core if not is_counted(each) and "backward" not in each.name()] == []


@pytest.mark.skipif(TORCH != NEWEST_WALKED, reason="other versions lack some of the names")
def test_no_name_in_the_tables_is_misspelt(operators):
    pytest.importorskip("torchvision")
    named = [*RULES, *NO_WORK]
    assert [name for name in named if not overloads_of(name) + overloads_of(f"{name}_")] == []
    uncounted = {name_of(each) for each in operators if not is_counted(each)}
    patterns = " ".join(REASONS.values()).split()
    unused = [each for each in patterns if not any(fnmatchcase(name, each) for name in uncounted)]
    assert unused == ["quantized::*", "higher_order::*"]


def test_an_operator_without_a_rule_is_named_with_its_reason():
    counts = count_ops(Function(torch.linalg.inv), torch.eye(3))
    assert (counts.unknown, counts.is_lower_bound) == ({"linalg_inv_ex": 1}, True)
    assert "inverts a matrix" in counts.unknown_reasons["linalg_inv_ex"]


@pytest.mark.filterwarnings("ignore:Sparse CSR")
@pytest.mark.parametrize("sparse", [torch.Tensor.to_sparse, torch.Tensor.to_sparse_csr])
def test_a_sparse_product_is_not_charged_as_a_dense_one(sparse):
    counts = count_ops(Function(torch.mm), sparse(torch.eye(5)), torch.rand(5, 5))
    assert (counts.macs, counts.unknown_reasons) == (0, {"mm": SPARSE_OR_NESTED})


def test_work_in_numpy_makes_the_count_a_lower_bound():
    squared = Function(lambda x: torch.from_numpy(x.numpy() ** 2))
    counts = count_ops(nn.Sequential(nn.ReLU(), squared), torch.rand(5))
    assert (counts.elementwise, counts.unknown) == (5, {"work outside torch": 1})
