import inspect

import pytest
import torch
import torch.nn.functional as F
from hypothesis import given
from hypothesis import strategies as st
from torch import nn
from torch.utils.checkpoint import checkpoint

from fambench import FAM, use_backend
from fambench.backends.advice import slow_spellings, with_advice
from fambench.backends.rewrites.table import REWRITES
from fambench.backends.switch import is_plain, ran_plain
from fambench.errors import InputError
from tests.backends.agreement import LAYOUTS, assert_all_close, inputs_for, results
from tests.benchmarks.usual import USUAL, UsualCBAM

TAPS = torch.linspace(-1, 1, 49, dtype=torch.float64).view(1, 1, 7, 7)
shapes = st.tuples(st.integers(1, 2), st.integers(2, 20), st.integers(2, 9), st.integers(2, 9))


class Calls(nn.Module):
    def __init__(self, function):
        super().__init__()
        self.function = function

    def forward(self, x):
        return self.function(x)


def overwrites_both_afterwards(x):
    x = x + 1
    peak, _ = torch.max(x, dim=1, keepdim=True)
    return x.mul_(2) + peak.add_(1)


def overwrites_the_original(x):
    x = x + 1
    product = x.exp() * x.clone()
    return product + x.relu_()


def checkpoints_a_function(x):
    return checkpoint(lambda y: y.max(1)[0].exp(), x, use_reentrant=False)


SLOW = {
    "max-pooling-to-one-pixel": [
        nn.AdaptiveMaxPool2d(1),
        lambda x: F.adaptive_max_pool2d(x, (1, 1)).add_(1),
        lambda x: F.adaptive_max_pool2d(x[0], 1),
        lambda x: F.adaptive_max_pool1d(x.flatten(2), 1),
        lambda x: F.adaptive_max_pool3d(x[None], output_size=1),
        lambda x: F.max_pool2d(x, (x.size(2), x.size(3)), stride=x.shape[2:]),
    ],
    "average-pooling-to-one-pixel": [
        nn.AdaptiveAvgPool2d(1),
        lambda x: F.adaptive_avg_pool1d(x.flatten(2), 1),
        lambda x: F.avg_pool2d(x, x.shape[2:], x.shape[2:]),
    ],
    "max-with-unused-indices": [
        lambda x: x.max(1, keepdim=True).values,
        lambda x: torch.max(x, -3)[0].view(-1),
        lambda x: x.flatten(2).max(dim=2)[0],
    ],
    "one-channel-convolution": [lambda x: F.conv2d(x[:, :1], TAPS.to(x), padding="same")],
    "needless-copy": [
        lambda x: x + x.clone(),
        lambda x: x - x[:, :, :1, :1].contiguous().repeat(1, 1, x.size(2), x.size(3)),
    ],
    "needless-layout-change": [lambda x: x[..., ::2].mT.contiguous().mean(2)],
}
INNOCENT = [
    nn.AdaptiveMaxPool2d(2),
    nn.AdaptiveMaxPool2d((1, None)),
    lambda x: F.adaptive_max_pool2d(x, 1, return_indices=True)[0],
    lambda x: F.max_pool2d(x, x.shape[2:], 1, padding=1),
    lambda x: F.avg_pool2d(x, x.shape[2:], divisor_override=2),
    lambda x: x.gather(1, x.max(1, keepdim=True)[1]),
    lambda x: x.max(x.flip(1))[0] + x.max(),
    lambda x: F.conv2d(x[:, :1], TAPS.to(x), stride=2, padding=3),
    lambda x: x.clone().relu_(),
    lambda x: x.repeat(1, 2, 1, 1) + 1,
    lambda x: x.mT.contiguous().view(-1),
    overwrites_the_original,
    checkpoints_a_function,
]


def test_every_rewrite_has_examples():
    assert set(SLOW) == set(REWRITES)


@pytest.mark.parametrize(("name", "function"), [(n, f) for n in SLOW for f in SLOW[n]])
@given(shape=shapes, layout=st.sampled_from(["contiguous", "channels_last"]))
def test_a_rewrite_keeps_the_result_its_layout_and_its_gradient(name, function, shape, layout):
    torch.manual_seed(0)
    plain, x = Calls(function), LAYOUTS[layout](torch.randn(shape, dtype=torch.float64))
    assert [found.rewrite.name for found in slow_spellings(plain, x)] == [name]
    advised, expected = with_advice(plain, name), results(plain, [x])
    for twin in advised, use_backend(plain, "tuned"):
        actual = results(twin, [x])
        assert_all_close(actual, expected, 1e-12)
        for memory_format in torch.contiguous_format, torch.channels_last:
            ours, theirs = (
                y[0].is_contiguous(memory_format=memory_format) for y in (actual, expected)
            )
            assert ours == theirs
    assert not ran_plain(advised)


