"""A network as the user names it."""

from functools import partial
from typing import Any, ClassVar

import torch
from torch import Tensor, nn

from fambench.attention.vetting import require_registered_layers
from fambench.errors import InputError, NotApplicableError, describe_error
from fambench.loading import sources
from fambench.loading.behaviour import Probe
from fambench.loading.network_names import BUILT_IN_NETWORKS, PAPER_NETWORKS
from fambench.loading.spec import Spec
from fambench.loading.syntax import alternatives, options_text
from fambench.networks.backbone import Backbone
from fambench.networks.demand import DEFAULT_SIDE, Demand
from fambench.networks.fitting import factory_arguments, fit_classifier, timm_arguments
from fambench.networks.probing.copying import copy_of
from fambench.networks.weights import kaiming_start

WIDTH_NAMES = ("width", "width_mult", "width_multiplier")
SITE_OPTIONS = ("sites", "min_channels")
OWN_OPTIONS = (*SITE_OPTIONS, "output", "output_key", "normalisation")


class NetworkSpec(Spec):
    kind = "network"
    built_in: ClassVar = {
        name: f"fambench.networks.{name}:{factory}" for name, factory in BUILT_IN_NETWORKS.items()
    }

    @classmethod
    def naming(cls, source: Any, options: dict[str, Any]) -> tuple[str, dict[str, Any]]:
        """A user's network has too many options for a name."""
        is_built_in = isinstance(source, str) and source in cls.built_in
        return super().naming(source, options if is_built_in else {})

    def load(self, source: str) -> sources.Factory:
        if source.startswith("timm:"):
            return partial(sources.load("timm:create_model"), source.removeprefix("timm:"))
        return sources.load(source)

    @property
    def is_timm(self) -> bool:
        return isinstance(self.source, str) and self.source.startswith("timm:")

    @property
    def is_the_papers(self) -> bool:
        """One of the FAM paper's six networks, with the paper's sites."""
        return self.is_built_in and self.source in PAPER_NETWORKS and not self.options

    @property
    def own_options(self) -> dict[str, Any]:
        """Those that fambench reads. A parameter of the factory comes first, but for `sites`."""
        names = [name for name in OWN_OPTIONS if name in self.options]
        return {n: self.options[n] for n in names if n == "sites" or n not in self.parameters()}

    @property
    def sites(self) -> str | None:
        return alternatives("sites", self.options.get("sites"))

    @property
    def min_channels(self) -> int:
        value = self.own_options.get("min_channels", 1)
        if type(value) is not int or value < 1:
            raise InputError(f"min_channels must be a whole number above 0, not {value!r}.")
        return value

    def probes(self) -> list[Probe]:
        """As its factory returns it, on an image of its own size."""

        def probe() -> tuple[nn.Module, list[Tensor]]:
            from fambench.networks.build import UserBackbone, build_network  # these need specs

            model = build_network(self)
            backbone = model.backbone
            size = next(iter(backbone.probed_sizes)) if isinstance(backbone, UserBackbone) else ()
            return model, [torch.rand(2, backbone.input_channels, *size)]

        return [probe]

    def actual_width(self, width: float) -> float:
        """The width that `build` really gives when asked for `width`."""
        return width if self.is_built_in or self._width_parameter() else 1.0

    def is_narrowed(self, width: float) -> bool:
        """Whether blocks in it keep a hidden width of 4. The paper's full networks go without."""
        return not (self.is_built_in and self.source in PAPER_NETWORKS and width >= 1)

    def _width_parameter(self) -> str | None:
        """Only a default of 1.0 shows that a `width` is a multiplier, and not a channel count."""
        defaults = {name: p.default for name, p in self.parameters().items()}
        names = (name for name in WIDTH_NAMES if name not in self.options)
        return next((name for name in names if repr(defaults.get(name)) == "1.0"), None)

    def build(self, width: float, demand: Demand | None = None) -> nn.Module:
        """A built-in backbone, or a copy of what the user's factory returns."""
        demand = demand or Demand()
        if self.is_built_in:
            return self._built_in(width, demand)
        options = {key: value for key, value in self.options.items() if key not in self.own_options}
        if parameter := self._width_parameter():
            options[parameter] = width
        if self.is_timm:
            fitted = timm_arguments(str(self.source).removeprefix("timm:"), demand)
        else:
            fitted = factory_arguments(self.factory, options, demand)
        try:
            network = self.factory(**fitted | options)
        except (InputError, MemoryError):
            raise
        except Exception as error:
            raise InputError(self._failure(error, fitted)) from error
        if not isinstance(network, nn.Module):
            raise InputError(f"{self.name} returned {type(network).__name__}, not an nn.Module.")
        if isinstance(network, torch.jit.ScriptModule):
            raise InputError(
                f"{self.name} is scripted, so it takes no hooks. Give the plain model."
            )
        # The run decides the device and the backend.
        network = getattr(network, "_orig_mod", network)
        network = network.module if isinstance(network, nn.DataParallel) else network
        require_registered_layers(network, self.name)
        # A factory may hand out an existing model, or parts of one.
        network = copy_of(network)
        if "num_classes" not in options:
            fit_classifier(network, demand)
        return network

    def _failure(self, error: Exception, fitted: dict[str, Any]) -> str:
        cause = describe_error(error).rstrip(".") + sources.where(error)
        message = f"The network {self.name} cannot be built: {cause}."
        if supplied := {key: value for key, value in fitted.items() if key not in self.options}:
            message += f" To suit the images it was given {options_text(supplied)}."
        return f"{message} Set its factory's parameters as options, as in SPEC,key=value."

    def _built_in(self, width: float, demand: Demand) -> Backbone:
        if self.options.keys() - SITE_OPTIONS:
            raise InputError(f"{self.source} takes no option but name, sites and min_channels.")
        fitted: dict[str, Any] = {"in_channels": demand.in_channels, "outputs": demand.outputs}
        if demand.spatial_dims == 3:
            if "volume" not in self.parameters():
                raise NotApplicableError(
                    f"{self.source} has no 3-D form. Of the built-ins, unet has."
                )
            fitted["volume"] = demand.size or (DEFAULT_SIDE,) * 3
        backbone = self.factory(width, **{key: value for key, value in fitted.items() if value})
        kaiming_start(backbone)
        backbone.untrainable_because = demand.kind_mismatch(str(self.source), backbone.is_dense)
        return backbone
