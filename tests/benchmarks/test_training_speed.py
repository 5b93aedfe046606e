"""Training against a plain loop: decode each step, float32, usual blocks, one run at a time."""

from itertools import product
from statistics import fmean
from time import perf_counter

import cv2
import numpy as np
import pytest
import torch
from torch import nn

import fambench
from fambench.data.cache import prepare
from fambench.data.splits import make_splits
from fambench.networks.weights import steady_start
from fambench.runs.suite import load_suite
from fambench.tasks import task_for
from fambench.training.optimisers import rates
from fambench.training.sampler import sample_order
from tests.benchmarks.usual import USUAL

pytestmark = pytest.mark.target
FAST = {"precision": "bfloat16", "backend": "tuned"}


class PlainLoop:
    """Our rates, slices and order. It gets its priors for free, and does no augmentation."""

    def __init__(self, size, folder):
        self.data, self.folder = prepare(None, size), folder
        self.split = make_splits(self.data)[0]
        self.task = task_for(self.data)
        planes = [
            scale * self.data.plane(name).reshape(-1, *size).astype(float)
            for name, scale in (("image", 1), ("prior", 255), ("label", 255))
        ]
        for index, kind in product(range(len(planes[0])), range(3)):
            cv2.imwrite(folder / f"{index}-{kind}.png", planes[kind][index].round().astype("uint8"))

    def batch(self, indices):
        files = [
            [cv2.imread(self.folder / f"{i}-{kind}.png", 0) for i in indices] for kind in range(3)
        ]
        return torch.tensor(np.array(files))[:, :, None] / 255

    def train(self, network, block, recipe):
        """The model, and the seconds of each step."""
        torch.manual_seed(0)
        usual = block != "none" and {
            "spec": USUAL[block],
            "min_hidden": 4 if recipe.width < 1 else 1,
        }
        model = fambench.build_network(network, usual or "none", recipe.width)
        steady_start(model.backbone, self.task.head_bias(self.split.train))
        optimiser, seconds = torch.optim.Adam(model.parameters()), []
        order = sample_order(self.split.train, self.data.positive, 0, recipe.steps * recipe.batch)
        for step, indices in enumerate(order.reshape(recipe.steps, -1)):
            start = perf_counter()
            image, prior, lesion = self.batch(indices)
            optimiser.param_groups[0]["lr"] = rates(recipe)[step]
            optimiser.zero_grad()
            loss = nn.BCEWithLogitsLoss()(model(image, prior), lesion)
            loss.backward()
            optimiser.step()
            loss.item()
            seconds.append(perf_counter() - start)
        return model, seconds

    @torch.no_grad()
    def dsc(self, model):
        test = self.split.test
        predictions = map(self.task.predict, model.eval()(*self.batch(test)[:2]), test)
        return self.task.score(test, predictions, is_brief=True).mean("dsc")


def ours(out, **options):
    return fambench.run(only="train", device="cpu", out=out, quiet=True, **options)


def note_dsc(target, what, plain, runs):
    by_seed = runs.groupby("seed").dsc.mean()
    target(
        f"{what}: our DSC less the plain loop's",
        100 * (by_seed.mean() - plain),
        at_least=-100 * np.ptp(by_seed),
        unit="points",
    )


def test_the_quick_matrix(target, tmp_path):
    """Our time is the whole call, with starting workers, testing and writing the report."""
    suite = load_suite("quick")
    loop, dscs = PlainLoop(suite.train.size, tmp_path), {}
    start = perf_counter()
    ours(tmp_path / "all")
    middle = perf_counter()
    for network, block in product(suite.networks, suite.blocks):
        dscs[network, block] = loop.dsc(
            loop.train(network, block, suite.train.recipe_for(network, 0))[0]
        )
    target("Training the quick matrix", middle - start, unit="s")
    target(
        "Quick matrix, plain loop over ours",
        (perf_counter() - middle) / (middle - start),
        at_least=2,
        unit="x",
    )
    plain = fmean(dscs["unet", block] for block in suite.blocks)
    note_dsc(target, "The four UNets", plain, ours(tmp_path / "all", networks="unet", seeds=3).runs)


def test_a_full_width_segnet_with_fam(target, tmp_path):
    train = {
        "size": "336x376",
        "width": 1.0,
        "batch": 1,
        "steps": 6,
        "threads": torch.get_num_threads(),
    }
    recipe = load_suite("quick", {"train": train}).train.recipe_for("segnet", 0)
    plain = np.median(PlainLoop((336, 376), tmp_path).train("segnet", "fam", recipe)[1][1:])
    for name, settings, goal in (("float32", {}, -np.inf), ("bfloat16, tuned", FAST, 2)):
        runs = ours(
            tmp_path / "out",
            networks="segnet",
            settings={"blocks": ["fam"], "train": train | settings},
        ).runs
        step = runs[runs.attention == "fam"].seconds.item() / recipe.steps
        target(
            f"Full-width SegNet at 336x376, plain step over ours ({name})",
            plain / step,
            at_least=goal,
            unit="x",
        )


def test_the_fast_settings_keep_the_dsc(target, tmp_path):
    """On a narrowed SegNet, since a full-width one would take hours to train on a CPU."""
    loop, recipe = PlainLoop((64, 64), tmp_path), load_suite("quick").train.recipe_for("segnet", 0)
    runs = ours(
        tmp_path / "out", networks="segnet", seeds=3, settings={"blocks": ["fam"], "train": FAST}
    ).runs
    plain = loop.dsc(loop.train("segnet", "fam", recipe)[0])
    note_dsc(
        target, "Narrowed SegNet with FAM, bfloat16, tuned", plain, runs[runs.attention == "fam"]
    )
