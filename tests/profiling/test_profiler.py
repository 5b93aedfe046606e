"""Real modules under the profiler. Savings come from made-up timings, so that they repeat."""

import linecache
import threading

import pytest
import torch
from torch import nn

from fambench import CBAM, build_network
from fambench.backends.rewrites.table import AVERAGE_POOLING
from fambench.profiling.advice import AS_WRITTEN, Adviser
from fambench.profiling.places import Places
from fambench.profiling.profiler import Profiler
from fambench.profiling.uses import Use
from fambench.records.profile import Profile, ProfileRow
from fambench.records.timing import Timings, Workload
from tests.benchmarks.usual import UsualCBAM

SHAPE = (2, 16, 12, 10)
ELEMENTS, PIXELS = 2 * 16 * 120, 2 * 120
BACKWARD = "forward+backward"


def profiled(module, shape=SHAPE, device="cpu", advises=False, sites=None, **workload):
    inputs, workload = [torch.rand(shape, device=device)], Workload(shape=shape, **workload)
    profiler = Profiler(module.to(device), inputs, workload, 0.005, sites=sites or {})
    return profiler.profile(advises)


def rows_named(profile, title):
    return [row for row in profile.rows if row.title == title]


def test_rows_have_their_line_module_and_work(device):
    profile = profiled(UsualCBAM(16), device=device)
    assert sum(row.time_ms for row in profile.rows) == pytest.approx(profile.time_ms)
    (pool,) = rows_named(profile, "adaptive_max_pool2d")
    assert pool.place.module == "channel.pools.1" and "pool(x)" in pool.place.code
    file, number = pool.place.line.split(":")
    source = UsualCBAM.forward.__code__.co_filename
    assert file == "usual.py" and linecache.getline(source, int(number)).strip() == pool.place.code
    assert (pool.calls, pool.operations, pool.bytes_moved) == (1, ELEMENTS, 4 * (ELEMENTS + 32))
    convolutions = {row.place.module: row for row in rows_named(profile, "conv2d")}
    assert convolutions["conv"].operations == PIXELS * (2 * 2 * 49 + 1)
    assert convolutions["channel.mlp.0"].calls == 2


def test_backward_rows_have_the_line_of_their_forward_operator(device):
    profile = profiled(UsualCBAM(16), device=device, mode=BACKWARD)
    for name in ("mul", "max", "conv2d", "adaptive_max_pool2d"):
        forward, backward = (rows_named(profile, title) for title in (name, f"{name} (backward)"))
        assert forward and {row.place for row in forward} == {row.place for row in backward}
    convolutions = {row.place.module: row for row in rows_named(profile, "conv2d (backward)")}
    assert convolutions["conv"].operations == PIXELS * (2 * 2 * 2 * 49 + 1)


def test_a_products_backward_is_counted_although_its_views_differ_when_watched():
    product = Block(lambda x: x.flatten(2).mT @ x.flatten(2))
    (row,) = rows_named(profiled(product, (2, 16, 20, 20), mode=BACKWARD), "matmul (backward)")
    assert row.operations == 2 * 2 * (2 * 400 * 400 * 16)


def test_a_tuned_block_keeps_its_whole_block_kernel():
    profile = profiled(CBAM(16), backend="tuned")
    assert not {"sigmoid", "linear", "conv2d"} & {row.operator for row in profile.rows}
    plain = profiled(CBAM(16))
    assert profile.least_work[0] == sum(row.operations or 0 for row in plain.rows)


class Doubling(torch.autograd.Function):
    @staticmethod
    def forward(_, x):
        return torch.from_numpy(2 * x.detach().numpy())


class Block(nn.Module):
    def __init__(self, function):
        super().__init__()
        self.function = function

    def forward(self, x):
        return self.function(x)


def test_work_that_torch_cannot_see_is_not_counted_as_none():
    (row,) = rows_named(profiled(Block(lambda x: Doubling.apply(x))), "Doubling")
    assert (row.operations, row.bytes_moved) == (None, None)


def test_in_a_network_each_row_of_a_block_has_its_site():
    network = build_network("unet", "se", width=0.0625)
    profile = profiled(network, (1, 1, 32, 32), sites=network.sites())
    assert {row.place.site for row in rows_named(profile, "sigmoid")} == set(network.sites())
    assert {row.place.site for row in rows_named(profile, "batch_norm")} == {None}


def test_a_block_that_cannot_be_copied_is_profiled_without_advice():
    block = Block(lambda x: x * x.max(1, keepdim=True)[0])
    block.lock = threading.Lock()
    profile = profiled(block, advises=True)
    assert rows_named(profile, "max") and not profile.spellings
    assert profile.remarks[0].startswith("No other spelling could be timed")


