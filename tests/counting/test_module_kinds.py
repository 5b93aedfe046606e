"""Lazy, parallel, compiled, scripted, traced and exported modules, and flex_attention."""

import pytest
import torch
import torch.nn.functional as F
from torch import nn
from torch.nn.attention.flex_attention import create_block_mask, flex_attention
from torch.nn.parameter import is_lazy

from fambench import InputError, count_ops
from fambench.counting.footprint import footprint_of
from fambench.counting.peers import count_with_peers
from tests.counting.calls import Function, arithmetic, counted

pytestmark = pytest.mark.filterwarnings(
    "ignore:.*torch.jit", "ignore:flex_attention called", "ignore:.*LeafSpec"
)
X = torch.rand(2, 8, 16, 16)
CONV_MACS = 2 * 4 * 256 * 72


class Small(nn.Module):
    def __init__(self):
        super().__init__()
        layers = nn.Conv2d(8, 4, 3, padding=1), nn.BatchNorm2d(4), nn.Dropout(), nn.GroupNorm(2, 4)
        self.layers = nn.ModuleList(layers)
        self.calls = 0

    def forward(self, x):
        self.calls += 1
        for layer in self.layers:
            x = layer(x)
        return x * F.layer_norm(x, [16]).softmax(1)


def exported(module):
    return torch.export.export(module, (X,)).module()


def decomposed(module):
    return torch.export.export(module, (X,)).run_decompositions().module()


def traced(module):
    return torch.jit.trace(module, X, check_trace=False)


def scripted(module):
    return torch.jit.script(module)


def compiled(module):
    return torch.compile(module, backend=lambda *_: pytest.fail("it was compiled"))


def as_on_two_gpus(module):
    parallel = nn.DataParallel(module)
    parallel.device_ids = [0, 1]
    return parallel


@pytest.mark.parametrize(
    "wrap", [scripted, traced, exported, decomposed, compiled, nn.DataParallel, as_on_two_gpus]
)
def test_a_wrapped_module_costs_what_the_module_does(wrap):
    expected, wrapped = arithmetic(Small(), X), wrap(Small().eval())
    for module in wrapped, nn.Sequential(nn.Identity(), wrapped):
        counts = counted(module, X)
        assert (counts.macs, counts.elementwise, counts.reduced) == expected
        assert (counts.macs, counts.params, counts.counted_on) == (CONV_MACS, 308, "shapes")


def test_a_distributed_module_is_counted_without_its_other_ranks():
    fake_group = pytest.importorskip("torch.testing._internal.distributed.fake_pg")
    torch.distributed.init_process_group("fake", rank=0, world_size=2, store=fake_group.FakeStore())
    try:
        parallel = nn.parallel.DistributedDataParallel(Small(), init_sync=False)
        assert arithmetic(parallel, X) == arithmetic(Small(), X)
    finally:
        torch.distributed.destroy_process_group()


def test_a_scripted_part_is_charged_under_its_own_name():
    counts = counted(nn.Sequential(nn.Conv2d(8, 4, 3, padding=1), scripted(nn.ReLU())), X)
    assert (counts.macs, counts.by_module["1"].elementwise) == (CONV_MACS, 2048)


@pytest.mark.parametrize("wrap", [scripted, traced, exported])
def test_a_graph_is_left_as_it_was(wrap):
    graph = wrap(Small().eval())
    expected, weights = graph(X), [id(weight) for weight in list(graph.parameters())]
    functions, hooks = (F.relu, torch.matmul), list(graph._forward_hooks)
    count_with_peers(graph, [X], count_ops(graph, X))
    assert (F.relu, torch.matmul) == functions
    assert torch.equal(graph(X), expected)
    assert [id(weight) for weight in graph.parameters()] == weights
    assert list(graph._forward_hooks) == hooks


def test_a_scripted_module_is_counted_in_eval_mode_and_keeps_its_own_state():
    graph = scripted(nn.Sequential(Small()))
    assert arithmetic(graph, X) == arithmetic(Small(), X)
    footprint_of(graph, [X])
    assert all(part.training for part in graph.modules())
    assert next(graph.children()).calls == 0


@pytest.mark.parametrize("wrap", [traced, exported, decomposed])
def test_a_graph_fixed_in_training_mode_is_refused(wrap):
    with pytest.raises(InputError, match=r"Call \.eval\(\) before"):
        count_ops(wrap(Small()), X)


