"""The non-local block (Wang et al., 2018), in its embedded Gaussian form.

The paper's optional subsampling of keys is left out, so memory is quadratic in pixels. The 1x1
convolutions have biases.
"""

from torch import Tensor, nn

from fambench.attention.gates import hidden_width


class NonLocal(nn.Module):
    def __init__(self, channels: int, reduction: int = 2) -> None:
        super().__init__()
        hidden = hidden_width(channels, reduction, 1)
        self.query, self.key, self.value = (nn.Conv2d(channels, hidden, 1) for _ in range(3))
        self.expand = nn.Conv2d(hidden, channels, 1)
        self.norm = nn.BatchNorm2d(channels)
        nn.init.zeros_(self.norm.weight)  # starts as the identity

    def forward(self, features: Tensor) -> Tensor:
        query, key, value = (f(features).flatten(2) for f in (self.query, self.key, self.value))
        mixed = value @ (query.mT @ key).softmax(2).mT
        return features + self.norm(self.expand(mixed.unflatten(2, features.shape[2:])))
