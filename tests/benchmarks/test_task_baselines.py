"""Networks without attention on real data, against a short loop written by hand for each task."""

from time import perf_counter

import numpy as np
import pytest
import torch
from monai.losses import DiceCELoss
from timm.models.resnet import BasicBlock
from torch import nn
from torch.nn import functional

import fambench
from fambench.data.cache import prepare
from fambench.records.data import Reading
from fambench.training.stepper import Stepper
from tests.training.helpers import CPU, experiment

pytestmark = pytest.mark.target
# The patch, the batch, the steps, and the score that such a loop reaches in them.
PLAIN = {
    "hippocampus": ((32, 48, 32), 2, 800, 0.88),
    "chasedb1": ((96, 96), 8, 1500, 0.73),
    "cwfid": ((96, 96), 8, 1500, 0.68),
    "cifar10": (None, 64, 600, 0.55),
}


class PlainUNet(nn.Module):
    def __init__(self, dims, inputs, classes, widths):
        super().__init__()
        conv, norm, up = (
            getattr(nn, f"{kind}{dims}d") for kind in ("Conv", "BatchNorm", "ConvTranspose")
        )

        def stage(before, after):
            pairs = ((before, after), (after, after))
            return nn.Sequential(
                *(m for pair in pairs for m in (conv(*pair, 3, 1, 1), norm(after), nn.ReLU()))
            )

        self.pool = getattr(nn, f"MaxPool{dims}d")(2)
        self.down = nn.ModuleList(map(stage, [inputs, *widths[:-1]], widths))
        self.ups = nn.ModuleList(up(2 * width, width, 2, 2) for width in widths[-2::-1])
        self.up = nn.ModuleList(stage(2 * width, width) for width in widths[-2::-1])
        self.head = conv(widths[0], classes, 1)

    def forward(self, x):
        skips = []
        for stage in self.down:
            skips.append(stage(self.pool(skips[-1]) if skips else x))
        x = skips.pop()
        for up, stage in zip(self.ups, self.up, strict=True):
            x = stage(torch.cat([up(x), skips.pop()], 1))
        return self.head(x)


def plain_resnet20():
    layers, before = [nn.Conv2d(3, 16, 3, 1, 1), nn.BatchNorm2d(16), nn.ReLU()], 16
    for width in 3 * [16] + 3 * [32] + 3 * [64]:
        shortcut = nn.Conv2d(before, width, 1, 2) if width > before else None
        layers.append(BasicBlock(before, width, width // before, shortcut))
        before = width
    return nn.Sequential(*layers, nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(64, 10))


def plain_seconds(summary, patch, batch, steps):
    """The steps alone, on one thread. Its batch is ready-made, which flatters it."""
    if patch:
        classes = summary.classes
        model = PlainUNet(
            summary.dims, summary.channels, classes, [8, 16, 32, 64][: 6 - len(patch)]
        )
        loss = DiceCELoss(to_onehot_y=True, softmax=True)
        labels = torch.randint(classes, (batch, 1, *patch))
    else:
        model, loss, labels = plain_resnet20(), functional.cross_entropy, torch.randint(10, [batch])
    images = torch.randn(batch, summary.channels, *(patch or summary.size))
    optimiser, start = torch.optim.AdamW(model.parameters(), 0.005), perf_counter()
    for _ in range(steps):
        optimiser.zero_grad()
        loss(model(images), labels).backward()
        optimiser.step()
    return perf_counter() - start


@pytest.fixture(autouse=True)
def _one_thread():
    before = torch.get_num_threads()
    torch.set_num_threads(1)
    yield
    torch.set_num_threads(before)


def baseline(real_data, name, out, **train):
    path, reading = real_data[name]
    settings = {"blocks": ["none"], "data": reading, "train": train | {"budgets": [1]}}
    options = {"only": "train", "device": "cpu", "jobs": 1, "out": out, "quiet": True}
    return fambench.run(data=path, settings=settings, **options)


@pytest.mark.parametrize("name", PLAIN)
def test_score_and_time(name, real_data, target, tmp_path):
    patch, batch, steps, score = PLAIN[name]
    run = baseline(real_data, name, tmp_path, steps=steps, batch=batch, seeds=3)
    (row,) = run.summary.itertuples()
    target(f"{name}, SD over three seeds", row.score_sd)
    target(
        f"{name}, score in {steps} steps", row.score, at_least=round(score - 2 * row.score_sd, 3)
    )
    plain = plain_seconds(run.results.data, patch, batch, steps)
    ours = run.runs.seconds.median()
    target(f"{name}, a plain loop's time over our {ours:.0f} s", plain / ours, at_least=1, unit="x")


def test_a_unet_of_the_quick_suites_size(real_data, target, tmp_path):
    train = {"steps": 1000, "folds": 3, "networks": ["unet"]}
    score = baseline(real_data, "covid20-128", tmp_path, **train).summary.score.item()
    target("covid20-128, DSC of a UNet at 64x64 in 1,000 steps", score, at_least=0.5)


@pytest.mark.parametrize("name", ["covid20-128", *PLAIN])
def test_what_augmentation_adds_to_a_step(name, real_data, target):
    path, reading = real_data[name]
    patch, batch, *_ = PLAIN.get(name, (None, 4))
    data = prepare(path, None if name in PLAIN else (64, 64), Reading(**reading))
    network, width = ("resnet20", 1) if name == "cifar10" else ("unet", 0.125)
    recipe = {"width": width, "patch": patch, "batch": batch, "steps": 100}
    steppers = [
        Stepper(experiment("none", network, data=data, augment=augment, **recipe), CPU)
        for augment in (False, True)
    ]

    def seconds(stepper):
        start = perf_counter()
        stepper.advance(stepper.step)
        return perf_counter() - start

    without, with_it = np.array([list(map(seconds, steppers)) for _ in range(100)]).T
    added = 100 * (np.median(with_it / without) - 1)
    target(f"{name}, what augmentation adds to a step", added, at_most=10, unit="%")
