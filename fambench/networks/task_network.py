"""A network as a task calls it: images and priors in, logits out."""

from collections.abc import Sequence

from torch import Tensor, nn

from fambench.attention.dimensions import SIDES
from fambench.attention.prior_input import PriorResize, fit_prior
from fambench.errors import InputError
from fambench.networks.backbone import Backbone, Normalisation
from fambench.networks.layers import pad_to
from fambench.networks.prior_channel import feed_prior_to
from fambench.networks.sites import Feed, Site


class TaskNetwork(nn.Module):
    """Images, and priors if a block needs them, to logits for each pixel or for each image.

    If `narrowed`, its blocks keep a hidden width of 4 or more.
    """

    def __init__(
        self, backbone: Backbone, width: float, narrowed: bool, prior_resize: PriorResize
    ) -> None:
        super().__init__()
        self.backbone = backbone
        self.width = width
        self.narrowed = narrowed
        self.feed = Feed(prior_resize)
        self.prior_is_input = False
        self._sites: dict[str, Site] = {}

    @property
    def untrainable_because(self) -> str | None:
        return self.backbone.untrainable_because

    @property
    def normalisation(self) -> Normalisation | None:
        return self.backbone.normalisation

    @property
    def remark(self) -> str | None:
        return self.backbone.remark

    def sites(self) -> dict[str, Site]:
        """This variant's sites, in the order in which they run."""
        return dict(self._sites)

    def adopt(self, sites: dict[str, Site]) -> None:
        """Sites that hooks call become part of the backbone, so that their blocks are trained."""
        self._sites = sites
        declared = set(self.backbone.modules())
        if hooked := [site for site in sites.values() if site not in declared]:
            self.backbone.attached = nn.ModuleList(hooked)

    def padded_size(self, size: Sequence[int]) -> tuple[int, ...]:
        """The size that really runs when an image has `size`."""
        return self.backbone.padded_size(size)

    def add_prior_channel(self) -> None:
        """Feed the prior to the first convolutions, through new weights that start at zero."""
        if not self.prior_is_input:
            feed_prior_to(self.backbone.first_convolutions(), self.feed)
            self.prior_is_input = True

    def forward(self, image: Tensor, prior: Tensor | None = None) -> Tensor:
        channels, dims = self.backbone.input_channels, self.backbone.spatial_dims
        if image.ndim != dims + 2 or image.shape[1] not in (1, channels):
            raise InputError(
                f"The image must be N x {channels} x {SIDES[dims]}, not {tuple(image.shape)}."
            )
        size = [int(side) for side in image.shape[2:]]
        if prior is not None:
            prior = self.pad(fit_prior(prior, image, self.feed.resize))
        self.feed.image_size = self.padded_size(size)
        self.feed.load(prior)
        try:
            logits = self.backbone(self.pad(image).expand(-1, channels, *[-1] * dims))
        finally:
            self.feed.load(None)
        return logits[(..., *map(slice, size))] if self.backbone.is_dense else logits

    def pad(self, maps: Tensor) -> Tensor:
        return pad_to(maps, self.padded_size([int(side) for side in maps.shape[2:]]))
