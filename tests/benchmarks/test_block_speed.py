"""The tuned blocks beside the usual, plain and compiled forms: float32, contiguous, on the CPU.

The floor is `x.sum()` and `x * 2`. Every call allocates its result, as it does in a network.

Targets are judged with freed memory kept for reuse, as in fambench's own workers. By default glibc
hands it back, and a time then depends on what ran before: such figures are noted without a target.
They favour tuned, which makes fewer temporaries and asks for huge pages from 32 MiB on.
"""

import ctypes
import platform
from collections import Counter
from contextlib import contextmanager
from functools import cache
from statistics import median

import pytest
import torch

from fambench import CBAM, FAM, SE, build_network, time_calls, use_backend
from fambench.attention.fam import ReleasedFAM
from fambench.timing.memory import peak_bytes
from tests.benchmarks.usual import USUAL, UsualReleasedFAM

pytestmark = [
    pytest.mark.target,
    pytest.mark.skipif(platform.libc_ver()[0] != "glibc", reason="sets glibc's allocator"),
]

BLOCKS = {"se": SE, "cbam": CBAM, "fam": FAM}
NETWORKS = ["fcn", "unet", "segnet", "deeplabv3plus", "pspnet", "unetplusplus"]
PAPER_SHAPE, IMAGE_SHAPE = (1, 16, 652, 752), (1, 1, 672, 752)
NOISE = 0.95  # on small maps tuned SE runs the same operators as plain, so the true ratio is 1


@contextmanager
def memory_reused():
    trim_threshold, mmap_threshold, mmap_max = -1, -3, -4  # from malloc.h
    libc = ctypes.CDLL(None)
    libc.mallopt(mmap_max, 0)
    libc.mallopt(trim_threshold, 1 << 30)
    try:
        yield
    finally:
        # glibc stops adapting its thresholds once one is set; these are where they would end up.
        libc.mallopt(mmap_max, 65_536)
        libc.mallopt(mmap_threshold, 32 << 20)
        libc.mallopt(trim_threshold, 64 << 20)
        libc.malloc_trim(0)


def label(shape):
    return "x".join(map(str, shape))


def inputs_for(name, shape):
    features = torch.randn(shape)
    return (features, torch.rand(shape[0], 1, *shape[2:])) if name == "fam" else (features,)


def tuned(name, channels):
    return use_backend(BLOCKS[name](channels), "tuned")


def fam_forms(channels):
    """The targets are set against the released form. Eq. 1 has a pass fewer, and is noted too."""
    return {
        "usual": UsualReleasedFAM(channels),
        "tuned": use_backend(ReleasedFAM(channels), "tuned"),
    }


def inference(module, inputs):
    module.eval()
    return torch.inference_mode()(lambda: module(*inputs))


def forward_and_backward(module, inputs):
    features, incoming = inputs[0].requires_grad_(), torch.randn_like(inputs[0])
    return lambda: torch.autograd.grad(module(*inputs), [features, *module.parameters()], incoming)


def floor(features):
    return lambda: (features.sum(), features * 2)


def time_over(first, second, seconds):
    timings = time_calls({"first": first, "second": second}, seconds=seconds, device="cpu")
    return timings.ratio("first", "second").value


def compare(target, what, calls, **bounds):
    """Note the first call's time over the second's, with both times."""
    timings = time_calls(calls, seconds=2.0, device="cpu")
    times = " over ".join(f"{name} ({timings.median_ms(name):.3g} ms)" for name in calls)
    target(f"{what}, {times}", timings.ratio(*calls).value, unit="x", **bounds)


@cache
def site_shapes(network):
    """How often each C x H x W reaches a site of the full-width network."""
    shapes = Counter()
    with torch.device("meta"):
        model = build_network(network).eval()
        for site in model.sites().values():
            site.register_forward_hook(lambda _, __, out: shapes.update([tuple(out.shape[1:])]))
        model(torch.zeros(IMAGE_SHAPE))
    return shapes


