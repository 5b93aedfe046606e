"""A count is the same on shapes as on real tensors, in 2-D and in 3-D."""

import pytest
import torch
import torch.nn.functional as F
from hypothesis import given, settings
from hypothesis import strategies as st
from torch import nn

from tests.counting.calls import Function, counted

CHANNELS = 4


def read_a_value(x):
    x[(0,) * x.ndim].item()
    return x


class OnTokens(nn.Module):
    def __init__(self, layer):
        super().__init__()
        self.layer = layer

    def forward(self, x):
        out = self.layer(x.flatten(2).mT)
        return (out[0] if isinstance(out, tuple) else out).mT.reshape(x.shape)


def filtered(x):
    dims = tuple(range(2, x.ndim))
    spectrum = torch.fft.rfftn(x, dim=dims)
    return torch.fft.irfftn(spectrum * spectrum.conj() / (1 + spectrum.abs()), x.shape[2:], dims)


def warped(x):
    grid = x[:, : x.ndim - 2].movedim(1, -1).tanh()
    return F.grid_sample(x, grid, align_corners=False)


def strongest(x):
    values, places = x.topk(2, 1)
    return x.scatter_add(1, places, values).sort(-1).values - x.median(1, True).values


def layers_for(dims):
    """Each keeps the channel count, and works on a map of any size."""

    def of_rank(name, *args, **options):
        return getattr(nn, f"{name}{dims}d")(*args, **options)

    c, linear = CHANNELS, {2: "bilinear", 3: "trilinear"}[dims]
    return [
        of_rank("Conv", c, c, 3, padding=1, padding_mode="replicate"),
        of_rank("Conv", c, c, 3, 2, 1, groups=c),
        of_rank("ConvTranspose", c, c, 2),
        of_rank("BatchNorm", c),
        nn.Sequential(of_rank("ZeroPad", 1), of_rank("InstanceNorm", c, affine=True)),
        of_rank("MaxPool", 3, 1, 1),
        of_rank("AdaptiveAvgPool", 3),
        of_rank("Dropout"),
        nn.GroupNorm(2, c),
        nn.PReLU(c),
        nn.Mish(inplace=True),
        nn.Softmax(1),
        nn.Upsample(4, mode=linear),
        nn.Upsample(5, mode="nearest-exact"),
        OnTokens(nn.LayerNorm(c)),
        OnTokens(nn.LSTM(c, c // 2, batch_first=True, bidirectional=True)),
        OnTokens(nn.GRU(c, c, batch_first=True)),
        OnTokens(nn.TransformerEncoderLayer(c, 2, 8, batch_first=True)),
        OnTokens(Function(lambda x: torch.cdist(x, x).softmax(-1) @ x)),
        OnTokens(Function(lambda x: torch.einsum("nic,njc,njd->nid", x, x, x))),
        Function(filtered),
        Function(warped),
        Function(strongest),
    ]


LAYERS = {dims: layers_for(dims) for dims in (2, 3)}


def on_shapes_and_on_values(layers, x):
    on_shapes = counted(nn.Sequential(*layers), x)
    on_values = counted(nn.Sequential(*layers, Function(read_a_value)), x)
    assert (on_shapes.counted_on, on_values.counted_on) == ("shapes", "real tensors")
    return on_shapes, on_values


@pytest.mark.parametrize("dims", [2, 3])
def test_each_layer_alone(dims, device):
    x = torch.rand(2, CHANNELS, *(5, 6, 3)[:dims], device=device)
    for layer in layers_for(dims):
        on_shapes, on_values = on_shapes_and_on_values([layer.to(device)], x)
        assert on_shapes.by_operator == on_values.by_operator, layer


@pytest.mark.parametrize("dims", [2, 3])
@settings(max_examples=40)
@given(st.data())
def test_chains_of_layers(dims, data):
    layers = data.draw(st.lists(st.sampled_from(LAYERS[dims]), min_size=2, max_size=4))
    sides = data.draw(st.tuples(*[st.integers(2, 6)] * dims))
    x = torch.rand(data.draw(st.integers(1, 3)), CHANNELS, *sides)
    if data.draw(st.booleans()):
        x = x.movedim(1, -1).contiguous().movedim(-1, 1)
    on_shapes, on_values = on_shapes_and_on_values(layers, x)
    assert on_shapes.by_operator == on_values.by_operator
    assert on_shapes.by_module == on_values.by_module


def test_a_real_mask_is_not_remembered_by_its_shape():
    for kept in 1, 3:
        mask = torch.arange(4) < kept
        counts = counted(Function(lambda x, mask=mask: x[mask].exp()), torch.rand(4, 5))
        assert counts.elementwise == 5 * kept
