import pickle
from copy import deepcopy

import pytest
import torch
from torch import nn

from fambench import CBAM, FAM, use_backend
from fambench.attention.primitives import MeanMaxPool
from fambench.attention.prior_input import takes_prior
from fambench.backends.switch import is_plain, ran_plain
from fambench.errors import InputError
from tests.backends.agreement import BLOCKS, assert_all_close, inputs_for, results
from tests.benchmarks.usual import UsualCBAM

backends = pytest.mark.parametrize("backend", ["tuned", "compiled"])


@backends
@pytest.mark.parametrize("block", BLOCKS)
def test_shares_weights_and_leaves_the_original_alone(block, backend):
    plain = block(8)
    classes = [type(part) for part in plain.modules()]
    twin = use_backend(plain, backend)
    assert list(twin.state_dict()) == list(plain.state_dict())
    assert all(a is b for a, b in zip(twin.parameters(), plain.parameters(), strict=True))
    assert takes_prior(twin) == takes_prior(plain)
    assert not is_plain(twin)
    assert is_plain(plain)
    assert [type(part) for part in plain.modules()] == classes


@backends
def test_switches_back_to_plain(backend):
    plain = FAM(8)
    twin = use_backend(plain, backend)
    back = use_backend(twin, "plain")
    assert is_plain(back)
    assert not is_plain(twin)
    assert list(map(type, back.modules())) == list(map(type, plain.modules()))


def test_an_unknown_backend_is_refused():
    with pytest.raises(InputError, match="tuned"):
        use_backend(FAM(8), "fast")


@pytest.fixture
def graphs(monkeypatch):
    """What torch.compile traced. It runs as traced, so that no C++ compiler is needed."""
    traced, real_compile = [], torch.compile

    def record(graph, _inputs):
        traced.append(graph)
        return graph

    monkeypatch.setattr(torch, "compile", lambda f, **how: real_compile(f, backend=record, **how))
    torch.compiler.reset()
    return traced


def test_compiled_runs_as_one_graph_and_matches_plain(graphs):
    plain = FAM(8)
    inputs = inputs_for(plain, torch.randn(2, 8, 9, 9))
    assert_all_close(results(use_backend(plain, "compiled"), inputs), results(plain, inputs), 1e-6)
    assert len(graphs) == 2  # inference and training


@backends
@pytest.mark.usefixtures("graphs")
def test_a_deep_copy_keeps_the_backend_and_runs_on_its_own_weights(backend):
    plain, features = CBAM(8), torch.randn(1, 8, 9, 9)
    expected = plain(features)
    copy = deepcopy(use_backend(plain, backend))
    for weight in plain.parameters():
        torch.nn.init.zeros_(weight)
    assert not is_plain(copy)
    torch.testing.assert_close(copy(features), expected)


def test_a_pickled_twin_keeps_its_backend():
    plain, features = CBAM(8), torch.randn(1, 8, 9, 9)
    copy = pickle.loads(pickle.dumps(use_backend(plain, "tuned")))
    torch.testing.assert_close(copy(features), plain(features))
    assert not ran_plain(copy)


@pytest.mark.usefixtures("graphs")
def test_tuned_compiles_without_a_break_on_a_cpu():
    plain, features = CBAM(8), torch.randn(1, 8, 9, 9)
    compiled = torch.compile(use_backend(plain, "tuned"), fullgraph=True)
    torch.testing.assert_close(compiled(features), plain(features))


@pytest.mark.parametrize("block", BLOCKS)
def test_a_hook_on_any_part_sees_what_it_sees_in_plain(block):
    def seen_by_hook(module, name):
        seen = []
        with module.get_submodule(name).register_forward_hook(lambda *call: seen.append(call[2])):
            module(*inputs)
        return seen

    plain = block(8)
    tuned, inputs = use_backend(plain, "tuned"), inputs_for(plain, torch.randn(1, 8, 9, 9))
    with torch.no_grad():
        for name, _ in plain.named_modules():
            torch.testing.assert_close(seen_by_hook(tuned, name), seen_by_hook(plain, name))


def test_a_hook_on_all_modules_is_called_for_each():
    plain, called = CBAM(8), set()
    tuned = use_backend(plain, "tuned")
    with nn.modules.module.register_module_forward_hook(lambda part, *_: called.add(part)):
        torch.no_grad()(tuned)(torch.randn(1, 8, 9, 9))
    assert called == set(tuned.modules())


class HalvedFAM(FAM):
    def channel_gate(self, features):
        return self.channel(features) / 2


EDITS = {
    "subclass": lambda block: setattr(block, "__class__", HalvedFAM),
    "activation": lambda block: block.spatial.add_module("1", nn.Tanh()),
    "extra layer": lambda block: block.channel.mlp.append(nn.Tanh()),
    "bias": lambda block: setattr(block.channel.mlp[2], "bias", nn.Parameter(torch.ones(8))),
    "no bias": lambda block: setattr(block.spatial[0], "bias", None),
    "padding": lambda block: setattr(block.spatial[0], "padding_mode", "reflect"),
    "forward": lambda block: setattr(block.spatial[1], "forward", torch.tanh),
    "method": lambda block: setattr(block, "channel_gate", lambda x: x.mean((2, 3))),
    "parametrized": lambda block: nn.utils.parametrizations.weight_norm(block.spatial[0]),
}


@pytest.mark.parametrize("edit", EDITS.values(), ids=EDITS)
@torch.no_grad()
def test_an_edited_block_computes_what_it_says(edit):
    plain = FAM(8)
    edited_later, inputs = use_backend(plain, "tuned"), inputs_for(plain, torch.randn(1, 8, 9, 9))
    edit(plain)
    edit(edited_later)
    for tuned in use_backend(plain, "tuned"), edited_later:
        torch.testing.assert_close(tuned(*inputs), plain(*inputs))


def test_what_is_not_a_flat_map_runs_plain():
    tuned, volume = use_backend(MeanMaxPool(), "tuned"), torch.rand(2, 3, 4, 5, 6)
    torch.testing.assert_close(tuned(volume), MeanMaxPool()(volume), rtol=0, atol=0)
    assert ran_plain(tuned)


@pytest.mark.parametrize("block", [CBAM, UsualCBAM])
def test_torch_func_sees_the_plain_block(block):
    plain, batches = block(8), torch.randn(3, 1, 8, 9, 9)
    ours, theirs = (torch.vmap(form)(batches) for form in (use_backend(plain, "tuned"), plain))
    assert torch.equal(ours, theirs)
