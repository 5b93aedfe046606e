from copy import deepcopy

import pytest
import torch

from fambench import CBAM, FAM, use_backend
from fambench.attention.prior_input import takes_prior
from fambench.backends.switch import is_plain
from fambench.errors import InputError
from tests.backends.agreement import BLOCKS, assert_all_close, inputs_for, results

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


@pytest.mark.parametrize("block", [CBAM, FAM])
def test_tuned_still_calls_the_gates_as_modules(block):
    tuned, called = use_backend(block(8), "tuned"), []
    tuned.channel.mlp.register_forward_hook(lambda *_: called.append("mlp"))
    tuned.spatial.register_forward_hook(lambda *_: called.append("spatial"))
    tuned(*inputs_for(tuned, torch.randn(1, 8, 9, 9)))
    assert sorted(called) == ["mlp", "spatial"]
