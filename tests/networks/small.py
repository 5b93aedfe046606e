"""Small networks that stand for users' own."""

import torch
from torch import nn


def conv(inputs, outputs, kernel=3):
    return nn.Conv2d(inputs, outputs, kernel, padding=kernel // 2)


def plain(ending=nn.Identity, outputs=1):
    layers = [conv(3, 8), nn.BatchNorm2d(8), nn.ReLU(), nn.MaxPool2d(2)]
    return nn.Sequential(*layers, conv(8, 12), nn.ReLU(), conv(12, outputs), ending())


class Written(nn.Module):
    """A network from its layers and a function of itself and the image."""

    def __init__(self, run, **layers):
        super().__init__()
        self.run = run
        for name, layer in layers.items():
            self.add_module(name, layer)

    def forward(self, image):
        return self.run(self, image)


class ResidualBlock(nn.Module):
    def __init__(self, channels):
        super().__init__()
        self.branch = nn.Sequential(conv(channels, channels), nn.ReLU(), conv(channels, channels))

    def forward(self, features):
        result = self.branch(features)
        result += features
        return result


def residual():
    return nn.Sequential(conv(1, 8), ResidualBlock(8), ResidualBlock(8), conv(8, 1))


class TwoLevels(nn.Module):
    """A U-Net that joins its skip in its own forward."""

    def __init__(self, in_channels=1, classes=1):
        super().__init__()
        self.top, self.bottom = conv(in_channels, 4), conv(4, 6)
        self.up, self.head = conv(10, 4), conv(4, classes, 1)

    def forward(self, image):
        skip = self.top(image)
        below = self.bottom(nn.functional.max_pool2d(skip, 2))
        below = nn.functional.interpolate(below, scale_factor=2)
        return self.head(self.up(torch.cat([below, skip], 1)))


class Doubling(nn.Module):
    def forward(self, features):
        return 2 * features


def channels(model):
    return {name: site.channels for name, site in model.sites().items()}


def parameters(module):
    return sum(weight.numel() for weight in module.parameters())


def seeded(build, *args, **kwargs):
    torch.manual_seed(0)
    return build(*args, **kwargs)


VIT = "timm:vit_tiny_patch16_224,depth=2,embed_dim=24"
