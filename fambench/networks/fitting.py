"""Asking a user's factory for a network that fits the task."""

import inspect
from typing import Any

from torch import nn

from fambench.loading import sources
from fambench.networks.demand import Demand

# In each, the first name that the factory has gets the value.
IN_CHANNELS = (
    *("in_channels", "in_chans", "in_ch", "input_channels", "n_input_channels"),
    *("n_channels", "img_ch", "input_nc"),
)
OUTPUTS = (
    *("classes", "num_classes", "n_classes", "n_class", "num_class"),
    *("out_channels", "out_chans", "out_ch", "output_channels", "output_ch", "output_nc"),
)
SIZE = ("img_size", "image_size")


def factory_arguments(
    factory: sources.Factory, options: dict[str, Any], demand: Demand
) -> dict[str, Any]:
    """What the user has set, as an option or in a `partial`, is left alone."""
    parameters = inspect.signature(factory).parameters
    given = {*options, *getattr(factory, "keywords", ())}
    arguments: dict[str, Any] = {}
    for names, value, if_required in [
        (IN_CHANNELS, demand.in_channels, 1),
        (OUTPUTS, demand.outputs, 1),
        (("spatial_dims",), demand.spatial_dims, 2),
        (SIZE, demand.size, None),
    ]:
        name = next((name for name in names if name in parameters), None)
        if name is None or given.intersection(names):
            continue
        default = parameters[name].default
        if value is None and default is inspect.Parameter.empty:
            value = if_required
        if (
            isinstance(value, tuple)
            and len(set(value)) == 1
            and not isinstance(default, tuple | list)
        ):
            value = value[0]
        if value is not None and (names is SIZE or not isinstance(default, tuple | list)):
            arguments[name] = value
    return arguments


def timm_arguments(name: str, demand: Demand) -> dict[str, Any]:
    """A grey image is repeated, so that pretrained weights stay as they are."""
    arguments: dict[str, Any] = {}
    if demand.in_channels not in (None, 1, 3):
        arguments["in_chans"] = demand.in_channels
    if demand.is_dense is False:
        arguments["num_classes"] = demand.outputs
    settings = sources.load("timm.models:get_pretrained_cfg")(name)
    size = demand.size or ()
    is_fixed = settings and settings.fixed_input_size
    if is_fixed and len(size) == 2 and size != tuple(settings.input_size[1:]):
        arguments["img_size"] = size[0] if size[0] == size[1] else size
    return arguments


def fit_classifier(network: Any, demand: Demand) -> None:
    """For a timm model that comes from the user's own function."""
    is_timm_classifier = isinstance(network, nn.Module) and hasattr(network, "reset_classifier")
    if is_timm_classifier and demand.is_dense is False and network.num_classes != demand.outputs:
        network.reset_classifier(demand.outputs)