@pytest.mark.parametrize("function", INNOCENT)
def test_other_calls_run_as_written(function):
    plain, x = Calls(function), torch.randn(2, 3, 5, 6, requires_grad=True)
    tuned = use_backend(plain, "tuned")
    ours, theirs = tuned(x), plain(x)
    assert torch.equal(ours, theirs)
    assert torch.equal(*(torch.autograd.grad(y.sum(), x)[0] for y in (ours, theirs)))
    assert ran_plain(tuned)
    assert slow_spellings(plain, x) == []


def test_the_input_and_result_of_max_may_still_be_overwritten():
    plain, x = Calls(overwrites_both_afterwards), torch.randn(2, 3, 5, 6)
    tuned = use_backend(plain, "tuned")
    assert_all_close(results(tuned, [x]), results(plain, [x]), 1e-6)
    assert not ran_plain(tuned)


@pytest.mark.parametrize("name", ["cbam", "fam"])
def test_the_usual_blocks_are_tuned_unedited(name, device):
    plain = USUAL[name](12, min_hidden=4).to(device)
    inputs = inputs_for(plain, torch.randn(2, 12, 9, 11, device=device))
    tuned = use_backend(plain, "tuned")
    assert_all_close(results(tuned, inputs), results(plain, inputs), 2e-4)
    assert not ran_plain(tuned)
    assert is_plain(use_backend(tuned, "plain"))


def test_a_checkpointed_block_is_rewritten_alike_both_times():
    plain, x = UsualCBAM(4), torch.randn(1, 4, 5, 6, requires_grad=True)
    outputs = checkpoint(use_backend(plain, "tuned"), x, use_reentrant=False), plain(x)
    torch.testing.assert_close(*(torch.autograd.grad(y.sum(), x) for y in outputs))


@pytest.mark.parametrize(
    "function", [lambda x: x.max(1)[0].flatten()[0], lambda x: F.adaptive_max_pool2d(x, 1)[0, 0]]
)
def test_tied_maxima_share_the_gradient_that_one_of_them_had(function):
    x = torch.ones(1, 2, 1, 2, requires_grad=True)
    forms = Calls(function), use_backend(Calls(function), "tuned")
    theirs, ours = (torch.autograd.grad(form(x).sum(), x)[0] for form in forms)
    assert theirs[theirs != 0].tolist() == [1]
    assert ours[ours != 0].tolist() == [0.5, 0.5]


def test_a_block_to_which_nothing_applies_is_watched_once():
    watched = []
    tuned = use_backend(
        Calls(lambda x: watched.append(torch.overrides.has_torch_function([x]))), "tuned"
    )
    for _ in range(3):
        tuned(torch.ones(2))
    assert watched == [True, False, False]
    assert ran_plain(tuned)
    assert not is_plain(tuned)  # another call might yet meet a slow spelling


def test_an_error_ends_the_watching():
    x = torch.ones(2)
    with pytest.raises(IndexError, match="out of range"):
        use_backend(Calls(lambda x: x.max(3)[0]), "tuned")(x)
    assert not torch.overrides.has_torch_function([x])


def test_an_unedited_block_compiles_as_one_graph():
    plain, x = UsualCBAM(4), torch.randn(1, 4, 5, 6)
    compiled = torch.compile(use_backend(plain, "tuned"), fullgraph=True, backend="eager")
    torch.testing.assert_close(compiled(x), plain(x))


def test_each_slow_spelling_is_traced_to_its_line():
    block = UsualCBAM(4)
    found = slow_spellings(nn.Sequential(block, block), torch.randn(1, 4, 5, 6))
    source = inspect.getsource(inspect.getmodule(block)).splitlines()
    expected = [
        ("average-pooling-to-one-pixel", "pool(x)"),
        ("max-pooling-to-one-pixel", "pool(x)"),
        ("max-with-unused-indices", "x.max(1"),
        ("one-channel-convolution", "self.conv(maps)"),
    ]
    for spelling, (name, text) in zip(found, expected, strict=True):
        assert (spelling.rewrite.name, spelling.calls) == (name, 2)
        assert spelling.file == inspect.getfile(UsualCBAM)
        assert text in source[spelling.line - 1]


@pytest.mark.parametrize(
    ("names", "remaining"),
    [
        (["max-with-unused-indices"], {"aten::adaptive_max_pool2d"}),
        (["max-pooling-to-one-pixel"], {"aten::max"}),
        ([], set()),
    ],
)
def test_advice_is_followed_one_piece_at_a_time_or_all_at_once(names, remaining):
    twin = with_advice(UsualCBAM(4), *names)
    with torch.profiler.profile(acc_events=True) as profile:
        twin(torch.randn(1, 4, 5, 6))
    operators = {event.name for event in profile.events()}
    assert operators & {"aten::max", "aten::adaptive_max_pool2d"} == remaining
    assert "aten::amax" in operators


def test_an_unknown_rewrite_is_refused():
    with pytest.raises(InputError, match="needless-copy"):
        with_advice(FAM(4), "copy")
