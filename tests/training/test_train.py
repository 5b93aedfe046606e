"""Whole training runs, a few steps long."""

from dataclasses import dataclass, field, replace

import numpy as np
import pytest
import torch
from fambench.training.loop import rate_at
from safetensors.torch import load
from torch import nn

from fambench import FAM, SE, BlockSpec, build_network
from fambench.data.cache import prepare
from fambench.data.splits import make_splits
from fambench.networks.spec import NetworkSpec
from fambench.records.recipe import Recipe
from fambench.tasks.lung_ct import LungCt
from fambench.training.batches import Batches
from fambench.training.checkpoint import as_safetensors
from fambench.training.sampler import sample_order
from fambench.training.train import Experiment, _curve, starting_model, train

CPU = torch.device("cpu")


@dataclass
class Checkpoints:
    start: bytes | None = None
    checkpoint_seconds: float = 1e9
    written: list = field(default_factory=list)

    def read_checkpoint(self):
        return self.start

    def write_checkpoint(self, state):
        self.written.append(state)

    def progress(self, share=None):
        pass


def experiment(block="fam", network="unet", control=None, **recipe):
    data = prepare(None, (32, 32))
    settings = Recipe(**{"width": 1 / 16, "steps": 6} | recipe)
    return Experiment(
        NetworkSpec.parse(network),
        BlockSpec.parse(block),
        settings,
        LungCt(data),
        make_splits(data)[0],
        1,
        control,
    )


def record(planned, checkpoints=None, device=CPU):
    return train(planned, device, checkpoints or Checkpoints()).record.model_copy(
        update={"seconds": 0}
    )


def test_the_paper_recipe_equals_a_plain_loop():
    planned = experiment(recipe="paper", batch=1, learning_rate=0.001, channels_last=False, steps=5)
    torch.manual_seed(1)
    model = build_network("unet", "fam", 1 / 16)
    optimiser, data, losses = torch.optim.Adam(model.parameters(), 0.001), planned.task.data, []
    for index in sample_order(planned.split.train, data.positive, 1, 5):
        image, masks, prior = (
            torch.tensor(data.plane(name)[index])[None, None]
            for name in ("image", "masks", "prior")
        )
        loss = nn.BCELoss()(model(image / 255, prior.float()).sigmoid(), (masks & 1).float())
        optimiser.zero_grad()
        loss.backward()
        optimiser.step()
        losses.append(loss.item())
    assert record(planned).losses == pytest.approx(losses, rel=2e-3)


def test_the_steady_rate_rises_holds_and_falls():
    recipe = Recipe(steps=100, learning_rate=1)
    assert [rate_at(step, recipe) for step in (0, 4, 60, 80, 99)] == [0.2, 1, 1, 0.5, 0.025]


class Noisy(nn.Module):
    """Draws from every generator, and keeps state outside its state_dict."""

    def __init__(self):
        super().__init__()
        self.register_buffer("calls", torch.zeros(()), persistent=False)
        self.unused = nn.Parameter(torch.zeros(1))

    def forward(self, x):
        self.calls += 1
        return x * (1 + 0.1 * np.random.rand() + 0.01 * self.calls.item()) + 0.01 * torch.rand_like(
            x
        )


@pytest.mark.parametrize(("block", "network"), [("fam", "pspnet"), (Noisy, "unet")])
def test_resuming_from_any_checkpoint_ends_exactly_alike(block, network):
    planned, checkpoints = experiment(block, network, steps=4), Checkpoints(checkpoint_seconds=0)
    unbroken = record(planned, checkpoints)
    assert len(checkpoints.written) == 4
    assert all(record(planned, Checkpoints(start)) == unbroken for start in checkpoints.written)
    assert record(replace(planned, seed=2)) != unbroken


def test_only_the_block_differs_between_cells():
    def wasteful():
        torch.rand(99)
        return nn.Identity()

    bare, other = (record(experiment(block, "pspnet")) for block in ("none", wasteful))
    assert (bare.losses, bare.scores) == (other.losses, other.scores)


def test_a_run_that_blows_up_is_diverged_and_has_no_score():
    found = record(experiment(lambda: nn.Threshold(1e9, float("nan"))))
    assert (found.outcome, found.scores, found.losses) == ("diverged", None, [])


def test_a_run_that_predicts_nothing_is_collapsed():
    assert record(experiment("none", steps=1, learning_rate=1e-9)).outcome == "collapsed"


