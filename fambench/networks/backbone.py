"""What built-in and users' networks have in common."""

from collections.abc import Sequence

from torch import nn

from fambench.networks.sites import Site

Normalisation = tuple[tuple[float, ...], tuple[float, ...]]
"""The mean and the standard deviation of each channel, for images in [0, 1]."""


class Backbone(nn.Module):
    """A network with empty sites, which maps images to logits."""

    spatial_dims = 2
    input_channels = 1
    is_dense = True
    size_multiple = 1
    min_side = 32  # leaves BatchNorm more than one value at the deepest level, at batch 1
    # The children that make up its decoder. All else is the encoder.
    decoder_parts: tuple[str, ...] = ("decoder",)
    untrainable_because: str | None = None
    normalisation: Normalisation | None = None
    # A sentence on what was chosen to suit the task, for reports.
    remark: str | None = None

    def declared_sites(self) -> dict[str, Site]:
        return {name: module for name, module in self.named_modules() if isinstance(module, Site)}

    def padded_size(self, size: Sequence[int]) -> tuple[int, ...]:
        return tuple(max(side + -side % self.size_multiple, self.min_side) for side in size)

    def first_convolutions(self) -> list[nn.Conv2d | nn.Conv3d]:
        """Those that see the image."""
        return [next(m for m in self.modules() if isinstance(m, nn.Conv2d | nn.Conv3d))]