@pytest.mark.parametrize(
    ("function", "cause"),
    [
        (lambda x: x / x.max().item(), "item()"),
        (lambda x: x if x.sum() > 0 else -x, "a tensor as a condition"),
        (lambda x: x * float(x.cpu().sum()), "cpu()"),
        (lambda x: x + x[x > 0.5].sum(), "a boolean mask"),
        (lambda x: x + len(torch.where(x > 0.5)[0]), "where() without values"),
        (lambda x: x * torch.rand(1, device=x.device).item(), "item()"),
        (lambda x: x + 1 if torch.rand(1) < 2 else x, None),
        (lambda x: torch.where(x > 0.5, x, x[:, [0]]), None),
    ],
)
def test_what_would_wait_for_a_gpu(function, cause):
    waits = profiled(Block(function), advises=True).waits
    line = f"test_profiler.py:{function.__code__.co_firstlineno}"
    found = [(wait.cause, wait.place.line, wait.waited_ms) for wait in waits]
    assert found == ([(cause, line, None)] if cause else [])


@pytest.mark.cuda
def test_a_gpu_gives_the_length_of_a_wait():
    (wait,) = profiled(Block(lambda x: x / x.max().item()), device="cuda", advises=True).waits
    assert wait.cause == "item" and wait.waited_ms > 0 and "item()" in wait.place.code


def advised(module, features, times, mode="inference"):
    """`times` has the samples of each form, which repeat. The block as written takes 10 ms."""

    def time(calls, rounds):
        samples = {name: (times.get(name, [10]) * rounds)[:rounds] for name in calls}
        assert AS_WRITTEN in calls and all(call() for call in calls.values())
        return Timings(device="cpu", wall_ms=samples)

    spellings, edited = Adviser([Use(module, [features])], mode, Places(module), time).advice()
    return {each.name: each for each in spellings}, edited


def test_only_a_clear_saving_is_advised_and_edits_are_timed_together():
    times = {
        "max-with-unused-indices": [6],
        "max-pooling-to-one-pixel": [9],
        "average-pooling-to-one-pixel": [8, 11],
        "one-channel-convolution": [7],
        "edited": [5.5],
    }
    found, edited = advised(UsualCBAM(16), torch.rand(SHAPE), times)
    saved = {name: each.saving.saved_ms.value for name, each in found.items() if each.saves}
    assert saved == {
        "max-with-unused-indices": 4,
        "one-channel-convolution": 3,
        "max-pooling-to-one-pixel": 1,
    }
    assert (edited.before_ms, edited.after_ms) == (10, 5.5)
    assert not found["one-channel-convolution"].is_edit


def test_advice_goes_to_the_one_convolution_of_a_line_that_is_slow():
    layers = nn.Sequential(nn.Conv2d(16, 2, 1), nn.Conv2d(2, 1, 7, padding=3))
    block = Block(layers)
    found, _ = advised(block, torch.rand(SHAPE), {"one-channel-convolution": [5]})
    rows = rows_named(profiled(block), "conv2d")
    covered = {row.place.module: found["one-channel-convolution"].covers(row) for row in rows}
    assert covered == {"function.0": False, "function.1": True}


def test_a_form_with_other_results_is_not_timed(monkeypatch):
    wrong = {nn.functional.adaptive_avg_pool2d: lambda _, x, size: x.amin((2, 3), keepdim=True)}
    monkeypatch.setattr(
        "fambench.backends.rewrites.watching._by_function",
        lambda names: {key: (AVERAGE_POOLING, value) for key, value in wrong.items()},
    )
    times = {AVERAGE_POOLING.name: [1]}
    found, edited = advised(Block(nn.AdaptiveAvgPool2d(1)), torch.rand(SHAPE), times)
    assert (found[AVERAGE_POOLING.name].saving, edited) == (None, None)


@pytest.mark.parametrize(("make", "agree"), [(torch.randn, True), (torch.ones, False)])
def test_gradients_differ_only_at_tied_maxima(make, agree):
    name, block = "max-pooling-to-one-pixel", Block(nn.AdaptiveMaxPool3d(1))
    found, _ = advised(block, make(1, 2, 3, 4, 5), {name: [5]}, BACKWARD)
    assert found[name].saves and found[name].gradients_agree is agree
    assert "amax((2, 3, 4)" in found[name].advice


@pytest.mark.parametrize(("slow_ms", "after_ms", "marked"), [(6, 5, 1), (4, 7, 0), (6, 10, 0)])
def test_mostly_a_slow_spelling_needs_half_the_time_and_a_saving(slow_ms, after_ms, marked):
    name = "max-pooling-to-one-pixel"
    found, edited = advised(Block(nn.AdaptiveMaxPool2d(1)), torch.rand(SHAPE), {name: [after_ms]})
    (place,) = found[name].places
    rows = [
        ProfileRow(operator="adaptive_max_pool2d", place=place, time_ms=slow_ms),
        ProfileRow(operator="mul", place=place, time_ms=10 - slow_ms),
    ]
    profile = Profile(
        shape=SHAPE, time_ms=10, profiled_ms=10, rows=rows, spellings=[found[name]], edited=edited
    )
    assert profile.is_mostly_slow_spelling == bool(marked)