def test_dead_gates_are_found():
    def gate(channels, weight):
        block = SE(channels).requires_grad_(False)
        block.mlp[0].weight.fill_(weight)  # features follow a ReLU, so none is negative
        return block

    for weight, is_dead in ((-1, True), (1, False)):
        sites = record(experiment({"spec": gate, "weight": weight})).sites
        assert [site.gate_is_dead for site in sites.values()] == [is_dead] * 9


def test_bilinear_resizing_empties_priors_that_area_keeps():
    def worst(resize):
        return max(
            site.empty_prior_share
            for site in record(experiment(prior_resize=resize, steps=1)).sites.values()
        )

    assert worst("area") == 0 < worst("bilinear")


def test_a_map_that_is_the_prior_correlates_as_the_prior_does():
    def passing_prior(channels):
        block = FAM(channels)
        block.spatial = nn.Identity()
        return block

    planned = experiment(passing_prior, steps=1)
    prior, masks = (
        planned.task.data.plane(name)[planned.split.test].ravel() for name in ("prior", "masks")
    )
    first = next(iter(record(planned).sites.values()))
    assert first.map_correlation == pytest.approx(np.corrcoef(prior.astype(float), masks & 1)[0, 1])


def test_controls_change_the_prior_alone():
    planned = experiment()
    test = torch.tensor(planned.split.test)
    plain, zero, other = (
        Batches(planned.task.data, planned.split, CPU, control)[test]
        for control in (None, "zero-prior", "other-prior")
    )
    assert all(
        torch.equal(plain[part], control[part]) for part in (0, 2) for control in (zero, other)
    )
    assert (zero[1].any(), torch.equal(other[1], plain[1])) == (False, False)
    assert torch.equal(other[1].sum((1, 2, 3)).sort().values, plain[1].sum((1, 2, 3)).sort().values)
    bare, fed = (
        starting_model(experiment("none", control=control)).eval()
        for control in (None, "prior-input")
    )
    torch.testing.assert_close(fed(*plain[:2]), bare(plain[0]))
    assert (
        record(experiment("none", control="prior-input")).losses
        != record(experiment("none")).losses
    )


def test_saved_weights_load_into_build_network():
    trained, image = train(experiment(), CPU, Checkpoints()).model, torch.rand(1, 1, 32, 32)
    fresh = build_network("unet", "fam", 1 / 16).eval()
    fresh.load_state_dict(load(as_safetensors(trained.state_dict())))
    torch.testing.assert_close(fresh(image, image), trained(image, image), atol=1e-3, rtol=0)


@pytest.mark.parametrize(
    "settings",
    [
        {"precision": "bfloat16"},
        {"channels_last": False},
        {"backend": "tuned"},
        pytest.param({"cuda_graph": True}, marks=pytest.mark.cuda),
    ],
)
def test_speed_settings_follow_the_same_course(settings, device):
    expected = record(experiment()).losses
    assert record(experiment(**settings), device=device).losses == pytest.approx(expected, rel=0.03)


@pytest.mark.cuda
def test_a_captured_graph_resumes_on_course():
    planned, checkpoints, gpu = (
        experiment(cuda_graph=True),
        Checkpoints(checkpoint_seconds=0),
        torch.device("cuda"),
    )
    unbroken = record(planned, checkpoints, gpu)
    assert record(planned, Checkpoints(checkpoints.written[2]), gpu).losses == pytest.approx(
        unbroken.losses, rel=1e-2
    )


@pytest.mark.cuda
def test_data_too_large_for_the_gpu_gives_the_same_course(monkeypatch):
    gpu = torch.device("cuda")
    expected = record(experiment(), device=gpu).losses
    monkeypatch.setattr("fambench.training.batches.MAX_GPU_SHARE", 0)
    assert record(experiment(), device=gpu).losses == pytest.approx(expected, rel=1e-2)


def test_the_curves_last_tenth_is_a_tenth_of_the_steps():
    curve = _curve(np.arange(150.0))
    assert (curve["loss_steps"][-11], curve["loss_steps"][-1]) == (135, 150)


def test_a_block_that_calls_view_trains_without_channels_last():
    class Grouped(nn.Module):
        def forward(self, x):
            groups = x.view(2 * len(x), -1, *x.shape[2:])
            return (groups * groups.mean(1, keepdim=True).sigmoid()).view(x.shape)

    found = record(experiment(Grouped))
    assert not found.recipe.channels_last
    assert found == record(experiment(Grouped, channels_last=False))
    assert record(experiment(nn.Identity)).recipe.channels_last
