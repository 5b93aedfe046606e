"""The attention gate (Oktay et al., "Attention U-Net", 2018): the decoder gates a skip connection.

As in the authors' code, the gate is worked out at half the skip's resolution, and a 1x1 convolution
and BatchNorm follow it. Their gating signal is the decoder's map before it is upsampled; here it
arrives at the skip's size, and is resized. Without one, the features gate themselves.
"""

from torch import Tensor, nn

from fambench.attention.dimensions import BATCH_NORM, CONV, checked_dims, require_map, resize_like
from fambench.attention.gates import hidden_width


class AttentionGate(nn.Module):
    def __init__(
        self,
        channels: int,
        gating_channels: int | None = None,
        reduction: int = 2,
        min_hidden: int = 1,
        spatial_dims: int = 2,
    ) -> None:
        super().__init__()
        self.spatial_dims = checked_dims(spatial_dims)
        conv, hidden = CONV[spatial_dims], hidden_width(channels, reduction, min_hidden)
        self.of_features = conv(channels, hidden, 2, stride=2, bias=False)
        self.of_gating = conv(gating_channels or channels, hidden, 1)
        self.score = nn.Sequential(nn.ReLU(), conv(hidden, 1, 1), nn.Sigmoid())
        self.project = nn.Sequential(
            conv(channels, channels, 1), BATCH_NORM[spatial_dims](channels)
        )

    def forward(self, features: Tensor, gating: Tensor | None = None) -> Tensor:
        require_map(features, self.spatial_dims)
        coarse = self.of_features(features)
        gating = resize_like(features if gating is None else gating, coarse)
        gate = self.score(coarse + self.of_gating(gating))
        return self.project(features * resize_like(gate, features))
