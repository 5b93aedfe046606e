"""Whole training runs, a few steps long."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from monai.losses import DiceCELoss
from safetensors.torch import load
from torch import nn

from fambench import FAM, SE, InputError, build_network
from fambench.networks.weights import steady_start
from fambench.records.recipe import Recipe
from fambench.training.checkpoint import as_safetensors
from fambench.training.losses import LossSpec
from fambench.training.optimisers import rates
from fambench.training.sampler import sample_order
from fambench.training.train import _curve
from fambench.training.windows import Windows
from tests.training.helpers import CPU, Checkpoints, experiment, finished, record


def plain_losses(planned, optimiser_of, loss_of):
    torch.manual_seed(1)
    model, data, losses = build_network("unet", "fam", 1 / 16), planned.task.data, []
    optimiser = optimiser_of(list(model.parameters()))
    for index in sample_order(planned.split.train, data.positive, 1, planned.recipe.steps):
        image, label, prior = (
            torch.tensor(data.sample(name, index)[..., 0])[None, None].float()
            for name in ("image", "label", "prior")
        )
        loss = loss_of(model(image / 255, prior), label)
        optimiser.zero_grad()
        loss.backward()
        optimiser.step()
        losses.append(loss.item())
    return losses


def decaying(weights):
    return [
        {"params": [w for w in weights if w.ndim > 1], "weight_decay": 0.5},
        {"params": [w for w in weights if w.ndim < 2], "weight_decay": 0},
    ]


@pytest.mark.parametrize(
    ("keys", "optimiser_of", "loss_of"),
    [
        ({}, lambda w: torch.optim.Adam(w, 0.001), lambda x, y: nn.BCELoss()(x.sigmoid(), y)),
        (
            {"optimizer": "adamw", "weight_decay": 0.5, "loss": "dice+cross-entropy"},
            lambda w: torch.optim.AdamW(decaying(w), 0.001),
            DiceCELoss(sigmoid=True, batch=True, smooth_nr=1, smooth_dr=1),
        ),
        (
            {"optimizer": "sgd", "weight_decay": 0.5},
            lambda w: torch.optim.SGD(decaying(w), 0.001, 0.9, nesterov=True),
            nn.BCEWithLogitsLoss(),
        ),
    ],
)
def test_the_paper_recipe_and_changes_to_it_equal_a_plain_loop(keys, optimiser_of, loss_of):
    planned = experiment(
        recipe="paper", batch=1, learning_rate=0.001, channels_last=False, steps=5, **keys
    )
    assert record(planned).losses == pytest.approx(
        plain_losses(planned, optimiser_of, loss_of), rel=2e-3
    )


def test_a_recipe_is_only_a_set_of_keys():
    steady = Recipe(recipe="steady").model_dump(exclude={"recipe"})
    assert (steady["loss"], steady["augment"], steady["optimizer"]) == ("cross-entropy", (), "adam")
    assert Recipe(**steady).model_dump(exclude={"recipe"}) == steady
    assert (
        Recipe(recipe="steady", augment=True).augment
        == Recipe().augment
        != Recipe(augment=False).augment
    )


@pytest.mark.parametrize(
    ("schedule", "expected"),
    [
        ("trapezoid", [0.2, 1, 0.5, 0.025]),
        ("cosine", [0.2, 0.5, 0.0955, 0.00025]),
        ("poly", [0.2, 0.536, 0.235, 0.0158]),
    ],
)
def test_rates_rise_and_fall(schedule, expected):
    found = rates(Recipe(steps=100, learning_rate=1, schedule=schedule))
    assert found[[0, 50, 80, 99]] == pytest.approx(expected, rel=0.02)


def test_a_users_loss_is_trained_on():
    planned = experiment(loss="cross-entropy")
    for own in (
        "torch.nn:BCEWithLogitsLoss",
        "torch.nn.functional:binary_cross_entropy_with_logits",
    ):
        found = record(replace(planned, own_loss=LossSpec.parse(own)))
        assert found.losses == pytest.approx(record(planned).losses, rel=1e-3)
    with pytest.raises(InputError, match="Did you mean 'dice'"):
        LossSpec.parse("dyce")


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
    prior, label = (
        planned.task.data.plane(name).reshape(-1, 32 * 32)[planned.split.test].ravel()
        for name in ("prior", "label")
    )
    first = next(iter(record(planned).sites.values()))
    assert first.map_correlation == pytest.approx(np.corrcoef(prior.astype(float), label)[0, 1])


def test_controls_change_the_prior_alone():
    planned = experiment()
    plain, zero, other = (
        Windows(planned.task.data, planned.split, CPU, control).whole(planned.split.test)
        for control in (None, "zero-prior", "other-prior")
    )
    assert all(
        torch.equal(plain[part], control[part]) for part in (0, 2) for control in (zero, other)
    )
    assert (zero.prior.any(), torch.equal(other.prior, plain.prior)) == (False, False)
    assert torch.equal(*(each.prior.sum((1, 2, 3)).sort().values for each in (other, plain)))
    bare, fed = (
        experiment("none", control=control).starting_model().eval()
        for control in (None, "prior-input")
    )
    torch.testing.assert_close(fed(*plain[:2]), bare(plain.image))
    assert (
        record(experiment("none", control="prior-input")).losses
        != record(experiment("none")).losses
    )


def test_validation_scores_are_kept_and_change_nothing():
    planned = experiment("se", "pspnet", steps=10)
    watched = replace(planned, split=replace(planned.split, validation=planned.split.test))
    plain, found = record(planned), record(watched)
    assert list(found.validation) == [2, 4, 6, 8, 10]
    assert (found.losses, found.scores) == (plain.losses, plain.scores)
    assert found.validation[10] == found.scores.mean("dsc")


def test_saved_weights_load_into_build_network():
    trained, image = finished(experiment()).model, torch.rand(1, 1, 32, 32)
    fresh = build_network("unet", "fam", 1 / 16).eval()
    fresh.load_state_dict(load(as_safetensors(trained.state_dict())))
    torch.testing.assert_close(fresh(image, image), trained.eval()(image, image), atol=1e-3, rtol=0)


@pytest.mark.parametrize(
    "settings",
    [
        {"precision": "bfloat16"},
        {"channels_last": False},
        {"backend": "tuned"},
    ],
)
def test_speed_settings_follow_the_same_course(settings, device):
    expected = record(experiment()).losses
    assert record(experiment(**settings), device=device).losses == pytest.approx(expected, rel=0.03)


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


def test_a_block_that_takes_a_root_trains_at_the_end_of_a_residual_branch():
    class Contrast(nn.Module):
        def forward(self, x):
            return x * x.var((2, 3), keepdim=True).sqrt().sigmoid()

    model = build_network("resnet20", Contrast, 0.25)
    steady_start(model.backbone, 0.0)
    model(torch.rand(2, model.backbone.input_channels, 16, 16)).sum().backward()
    assert all(weight.grad.isfinite().all() for weight in model.parameters())