@pytest.mark.parametrize("shape", [PAPER_SHAPE, (1, 64, 672, 752)], ids=label)
def test_fam_inference_with_the_default_allocator(target, shape):
    """First, while the heap is small: a large one would serve every tensor without faults."""
    inputs, forms = inputs_for("fam", shape), fam_forms(shape[1])
    calls = {form: inference(module, inputs) for form, module in forms.items()}
    compare(target, f"FAM inference at {label(shape)}, glibc's defaults", calls)


@memory_reused()
def test_fam_inference(target):
    inputs, (usual, fast) = inputs_for("fam", PAPER_SHAPE), fam_forms(16).values()
    ours, what = inference(fast, inputs), f"FAM inference at {label(PAPER_SHAPE)}"
    compiled = inference(torch.compile(usual), inputs)
    compare(target, what, {"usual": inference(usual, inputs), "tuned": ours})
    compare(target, what, {"compiled usual": compiled, "tuned": ours}, at_least=2.5)
    compare(target, what, {"tuned": ours, "floor": floor(inputs[0])}, at_most=2)
    compare(target, what, {"usual": inference(usual, inputs), "floor": floor(inputs[0])})
    compare(target, what, {"usual Eq. 1": inference(USUAL["fam"](16), inputs), "tuned": ours})


@memory_reused()
def test_cbam_inference(target):
    timm_cbam = pytest.importorskip("timm.layers.cbam").CbamModule(16)
    inputs = inputs_for("cbam", PAPER_SHAPE)
    calls = {
        "compiled timm": inference(torch.compile(timm_cbam), inputs),
        "tuned": inference(tuned("cbam", 16), inputs),
    }
    compare(target, f"CBAM inference at {label(PAPER_SHAPE)}", calls, at_least=2)


@pytest.mark.parametrize(("name", "speedup"), [("cbam", 2), ("fam", 1.5)])
@memory_reused()
def test_unedited_blocks(target, name, speedup):
    inputs, usual = inputs_for(name, PAPER_SHAPE), USUAL[name](16)
    forms = {"as written": usual, "tuned": use_backend(usual, "tuned")}
    what = f"The usual {name.upper()}, unedited, at {label(PAPER_SHAPE)}"
    calls = {form: inference(module, inputs) for form, module in forms.items()}
    compare(target, f"{what}, inference", calls, at_least=speedup)
    calls = {form: forward_and_backward(module, inputs) for form, module in forms.items()}
    compare(target, f"{what}, forward and backward", calls, at_least=NOISE)


@pytest.mark.parametrize("name", ["fam", "cbam"])
@memory_reused()
def test_forward_and_backward(target, name):
    inputs = inputs_for(name, PAPER_SHAPE)
    forms = {"usual": USUAL[name](16), "tuned": tuned(name, 16)}
    calls = {form: forward_and_backward(module, inputs) for form, module in forms.items()}
    what = f"{name.upper()} forward and backward at {label(PAPER_SHAPE)}"
    compare(target, what, calls, at_least=3)
    share = peak_bytes(calls["tuned"], "cpu") / peak_bytes(calls["usual"], "cpu")
    target(f"{what}, tuned peak memory over usual", share, at_most=1, unit="x")


@pytest.mark.parametrize("batch", [1, 8])
@pytest.mark.parametrize("name", BLOCKS)
@memory_reused()
def test_site_shapes(target, name, batch):
    shapes = sorted({(batch, *shape) for network in NETWORKS for shape in site_shapes(network)})
    speedups, over_floor = {}, {}
    for shape in shapes:
        inputs, plain = inputs_for(name, shape), BLOCKS[name](shape[1])
        ours = inference(use_backend(plain, "tuned"), inputs)
        speedups[shape] = time_over(inference(plain, inputs), ours, seconds=0.6)
        if inputs[0].nbytes > 4e6:
            over_floor[shape] = time_over(ours, floor(inputs[0]), seconds=0.6)

    what = f"{name.upper()} inference at batch {batch}"
    worst, timed = min(speedups, key=speedups.get), f"{len(shapes)} site shapes"
    target(f"{what}, plain over tuned, median of {timed}", median(speedups.values()), unit="x")
    target(f"{what}, plain over tuned, worst ({label(worst)})", speedups[worst], NOISE, unit="x")
    worst, timed = max(over_floor, key=over_floor.get), f"{len(over_floor)} shapes over 4 MB"
    target(f"{what}, tuned over floor, median of {timed}", median(over_floor.values()), unit="x")
    what = f"{what}, tuned over floor, worst ({label(worst)})"
    target(what, over_floor[worst], at_most=2, unit="x")


