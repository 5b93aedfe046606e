"""A network as the user names it."""

from functools import partial
from typing import Any, ClassVar

from torch import nn

from fambench.errors import InputError
from fambench.loading import sources
from fambench.loading.spec import Spec
from fambench.networks.sites import Backbone
from fambench.networks.user_network import UserBackbone
from fambench.networks.weights import kaiming_start

WIDTH_NAMES = ("width", "width_mult", "width_multiplier")


class NetworkSpec(Spec):
    kind = "network"
    built_in: ClassVar = {
        name: f"fambench.networks.{name}:{factory}"
        for name, factory in {
            "fcn": "FCN",
            "unet": "UNet",
            "segnet": "SegNet",
            "deeplabv3plus": "DeepLabV3Plus",
            "pspnet": "PSPNet",
            "unetplusplus": "UNetPlusPlus",
        }.items()
    }

    @classmethod
    def naming(cls, source: Any, options: dict[str, Any]) -> tuple[str, dict[str, Any]]:
        return super().naming(source, {})  # a network's options are too many for a name

    def load(self, source: str) -> sources.Factory:
        if source.startswith("timm:"):
            return partial(sources.load("timm:create_model"), source.removeprefix("timm:"))
        return sources.load(source)

    def actual_width(self, width: float) -> float:
        """The width that `build` really gives when asked for `width`."""
        return width if self.is_built_in or self._width_parameter() else 1.0

    def _width_parameter(self) -> str | None:
        """Only a default of 1.0 shows that a `width` is a multiplier, and not a channel count."""
        defaults = {name: p.default for name, p in self.parameters().items()}
        names = (name for name in WIDTH_NAMES if name not in self.options)
        return next((name for name in names if repr(defaults.get(name)) == "1.0"), None)

    def build(self, width: float) -> Backbone:
        if self.is_built_in:
            if self.options:
                raise InputError(f"{self.source} takes no option but `name`.")
            backbone: Backbone = self.factory(width)
            kaiming_start(backbone)
            return backbone
        options = dict(self.options)
        patterns = options.pop("sites", None)
        if parameter := self._width_parameter():
            options[parameter] = width
        network = self.factory(**options)
        if not isinstance(network, nn.Module):
            raise InputError(f"{self.name} returned {type(network).__name__}, not an nn.Module.")
        return UserBackbone(network, patterns.split("|") if isinstance(patterns, str) else patterns)
