"""A network as the user names it."""

from dataclasses import dataclass
from importlib import import_module

from fambench.errors import unknown_name
from fambench.networks.sites import Backbone
from fambench.networks.weights import kaiming_start

BUILT_IN = {
    "fcn": "FCN",
    "unet": "UNet",
    "segnet": "SegNet",
    "deeplabv3plus": "DeepLabV3Plus",
    "pspnet": "PSPNet",
    "unetplusplus": "UNetPlusPlus",
}


@dataclass(frozen=True)
class NetworkSpec:
    name: str
    source: str

    @classmethod
    def parse(cls, spec: "str | NetworkSpec") -> "NetworkSpec":
        if isinstance(spec, NetworkSpec):
            return spec
        name = spec.lower().replace("+", "plus").replace("-", "")
        if name not in BUILT_IN:
            raise unknown_name("network", spec, BUILT_IN)
        return cls(name, name)

    def actual_width(self, width: float) -> float:
        """The width that `build` really gives when asked for `width`."""
        return width

    def build(self, width: float) -> Backbone:
        module = import_module(f"fambench.networks.{self.source}")
        backbone = getattr(module, BUILT_IN[self.source])(width)
        kaiming_start(backbone)
        return backbone
