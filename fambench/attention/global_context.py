"""The global context block (Cao et al., "GCNet", 2019), with attention pooling and addition.

The hidden width is at least 2, since LayerNorm turns a single value into a constant. The last
layer starts at zero, as in the authors' code, so the block starts as the identity.
"""

from torch import Tensor, nn

from fambench.attention.dimensions import CONV, checked_dims, per_channel, require_map
from fambench.attention.gates import hidden_width


class GlobalContext(nn.Module):
    def __init__(
        self, channels: int, reduction: int = 16, min_hidden: int = 2, spatial_dims: int = 2
    ) -> None:
        super().__init__()
        self.spatial_dims = checked_dims(spatial_dims)
        hidden = hidden_width(channels, reduction, min_hidden)
        self.key = CONV[spatial_dims](channels, 1, 1)
        expand = nn.Linear(hidden, channels)
        nn.init.zeros_(expand.weight)
        nn.init.zeros_(expand.bias)
        self.transform = nn.Sequential(
            nn.Linear(channels, hidden), nn.LayerNorm(hidden), nn.ReLU(), expand
        )

    def forward(self, features: Tensor) -> Tensor:
        require_map(features, self.spatial_dims)
        weights = self.key(features).flatten(2).softmax(2)
        context = (features.flatten(2) @ weights.mT)[..., 0]
        return features + per_channel(self.transform(context), features)
