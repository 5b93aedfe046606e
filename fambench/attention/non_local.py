"""The non-local block (Wang et al., 2018), in its embedded Gaussian form.

As in the authors' code, the 1x1 convolutions have biases, and the scores are divided by the root
of the hidden width; `scaled=False` gives the paper's equations, which do not divide them. Their
subsampling of keys is left out, so memory is quadratic in pixels, and the weights start as torch's.
"""

from torch import Tensor, nn

from fambench.attention.dimensions import BATCH_NORM, CONV, checked_dims, require_map
from fambench.attention.gates import hidden_width


class NonLocal(nn.Module):
    def __init__(
        self, channels: int, reduction: int = 2, scaled: bool = True, spatial_dims: int = 2
    ) -> None:
        super().__init__()
        self.spatial_dims = checked_dims(spatial_dims)
        self.scaled = scaled
        conv = CONV[spatial_dims]
        hidden = hidden_width(channels, reduction, 1)
        self.query, self.key, self.value = (conv(channels, hidden, 1) for _ in range(3))
        self.expand = conv(hidden, channels, 1)
        self.norm = BATCH_NORM[spatial_dims](channels)
        nn.init.zeros_(self.norm.weight)  # starts as the identity

    def forward(self, features: Tensor) -> Tensor:
        require_map(features, self.spatial_dims)
        query, key, value = (f(features).flatten(2) for f in (self.query, self.key, self.value))
        if self.scaled:
            query = query * self.query.out_channels**-0.5
        mixed = value @ (query.mT @ key).softmax(2).mT
        return features + self.norm(self.expand(mixed.unflatten(2, features.shape[2:])))
