"""`attach`, for users' own loops."""

import io
from copy import deepcopy

import pytest
import torch
from torch import nn

from fambench import InputError, attach, build_network
from fambench.networks.spec import NetworkSpec
from tests.networks.small import VIT, Doubling, ResidualBlock, TwoLevels, conv, parameters, residual

CASES = {
    "residual": (residual, 1, {}),
    "skips": (TwoLevels, 1, {"sites": "skips"}),
    "replaced": (residual, 1, {"replace": ResidualBlock}),
    "tokens": (lambda: NetworkSpec.parse(f"{VIT},img_size=32").build(1.0), 3, {}),
}


@pytest.mark.parametrize("case", CASES)
def test_the_copy_keeps_its_keys_and_survives_torchs_tools(case):
    factory, channels, placement = CASES[case]
    model, image = factory().eval(), torch.rand(2, channels, 32, 32)
    before, state = model(image), model.state_dict()
    attached = attach(model, "cbam", image, **placement)
    output = attached(image)
    assert type(attached) is type(model)
    assert torch.equal(model(image), before)
    assert not torch.equal(output, before)
    assert not any(part.training for part in attached.modules())
    assert case == "replaced" or not attached.load_state_dict(state, strict=False).unexpected_keys

    torch.save(attached, file := io.BytesIO())
    again = attach(model, "cbam", image, **placement)
    again.load_state_dict(attached.state_dict())
    twins = [
        torch.load(io.BytesIO(file.getvalue()), weights_only=False),
        again,
        deepcopy(attached),
        torch.export.export(attached, (image,)).module(),
    ]
    torch.testing.assert_close(
        torch.compile(attached, fullgraph=True, backend="eager")(image), output
    )
    for twin in twins:
        torch.testing.assert_close(twin(image), output)
    for weight in attached.parameters():
        weight.data = torch.zeros_like(weight)
    torch.testing.assert_close(twins[2](image), output)


def test_a_sequential_gets_each_block_once():
    model, image = nn.Sequential(nn.Sequential(conv(1, 4)), conv(4, 1)), torch.rand(1, 1, 8, 8)
    attached = attach(model, Doubling, image, sites="0")
    assert (len(attached), len(attached[0])) == (2, 1)
    torch.testing.assert_close(attached(image), model[1](2 * model[0](image)))


class Conditioned(nn.Module):
    def __init__(self):
        super().__init__()
        self.first, self.last = conv(1, 4), conv(4, 1)

    def forward(self, step, image, gain=1):
        return {"noise": self.last(self.first(image) + step) * gain}


def test_it_takes_the_models_own_inputs_and_a_prior():
    model, image, step = Conditioned().double(), torch.rand(2, 1, 8, 8).double(), torch.tensor(1.0)
    for example in [(step, image), {"step": step, "image": image, "gain": 2}]:
        attached = attach(model, "fam", example)
        attached(step, image, gain=3, prior=image)["noise"].sum().backward()
        assert all(weight.grad is not None for weight in attached.parameters())
        assert parameters(attached) - parameters(model) == 2 * 4 * 4 + 100
    with pytest.raises(InputError, match="prior=prior"):
        attached(step, image)
    with pytest.raises(InputError, match="cannot run on the example"):
        attach(model, "se", image)


def test_it_is_the_model_that_a_run_measures():
    attached = attach(TwoLevels(), "se", torch.rand(1, 1, 8, 8))
    assert parameters(attached) == parameters(build_network(TwoLevels, "se"))


def test_a_second_block_joins_the_first():
    model, image = nn.Sequential(conv(1, 4), conv(4, 1)), torch.rand(1, 1, 8, 8)
    twice = attach(attach(model, Doubling, image), Doubling, image)
    torch.testing.assert_close(twice(image), model[1](4 * model[0](image)))


def test_a_model_with_a_prior_is_exported_inside_a_module_that_takes_both():
    class Both(nn.Module):
        def __init__(self, model):
            super().__init__()
            self.model = model

        def forward(self, image, prior):
            return self.model(image, prior=prior)

    example, inputs = (tuple(torch.rand(2, 2, 1, 8, 8)) for _ in range(2))
    model = Both(attach(residual(), "fam", example[0]))
    torch.testing.assert_close(
        torch.export.export(model, example).module()(*inputs), model(*inputs)
    )
