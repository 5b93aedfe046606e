"""The blocks as they are usually written: pooling modules, and a pass for each product and sum."""

import torch
from torch import nn


class UsualChannelGate(nn.Module):
    def __init__(self, channels, min_hidden, pools=(nn.AdaptiveAvgPool2d, nn.AdaptiveMaxPool2d)):
        super().__init__()
        hidden = max(min_hidden, channels // 16)
        self.pools = nn.ModuleList(pool(1) for pool in pools)
        self.mlp = nn.Sequential(
            nn.Conv2d(channels, hidden, 1, bias=False),
            nn.ReLU(),
            nn.Conv2d(hidden, channels, 1, bias=False),
        )

    def forward(self, x):
        first, *others = [self.mlp(pool(x)) for pool in self.pools]
        return sum(others, first).sigmoid()


class UsualSE(nn.Module):
    def __init__(self, channels, min_hidden=1):
        super().__init__()
        self.channel = UsualChannelGate(channels, min_hidden, [nn.AdaptiveAvgPool2d])

    def forward(self, x):
        return x * self.channel(x)


class UsualCBAM(nn.Module):
    def __init__(self, channels, min_hidden=1):
        super().__init__()
        self.channel = UsualChannelGate(channels, min_hidden)
        self.conv = nn.Conv2d(2, 1, 7, padding=3)

    def forward(self, x):
        x = x * self.channel(x)
        maps = torch.cat([x.mean(1, keepdim=True), x.max(1, keepdim=True).values], 1)
        return x * self.conv(maps).sigmoid()


class UsualFAM(nn.Module):
    """Eq. 1."""

    def __init__(self, channels, min_hidden=1):
        super().__init__()
        self.channel = UsualChannelGate(channels, min_hidden)
        self.convs = nn.Sequential(
            nn.Conv2d(1, 1, 7, padding=3), nn.ReLU(), nn.Conv2d(1, 1, 7, padding=3)
        )

    def forward(self, x, prior):
        x = x * self.channel(x)
        return x + x * self.convs(prior).sigmoid()


class UsualReleasedFAM(UsualFAM):
    """With the channel residual of the authors' code, which costs one more full-size pass."""

    def forward(self, x, prior):
        x = x + x * self.channel(x)
        return x + x * self.convs(prior).sigmoid()


USUAL = {"se": UsualSE, "cbam": UsualCBAM, "fam": UsualFAM}