@cache
def fam_site_ms(shape):
    inputs = inputs_for("fam", (1, *shape))
    forms = fam_forms(shape[0]) | {"Eq. 1": USUAL["fam"](shape[0])}
    calls = {form: inference(module, inputs) for form, module in forms.items()}
    timings = time_calls(calls, seconds=0.5, device="cpu")
    return {form: timings.median_ms(form) for form in calls}


@pytest.mark.parametrize("network", NETWORKS)
@memory_reused()
def test_time_that_fam_adds(target, network):
    """Neither side includes resizing the prior, which the network does once for each size."""
    usual, ours, by_equation = (
        sum(count * fam_site_ms(shape)[form] for shape, count in site_shapes(network).items())
        for form in ("usual", "tuned", "Eq. 1")
    )
    what = f"FAM alone, summed over {network}'s site shapes at {label(IMAGE_SHAPE)}"
    times = f"tuned ({ours:.3g} ms) over usual ({usual:.3g} ms)"
    target(f"{what}, {times}", ours / usual, at_most=0.25, unit="x")
    target(f"{what}, tuned over the usual Eq. 1", ours / by_equation, unit="x")


@pytest.mark.parametrize("name", BLOCKS)
@memory_reused()
def test_shapes_that_the_kernels_were_not_tuned_on(target, name):
    speedups = {}
    for shape in (1, 3, 1080, 1920), (2, 96, 113, 227), (16, 40, 56, 56), (1, 2048, 33, 33):
        for layout in torch.contiguous_format, torch.channels_last:
            for dtype in torch.float32, torch.bfloat16:
                inputs = [x.to(dtype, memory_format=layout) for x in inputs_for(name, shape)]
                plain = BLOCKS[name](shape[1]).to(dtype)
                calls = [inference(form, inputs) for form in (plain, use_backend(plain, "tuned"))]
                speedups[f"{label(shape)}, {layout}, {dtype}"] = time_over(*calls, seconds=0.5)
    what, worst = (
        f"{name.upper()} at other shapes, plain over tuned",
        min(speedups, key=speedups.get),
    )
    target(f"{what}, median", median(speedups.values()), unit="x")
    target(f"{what}, worst ({worst})", speedups[worst], at_least=NOISE, unit="x")


@pytest.mark.parametrize("name", BLOCKS)
@memory_reused()
def test_training_at_the_short_suites_shapes(target, name):
    threads, speedups = torch.get_num_threads(), []
    torch.set_num_threads(1)
    try:
        for shape in (4, 8, 64, 64), (4, 16, 32, 32), (4, 32, 16, 16), (4, 64, 4, 4):
            for layout in torch.contiguous_format, torch.channels_last:
                inputs = [x.contiguous(memory_format=layout) for x in inputs_for(name, shape)]
                plain = BLOCKS[name](shape[1])
                forms = plain, use_backend(plain, "tuned")
                speedups.append(time_over(*[forward_and_backward(m, inputs) for m in forms], 0.25))
    finally:
        torch.set_num_threads(threads)
    what = f"{name.upper()} forward and backward on one thread, 4x8x64x64 to 4x64x4x4, both layouts"
    target(f"{what}, plain over tuned, best", max(speedups), unit="x")
    target(f"{what}, plain over tuned, worst", min(speedups), at_least=NOISE, unit="x")
