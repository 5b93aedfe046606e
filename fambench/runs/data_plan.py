"""The plan for data other than lung CT, derived from the data as nnU-Net derives its own.

It gives defaults, which a user's suite and options override.
"""

from collections.abc import Callable
from math import ceil, floor, log2, log10, prod

from fambench.measures import forecasts
from fambench.measures.lineup import Lineup
from fambench.measures.planner import bare
from fambench.records.base import Size
from fambench.records.data import DataSummary
from fambench.records.suite import Suite
from fambench.runs.suite import Settings
from fambench.tasks.task import Task

# By device, and then by the number of sides.
PATCH_PIXELS = {"cpu": {2: 96 * 96, 3: 32 * 48 * 32}, "cuda": {2: 256 * 256, 3: 128**3}}
PATCH_MULTIPLE = {2: 16, 3: 8}
UNET_WIDTH = {"cpu": 0.125, "cuda": 0.5}
CLASSIFIED_PIXELS = {"cpu": 2**16, "cuda": 2**21}  # in a batch
RATE, PRETRAINED_RATE = 0.005, 0.0005
LEAST_STEPS, MOST_STEPS = 20, 250_000


def plan_for(task: Task, device: str, resolve: Callable[[Settings], Suite]) -> Settings:
    """`resolve` gives the suite with these defaults, and with the user's own settings over them."""
    data, signature = task.data.summary, task.signature
    train: Settings = {"size": None, "learning_rate": RATE, "epochs": None, "steps": LEAST_STEPS}
    if signature.is_dense:
        patch = patch_for(data, device)
        train |= {"patch": patch, "batch": 8 if data.dims == 2 else 2, "width": UNET_WIDTH[device]}
    else:
        batch = 2 ** floor(log2(max(1, CLASSIFIED_PIXELS[device] / prod(data.size))))
        train |= {"patch": None, "batch": min(128, max(8, batch)), "width": 1.0}
    plan: Settings = {"networks": ["unet" if signature.is_dense else "resnet20"], "train": train}

    suite = resolve(plan)
    settings, size = suite.train, suite.train.patch or data.largest_size
    image = (1, data.channels, *size)
    scale = {"network_shape": image, "network_width": settings.width}
    plan |= {
        "count": scale | {"audit": False},
        "time": scale | {"sites": False, "throughput_batch": settings.batch},
        "block_shape": (settings.batch, 16, *size),
    }
    train["per_network"] = {}
    for network in Lineup.of(suite).networks:
        found = bare(network, (settings.batch, *image[1:]), settings.width, signature)
        steps = settings.run_seconds / forecasts.step_seconds(found.counts, device, settings)
        rate = PRETRAINED_RATE if found.is_pretrained else RATE
        train["per_network"][network.name] = {"steps": _rounded(steps), "learning_rate": rate}
    return plan


def patch_for(data: DataSummary, device: str) -> Size:
    """The whole of a typical sample if that fits; else its longest sides are shortened in turn."""
    multiple, most = PATCH_MULTIPLE[data.dims], PATCH_PIXELS[device][data.dims]
    sides = [ceil(side / multiple) * multiple for side in data.size]
    while prod(sides) > most:
        # Padding goes first, and then the side that is longest.
        padded = [axis for axis, side in enumerate(sides) if side > max(multiple, data.size[axis])]
        sides[max(padded or range(len(sides)), key=sides.__getitem__)] -= multiple
    return tuple(sides)


def _rounded(steps: float) -> int:
    steps = min(MOST_STEPS, max(LEAST_STEPS, steps))
    return int(round(steps, 1 - floor(log10(steps))))
