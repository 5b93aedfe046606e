"""FCN-8s on VGG-16 (Long et al., 2015), with a learned five-step decoder. Eight sites."""

from itertools import pairwise

from torch import Tensor, nn

from fambench.networks.backbone import Backbone
from fambench.networks.layers import colour_for_grey, conv_stack, narrow, vgg_stages
from fambench.networks.sites import Site


class FCN(Backbone):
    decoder_parts = ("bridge", "up", "norms", "skips")
    size_multiple = 32

    def __init__(self, width: float, in_channels: int = 1, outputs: int = 1) -> None:
        super().__init__()
        self.input_channels = colour_for_grey(in_channels)
        widths = narrow(width, 512, 512, 256, 128, 64, 32)
        self.encoder = nn.ModuleList(
            conv_stack(stage, norm=False).append(nn.MaxPool2d(2))
            for stage in vgg_stages(self.input_channels, width)
        )
        deepest = widths[0]
        self.bridge = nn.Sequential(
            nn.Conv2d(deepest, deepest, 1), nn.ReLU(), nn.Conv2d(deepest, deepest, 1), nn.ReLU()
        )
        self.up = nn.ModuleList(
            nn.Sequential(nn.ConvTranspose2d(below, above, 3, 2, 1, 1), nn.ReLU(inplace=True))
            for below, above in pairwise(widths)
        )
        self.skips = nn.ModuleList(Site(channels, channels) for channels in widths[1:3])
        self.norms = nn.ModuleList(nn.BatchNorm2d(channels) for channels in widths[1:])
        self.head = nn.Conv2d(widths[-1], outputs, 1)

    def forward(self, features: Tensor) -> Tensor:
        pooled = []
        for stage in self.encoder:
            features = stage(features)
            pooled.append(features)
        skips = [(self.skips[1], pooled[2]), (self.skips[0], pooled[3])]
        features = self.bridge(features)
        for up, norm in zip(self.up, self.norms, strict=True):
            features = up(features)
            if skips:
                site, skip = skips.pop()
                features = features + site(skip, features)
            features = norm(features)
        return self.head(features)
