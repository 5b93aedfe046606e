"""FCN-8s on VGG-16 (Long et al., 2015), with a learned five-step decoder. Eight sites."""

from itertools import pairwise

from torch import Tensor, nn

from fambench.networks.layers import conv_stack, narrow, vgg_stages
from fambench.networks.sites import Backbone


class FCN(Backbone):
    input_channels = 3
    size_multiple = 32

    def __init__(self, width: float) -> None:
        super().__init__()
        widths = narrow(width, 512, 512, 256, 128, 64, 32)
        self.encoder = nn.ModuleList(
            conv_stack(stage, norm=False).append(nn.MaxPool2d(2)) for stage in vgg_stages(3, width)
        )
        deepest = widths[0]
        self.bridge = nn.Sequential(
            nn.Conv2d(deepest, deepest, 1), nn.ReLU(), nn.Conv2d(deepest, deepest, 1), nn.ReLU()
        )
        self.up = nn.ModuleList(
            nn.Sequential(nn.ConvTranspose2d(inputs, outputs, 3, 2, 1, 1), nn.ReLU(inplace=True))
            for inputs, outputs in pairwise(widths)
        )
        self.norms = nn.ModuleList(nn.BatchNorm2d(outputs) for outputs in widths[1:])
        self.head = nn.Conv2d(widths[-1], 1, 1)

    def forward(self, features: Tensor) -> Tensor:
        pooled = []
        for stage in self.encoder:
            features = stage(features)
            pooled.append(features)
        skips = pooled[2:4]
        features = self.bridge(features)
        for up, norm in zip(self.up, self.norms, strict=True):
            features = up(features)
            features = norm(features + skips.pop() if skips else features)
        return self.head(features)
