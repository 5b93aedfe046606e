"""The residual pieces of DeepLabV3+, PSPNet and ResNet-20."""

from torch import Tensor, nn


def conv_norm(
    inputs: int, outputs: int, kernel: int, stride: int = 1, dilation: int = 1, relu: bool = True
) -> list[nn.Module]:
    padding = dilation * (kernel // 2)
    conv = nn.Conv2d(inputs, outputs, kernel, stride, padding, dilation, bias=False)
    return [conv, nn.BatchNorm2d(outputs), *([nn.ReLU(inplace=True)] if relu else [])]


def stem(inputs: int, outputs: int) -> nn.Sequential:
    return nn.Sequential(*conv_norm(inputs, outputs, 7, stride=2), nn.MaxPool2d(3, 2, padding=1))


class Residual(nn.Module):
    """ReLU(branch + shortcut). The branch's last layer is a BatchNorm."""

    def __init__(self, branch: list[nn.Module], projection: list[nn.Module]) -> None:
        super().__init__()
        self.branch = nn.Sequential(*branch)
        self.shortcut = nn.Sequential(*projection)
        self.relu = nn.ReLU(inplace=True)

    def forward(self, features: Tensor) -> Tensor:
        return self.relu(self.branch(features) + self.shortcut(features))
