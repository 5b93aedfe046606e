"""SegNet (Badrinarayanan et al., 2017), laid out as the FAM authors released it. Sixteen sites."""

from torch import Tensor, nn

from fambench.networks.backbone import Backbone
from fambench.networks.layers import conv_stack, vgg_stages
from fambench.networks.sites import Site


class SegNet(Backbone):
    def __init__(self, width: float, in_channels: int = 1, outputs: int = 1) -> None:
        super().__init__()
        self.input_channels = in_channels
        stages = vgg_stages(in_channels, width)
        self.encoder = nn.ModuleList(conv_stack(stage) for stage in stages)
        self.decoder = nn.ModuleList(conv_stack(stage[::-1]) for stage in stages[:0:-1])
        finest = stages[0][-1]
        self.decoder.append(conv_stack([finest, finest]).append(Site(finest)))
        self.head = nn.Conv2d(finest, outputs, 3, padding=1)
        self.pool = nn.MaxPool2d(2, return_indices=True)
        self.unpool = nn.MaxUnpool2d(2)

    def forward(self, features: Tensor) -> Tensor:
        pooled = []
        for stage in self.encoder:
            features = stage(features)
            # Plain integers: unpooling rejects the traced sizes that fvcore would pass it.
            size = [int(side) for side in features.shape[2:]]
            features, indices = self.pool(features)
            pooled.append((indices, size))
        for stage in self.decoder:
            features = stage(self.unpool(features, *pooled.pop()))
        return self.head(features)
