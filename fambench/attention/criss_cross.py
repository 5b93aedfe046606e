"""Recurrent criss-cross attention (Huang et al., "CCNet", 2019): each pixel attends to its row
and column, twice over with shared weights.

The convolutions that surround the module in CCNet's head are left out. The learned scale, which
starts at zero, is from the authors' code.
"""

import torch
from torch import Tensor, nn

from fambench.attention.gates import hidden_width


class CrissCross(nn.Module):
    def __init__(self, channels: int, reduction: int = 8, recurrence: int = 2) -> None:
        super().__init__()
        hidden = hidden_width(channels, reduction, 1)
        self.query, self.key = (nn.Conv2d(channels, hidden, 1) for _ in range(2))
        self.value = nn.Conv2d(channels, channels, 1)
        self.scale = nn.Parameter(torch.zeros(1))
        self.recurrence = recurrence

    def forward(self, features: Tensor) -> Tensor:
        for _ in range(self.recurrence):
            features = features + self.scale * self.attend(features)
        return features

    def attend(self, features: Tensor) -> Tensor:
        query, key, value = self.query(features), self.key(features), self.value(features)
        height, width = map(int, features.shape[2:])
        # A pixel lies in both its row and its column, and is counted once.
        itself = torch.eye(height, dtype=torch.bool, device=features.device)[:, None]
        down = torch.einsum("ncyx,ncvx->nyxv", query, key).masked_fill(itself, -torch.inf)
        across = torch.einsum("ncyx,ncyu->nyxu", query, key)
        down, across = torch.cat([down, across], 3).softmax(3).split([height, width], 3)
        from_column = torch.einsum("nyxv,ncvx->ncyx", down, value)
        return from_column + torch.einsum("nyxu,ncyu->ncyx", across, value)
