"""Training on a GPU. The targets are set for an H100.

The same code also runs on a CPU with tiny sizes and no target, so that it stays in working order.
"""

import subprocess
from time import perf_counter

import pytest
import torch

from fambench.data.cache import prepare
from fambench.runs.suite import load_suite
from fambench.training.replaying import choose_stepping
from fambench.training.stepper import Stepper
from fambench.training.tracks import track_for
from tests.commands import command
from tests.training.helpers import RecordingTrack, experiment

ON_A_GPU = [pytest.mark.cuda, pytest.mark.target]
DEFAULTS = {"precision": "bfloat16", "cuda_graph": True}


@pytest.fixture(params=[pytest.param("cuda", marks=ON_A_GPU), "cpu"])
def device(request):
    with torch.backends.cudnn.flags(enabled=True, deterministic=True, allow_tf32=False):
        yield torch.device(request.param)


def step_ms(experiments, device, steps):
    """The time for every run to take one step. They take turns, as in a worker."""
    runs, is_gpu = [], device.type == "cuda"
    for planned in experiments:
        track = track_for(device) if is_gpu else RecordingTrack()
        with track.in_use():
            stepper = Stepper(planned, device)
            runs.append((track, stepper, choose_stepping(stepper, track).step))
    wait = torch.cuda.synchronize if is_gpu else torch.cpu.synchronize
    wait()
    start = perf_counter()
    for _ in range(steps):
        for track, stepper, step in runs:
            with track.in_use():
                stepper.advance(step)
                track.mark()
            track.backlog()
            if not stepper.recipe.cuda_graph:  # eager runs have the card one at a time
                wait()
    wait()
    milliseconds = 1000 * (perf_counter() - start) / steps
    assert all(stepper.state.losses[:steps].gt(0).all() for _, stepper, _ in runs)
    return milliseconds


def test_a_step_of_all_quick_cells(device, target):
    suite, is_gpu = load_suite("quick"), device.type == "cuda"
    data = prepare(None, suite.train.size if is_gpu else (32, 32))
    cells = [(block, network) for network in suite.networks for block in suite.blocks]

    def measured(steps, **settings):
        experiments = [
            experiment(
                block,
                network,
                data=data,
                width=suite.train.recipe_for(network, 0).width,
                steps=max(steps, 4),
                **settings,
            )
            for block, network in (cells if is_gpu else cells[7:8])
        ]
        return step_ms(experiments, device, steps if is_gpu else 1)

    eager = measured(10)
    for backend, goal in (("plain", 20), ("tuned", 30)):
        shared = measured(100, backend=backend if is_gpu else "plain", **DEFAULTS)
        if is_gpu:
            what = f"A step of 24 cells: eager float32 ({eager:.0f} ms) over {backend} graphs"
            target(f"{what} ({shared:.1f} ms)", eager / shared, at_least=goal, unit="x")


@pytest.mark.cuda
@pytest.mark.target
def test_a_step_of_a_full_size_unet(target):
    recipe = {"width": 1, "batch": 1, "steps": 50, "backend": "tuned", "compile": True}
    planned = experiment("fam", "unet", data=prepare(None, (672, 752)), **recipe, **DEFAULTS)
    milliseconds = step_ms([planned], torch.device("cuda"), 50)
    target("A step of a full-size UNet with FAM, tuned and compiled", milliseconds, at_most=11)


@pytest.mark.cuda
@pytest.mark.target
def test_the_default_run(target, tmp_path):
    start = perf_counter()
    subprocess.run(command("run", "--device", "cuda"), cwd=tmp_path, check=True)
    target("fambench run", perf_counter() - start, at_most=90, unit="s")
