"""ResNet-20 (He et al., 2016), the classifier for small images. Nine sites, one at the end of each
residual branch.

It is not one of the FAM paper's networks. Where the width doubles, the shortcut is a 1x1
convolution, not the padded identity of He's CIFAR experiments.
"""

from torch import Tensor, nn

from fambench.networks.backbone import Backbone
from fambench.networks.layers import narrow
from fambench.networks.resnet import Residual, conv_norm
from fambench.networks.sites import Site

BLOCKS_PER_STAGE = 3


def basic_block(inputs: int, outputs: int, stride: int) -> Residual:
    branch = [
        *conv_norm(inputs, outputs, 3, stride),
        *conv_norm(outputs, outputs, 3, relu=False),
        Site(outputs),
    ]
    projection = conv_norm(inputs, outputs, 1, stride, relu=False) if stride > 1 else []
    return Residual(branch, projection)


class ResNet20(Backbone):
    is_dense = False
    min_side = 8

    def __init__(self, width: float, in_channels: int = 3, outputs: int = 10) -> None:
        super().__init__()
        self.input_channels = in_channels
        widths = narrow(width, 16, 32, 64)
        self.stem = nn.Sequential(*conv_norm(in_channels, widths[0], 3))
        self.stages = nn.Sequential()
        for inputs, channels, stride in zip([widths[0], *widths], widths, (1, 2, 2), strict=False):
            first = basic_block(inputs, channels, stride)
            rest = [basic_block(channels, channels, 1) for _ in range(BLOCKS_PER_STAGE - 1)]
            self.stages.append(nn.Sequential(first, *rest))
        self.head = nn.Linear(widths[-1], outputs)

    def forward(self, image: Tensor) -> Tensor:
        return self.head(self.stages(self.stem(image)).mean((2, 3)))
