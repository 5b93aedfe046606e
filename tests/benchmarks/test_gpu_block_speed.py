"""The Triton kernels beside the floor, torch.compile and whole networks, replayed as CUDA graphs.

The targets are set for an H100. The same code also runs on a CPU with tiny shapes and no target, so
that it stays in working order where there is no GPU.
"""

from typing import NamedTuple

import pytest
import torch

from fambench import build_network, time_calls, use_backend
from fambench.backends.switch import ran_plain
from fambench.timing.calls import module_call
from fambench.timing.ceilings import minimal_pass
from tests.benchmarks.test_block_speed import BLOCKS, IMAGE_SHAPE, PAPER_SHAPE, inputs_for, label


class Bench(NamedTuple):
    device: str
    block_shape: tuple[int, ...]
    image_shape: tuple[int, ...]
    width: float
    seconds: float
    compiler: str

    def time(self, calls):
        return time_calls(calls, self.seconds, self.device, cuda_graph=self.device == "cuda")

    def forms(self, name):
        plain = BLOCKS[name](self.block_shape[1]).to(self.device)
        compiled = torch.compile(plain, dynamic=False, backend=self.compiler)
        return {"tuned": use_backend(plain, "tuned"), "compiled": compiled, "plain": plain}

    def inputs(self, name, shape):
        return [tensor.to(self.device) for tensor in inputs_for(name, shape)]


GPU = Bench("cuda", PAPER_SHAPE, IMAGE_SHAPE, width=1, seconds=2, compiler="inductor")
TRIAL = Bench("cpu", (1, 4, 8, 8), (1, 1, 32, 32), width=1 / 16, seconds=0.01, compiler="eager")


@pytest.fixture(
    params=[
        pytest.param(GPU, id="gpu", marks=[pytest.mark.cuda, pytest.mark.target]),
        pytest.param(TRIAL, id="trial"),
    ]
)
def bench(request):
    with torch.backends.cudnn.flags(enabled=True, benchmark=True, allow_tf32=True):
        yield request.param


@pytest.fixture
def note(target, bench):
    """Notes one call's time over another's, with both times."""

    def note_ratio(what, timings, first, second, **bounds):
        ratio = timings.ratio(first, second).value
        times = " over ".join(f"{x} ({timings.median_ms(x):.3g} ms)" for x in (first, second))
        assert ratio > 0
        if bench is GPU:
            target(f"{what}, as a graph, {times}", ratio, unit="x", **bounds)

    return note_ratio


def test_fam_inference(bench, note):
    forms, inputs = bench.forms("fam"), bench.inputs("fam", bench.block_shape)
    calls = {form: module_call(module, inputs) for form, module in forms.items()}
    timings = bench.time(calls | {"floor": minimal_pass(inputs[0], "inference")})
    assert not ran_plain(forms["tuned"])
    what = f"FAM inference at {label(bench.block_shape)}"
    note(what, timings, "tuned", "floor", at_most=1.3)
    note(what, timings, "tuned", "compiled", at_most=0.5)
    note(what, timings, "plain", "floor")


@pytest.mark.parametrize("name", ["fam", "cbam"])
def test_forward_and_backward(bench, note, name):
    forms, inputs = bench.forms(name), bench.inputs(name, bench.block_shape)
    timings = bench.time(
        {form: module_call(module, inputs, "forward+backward") for form, module in forms.items()}
    )
    assert not ran_plain(forms["tuned"])
    what = f"{name.upper()} forward and backward at {label(bench.block_shape)}"
    note(what, timings, "compiled", "tuned", at_least=2)
    note(what, timings, "plain", "tuned")


@pytest.mark.parametrize("network", ["unet", "segnet"])
def test_time_that_fam_adds(bench, note, network):
    alone, plain = (
        build_network(network, attention, width=bench.width).to(bench.device)
        for attention in ("none", "fam")
    )
    tuned, inputs = use_backend(plain, "tuned"), bench.inputs("fam", bench.image_shape)
    calls = {
        "no attention": module_call(alone, inputs[:1]),
        "tuned FAM": module_call(tuned, inputs),
        "plain FAM": module_call(plain, inputs),
    }
    timings = bench.time(calls)
    assert not ran_plain(tuned)
    what = f"{network} inference at {label(bench.image_shape)}, TF32"
    note(what, timings, "tuned FAM", "no attention", at_most=1.1)
    note(what, timings, "plain FAM", "no attention")