def test_training_mode_is_no_obstacle_where_it_changes_nothing():
    assert counted(exported(nn.Conv2d(8, 4, 3, padding=1)), X).macs == CONV_MACS


def test_what_cannot_be_counted_is_refused_with_the_fix():
    with pytest.raises(InputError, match="before it is frozen"):
        count_ops(torch.jit.freeze(scripted(Small().eval())), X)
    with pytest.raises(InputError, match=r"call \.module\(\)"):
        count_ops(torch.export.export(nn.ReLU(), (X,)), X)


@pytest.mark.parametrize("needs_values", [False, True])
def test_a_lazy_module_is_counted_and_stays_lazy(needs_values):
    last = Function(lambda x: x * x.max().item()) if needs_values else nn.Identity()
    lazy = nn.Sequential(nn.LazyConv2d(4, 3, padding=1), nn.LazyBatchNorm2d(), last)
    shaped = nn.Sequential(nn.Conv2d(8, 4, 3, padding=1), nn.BatchNorm2d(4), last)
    counts = count_ops(lazy, X)
    assert counts == count_ops(shaped, X)
    assert (counts.macs, counts.params) == (CONV_MACS, 300)
    assert count_with_peers(lazy, [X], counts) == count_with_peers(shaped, [X], counts)
    assert [type(layer) for layer in lazy[:2]] == [nn.LazyConv2d, nn.LazyBatchNorm2d]
    assert all(map(is_lazy, lazy.parameters()))
    lazy(torch.rand(2, 5, 4, 4))
    assert (type(lazy[0]), lazy[0].weight.shape) == (nn.Conv2d, (4, 5, 3, 3))
    assert not lazy[0]._forward_pre_hooks


def test_a_lazy_layer_that_never_runs_is_named():
    module = Function(torch.relu)
    module.spare = nn.LazyLinear(3)
    with pytest.raises(InputError, match=r"spare\.weight"):
        count_ops(module, X)


@pytest.mark.parametrize("attend", [flex_attention, compiled(flex_attention)])
def test_flex_attention_is_counted_as_other_attention_is(attend):
    q = torch.rand(1, 2, 16, 16)
    flex = counted(lambda q: attend(q, q, q), q)
    usual = counted(lambda q: F.scaled_dot_product_attention(q, q, q), q)
    assert (flex.macs, flex.counted_on) == (16_384, "shapes")
    assert {name: flex.by_operator[name] for name in usual.by_operator} == usual.by_operator


def test_flex_attention_is_charged_for_its_functions_and_keeps_its_values():
    q, slopes, outputs = torch.rand(1, 2, 16, 16), torch.rand(2), []
    mask = create_block_mask(lambda _b, _h, i, j: i >= j, None, None, 16, 16, "cpu")

    def attend(q):
        shared = q[:, :1]
        tilted = lambda score, _b, head, _i, _j: score.tanh() * slopes[head]  # noqa: E731
        return flex_attention(q, shared, shared, tilted, mask, enable_gqa=True)

    counts = counted(lambda q: outputs.append(attend(q).tolist()), q)
    charged = {name: counts.by_operator[name].elementwise for name in ("tanh", "ge", "where")}
    assert (counts.macs, charged) == (16_384, {"tanh": 512, "ge": 256, "where": 512})
    with torch.compiler.set_stance("force_eager"):
        torch.testing.assert_close(torch.tensor(outputs[0]), attend(q))


def test_the_footprint_of_flex_attention_holds_its_scores():
    q = torch.empty(1, 1, 10**6, 16, device="meta")
    assert footprint_of(Function(lambda q: flex_attention(q, q, q)), [q]).peak_bytes > 4 * 10**12


def test_a_condition_is_charged_for_the_branch_that_runs():
    def choose(x):
        return torch.cond(x[0, 0] > 0, lambda x: x @ x, torch.neg, (x,))

    assert arithmetic(choose, torch.ones(3, 3)) == (27, 1, 0)
    assert arithmetic(choose, -torch.ones(3, 3)) == (0, 1 + 9, 0)


def test_a_loop_whose_body_is_hidden_makes_a_lower_bound():
    def repeat(x):
        start = torch.zeros((), dtype=torch.int64)
        return torch.while_loop(lambda i, _: i < 3, lambda i, x: (i + 1, x @ x), (start, x))

    assert count_ops(Function(repeat), torch.eye(3)).unknown == {"higher_order::while_loop": 1}
