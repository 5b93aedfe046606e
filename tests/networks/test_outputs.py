"""Finding the prediction among a user's outputs, and turning it into logits."""

import pytest
import torch
import torch.nn.functional as F
from monai.networks import nets
from torch import nn

from fambench import InputError, build_network
from fambench.records.task import Signature
from tests.networks.small import Written, channels, conv, plain, seeded

IMAGE = torch.rand(2, 1, 16, 16, generator=torch.Generator().manual_seed(0))


def ending_in(finish, outputs=1, **options):
    def network():
        return Written(
            lambda self, image: finish(self.layers(image)), layers=plain(outputs=outputs)
        )

    signature = Signature(outputs=outputs if outputs > 2 else 1)
    return seeded(build_network, {"spec": network, **options}, signature=signature, size=(16, 16))


def doubled(maps):
    return F.interpolate(maps, scale_factor=2)


@pytest.mark.parametrize(
    ("finish", "outputs"),
    [
        (lambda x: doubled(x.sigmoid()), 1),
        (lambda x: doubled(x).sigmoid_().clamp(1e-4, 1 - 1e-4), 1),
        (lambda x: 1 / (1 + torch.exp(-doubled(x))), 1),
        (lambda x: (doubled(x / 2).tanh() + 1) / 2, 1),
        (lambda x: doubled(x.softmax(1)), 2),
        (lambda x: doubled(x.log_softmax(1)), 2),
        (lambda x: doubled(x.sigmoid()), 3),
        (lambda x: {"seg": doubled(x)}, 1),
        (lambda x: (doubled(x), doubled(x).sigmoid(), x.argmax(1)), 1),
    ],
)
def test_the_logits_are_recovered(finish, outputs):
    expected = ending_in(doubled, outputs)(IMAGE)
    torch.testing.assert_close(ending_in(finish, outputs)(IMAGE), expected, atol=1e-5, rtol=1e-4)


def test_a_softmax_of_many_classes_is_recovered_up_to_a_constant():
    logits, expected = (ending_in(f, 3)(IMAGE) for f in (lambda x: doubled(x.softmax(1)), doubled))
    torch.testing.assert_close(logits.softmax(1), expected.softmax(1))


def test_a_sigmoid_that_only_eval_mode_applies():
    def run(self, image):
        return self.layer(image) if self.training else self.layer(image).sigmoid()

    model = build_network(lambda: Written(run, layer=conv(1, 1)))
    torch.testing.assert_close(model.eval()(IMAGE), model.train()(IMAGE))


@pytest.mark.parametrize("finish", [torch.tanh, torch.relu, F.logsigmoid, lambda x: x.softmax(1)])
def test_an_output_of_another_range_must_be_declared(finish):
    assert "output=logits" in ending_in(finish).untrainable_because
    assert ending_in(finish, output="logits").untrainable_because is None


def test_two_equal_heads_need_a_key():
    def run(self, image):
        features = self.body(image)
        return {"edge": self.edge(self.edge_body(features)), "seg": self.seg(features)}

    def network():
        return Written(run, body=conv(1, 4), edge_body=conv(4, 4), edge=conv(4, 1), seg=conv(4, 1))

    assert "edge, seg. Name one, as in output_key=" in build_network(network).untrainable_because
    model = build_network({"spec": network, "output_key": "seg"}, "se")
    assert (model.untrainable_because, channels(model)) == (None, {"body": 4})
    with pytest.raises(InputError, match="Did you mean 'seg'"):
        build_network({"spec": network, "output_key": "segm"})


DEEPLY_SUPERVISED = {
    "shallowest first": lambda: nets.BasicUNetPlusPlus(2, 1, 1, (4,) * 6, deep_supervision=True),
    "stacked": lambda: nets.DynUNet(
        2, 1, 1, [3] * 4, [1, 2, 2, 2], [2] * 3, [4] * 4, deep_supervision=True, deep_supr_num=2
    ),
    "finest first": lambda: nets.SegResNetDS(2, 4, 1, 1, norm="instance", dsdepth=3),
}


@pytest.mark.parametrize(
    ("kind", "sites"), [("shallowest first", 30), ("stacked", 14), ("finest first", 12)]
)
def test_deep_supervision_trains_the_head_that_is_scored_and_every_site(kind, sites):
    model, image = build_network(DEEPLY_SUPERVISED[kind], "se"), torch.rand(2, 1, 32, 32)
    logits = model(image)
    logits.sum().backward()
    assert len(model.sites()) == sites
    assert all(site.block.mlp[0].weight.grad is not None for site in model.sites().values())
    torch.testing.assert_close(logits, model.eval()(image))


def test_no_site_is_put_where_no_gradient_comes():
    def run(self, image):
        with torch.no_grad():
            frozen = self.frozen(image)
        return self.head(self.used(frozen + self.detached(image).detach()))

    def network():
        return Written(
            run, frozen=conv(1, 4), detached=conv(1, 4), used=conv(4, 4), head=conv(4, 1)
        )

    assert channels(build_network(network, "se")) == {"used": 4}
    with pytest.raises(InputError, match="no gradient"):
        build_network(network, "se,sites=frozen")


def test_a_classifiers_features_are_not_its_prediction():
    def run(self, image):
        features = self.body(image)
        return features, self.head(features.mean((2, 3)))

    model = build_network(lambda: Written(run, body=conv(1, 4), head=nn.Linear(4, 5)), "se")
    assert (model(IMAGE).shape, channels(model)) == ((2, 5), {"body": 4})
