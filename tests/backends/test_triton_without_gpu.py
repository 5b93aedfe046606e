"""Triton's interpreter shows that the kernels are right, and its compiler that a GPU takes them."""

import os
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest
import torch

from fambench import CBAM, FAM, use_backend
from fambench.training.stepper import Stepper
from fambench.training.watching import watch
from tests.backends.agreement import inputs_for
from tests.backends.triton_setup import OverPrimitives, treat_the_cpu_as_a_gpu
from tests.training.helpers import CPU, RecordingTrack, experiment

triton = pytest.importorskip("triton")


def test_the_kernels_in_the_interpreter():
    """Triton chooses the interpreter when a kernel is defined, so this needs its own process."""
    tests = Path(__file__).with_name("test_triton_kernels.py")
    command = [sys.executable, "-m", "pytest", "-q", "-m", "not cuda", tests]
    settings = {"TRITON_INTERPRET": "1", "CUDA_VISIBLE_DEVICES": ""}
    done = subprocess.run(command, env=os.environ | settings, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    assert "skipped" not in done.stdout


@pytest.fixture
def binaries(monkeypatch):
    """Each launch compiles for an H100, as it would there, and stops short of running."""
    from triton.backends.compiler import GPUTarget

    h100 = SimpleNamespace(
        get_current_device=lambda: "h100",
        get_current_stream=lambda _: 0,
        get_current_target=lambda: GPUTarget("cuda", 90, 32),
    )
    run, compiled = triton.JITFunction.run, {}

    def compile_only(kernel, *arguments, **options):
        binary = run(kernel, *arguments, **options | {"warmup": True})
        compiled[kernel.__name__] = binary.asm["cubin"]

    treat_the_cpu_as_a_gpu(monkeypatch)
    monkeypatch.setattr(triton.runtime.driver, "_active", h100)
    monkeypatch.setattr(triton.JITFunction, "run", compile_only)
    return compiled


def test_every_kernel_compiles_for_an_h100(binaries):
    """Triton makes a constant of any size that is 1, so that shape is other code."""
    for block, shape, dtype, layout in [
        (FAM, (1, 16, 40, 48), torch.float32, torch.contiguous_format),
        (CBAM, (2, 32, 5, 7), torch.bfloat16, torch.channels_last),
        (OverPrimitives, (1, 1, 1, 1), torch.float16, torch.contiguous_format),
    ]:
        tuned = use_backend(block(shape[1], min_hidden=1).to(dtype), "tuned")
        features = torch.rand(shape).to(dtype, memory_format=layout).requires_grad_()
        tuned(*inputs_for(tuned, features)).sum().backward()
    assert set(binaries) == {
        *("pool_pixels", "squeeze", "pool_channels", "excite", "apply_gates", "convolve"),
        *("gate_gradients", "feature_gradients", "map_gradients", "tap_gradients"),
    }
    assert all(binary.startswith(b"\x7fELF") for binary in binaries.values())


@pytest.mark.parametrize("block", ["se", "cbam", "fam"])
def test_the_kernels_do_not_keep_a_training_step_from_being_a_graph(block, monkeypatch):
    launched = []
    treat_the_cpu_as_a_gpu(monkeypatch)
    monkeypatch.setattr(triton.JITFunction, "run", lambda kernel, *_, **__: launched.append(kernel))
    stepper = Stepper(experiment(block, backend="tuned", precision="bfloat16"), CPU)
    assert watch(stepper, RecordingTrack()).obstacle is None
    assert launched
