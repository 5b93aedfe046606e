"""What a pretrained network brings with it: its normalisation, and the layers that are frozen."""

from contextlib import suppress
from importlib import import_module
from statistics import fmean
from typing import Any

import torch
from torch import nn

from fambench.errors import InputError
from fambench.loading import sources
from fambench.networks.backbone import Normalisation
from fambench.networks.probing.graph import Graph
from fambench.networks.spec import NetworkSpec

NORMS = nn.modules.batchnorm._NormBase


def frozen_modules(network: nn.Module) -> list[str]:
    """Those that the user left in eval mode.

    Many loaders return a whole model in eval mode, which freezes nothing. There, only norm layers
    whose weights are frozen count.
    """

    def is_frozen(part: nn.Module) -> bool:
        weights = [weight.requires_grad for weight in part.parameters()]
        return network.training or (isinstance(part, NORMS) and bool(weights) and not any(weights))

    return [name for name, part in network.named_modules() if not part.training and is_frozen(part)]


def normalisation_of(
    spec: NetworkSpec, network: nn.Module, graph: Graph, channels: int
) -> Normalisation | None:
    """With a value for each of `channels`: the declared ones, or else their average."""
    if "normalisation" in spec.own_options:
        declared = _given(spec.own_options["normalisation"], channels)
    else:
        declared = None if _normalises_itself(graph) else _declared(spec, network)
    if declared is None:
        return None
    mean, std = (
        tuple(map(float, values)) if len(values) == channels else (fmean(values),) * channels
        for values in declared
    )
    return mean, std


def _given(value: Any, channels: int) -> Any:
    if value is None:
        return None
    with suppress(TypeError, ValueError):
        mean, std = (torch.tensor(each, dtype=torch.float64).flatten().tolist() for each in value)
        fits = len(mean) == len(std) and (channels == 1 or len(mean) in (1, channels))
        if fits and min(std) > 0:
            return mean, std
    raise InputError(
        f"normalisation= takes None, or the mean and the standard deviation of {channels} "
        "channels, as in normalisation=((0.5,0.5,0.5),(0.2,0.2,0.2))."
    )


def _normalises_itself(graph: Graph) -> bool:
    return any(node.operator in ("sub", "div") and not node.depth for node in graph.nodes)


def _declared(spec: NetworkSpec, network: nn.Module) -> Any:
    """Each library has its own place for it."""
    options = {name: p.default for name, p in spec.parameters().items()} | spec.options
    library = str(getattr(spec.factory, "__module__", "")).partition(".")[0]
    if library == "torchvision" and options.get("weights"):
        known = sources.load("torchvision.models:get_model_weights")(spec.factory)
        preset = known.verify(options["weights"]).transforms()
        return preset.mean, preset.std
    if library == "torchvision" and hasattr(options.get("weights_backbone"), "transforms"):
        preset = options["weights_backbone"].transforms()
        return preset.mean, preset.std
    if library == "segmentation_models_pytorch":
        if not options.get("encoder_weights"):
            return None
        encoders = import_module("segmentation_models_pytorch.encoders")
        if options["encoder_name"] in encoders.encoders:  # the others are timm's
            name, weights = options["encoder_name"], options["encoder_weights"]
            settings = encoders.get_preprocessing_params(name, weights)
            return settings["mean"], settings["std"]
    if spec.is_timm and not (options.get("pretrained") or options.get("checkpoint_path")):
        return None
    for part in network.modules():
        settings = getattr(part, "pretrained_cfg", None)
        if isinstance(settings, dict) and "mean" in settings and not _is_untrained(part):
            return settings["mean"], settings["std"]
    return None


def _is_untrained(network: nn.Module) -> bool:
    """timm's models declare their normalisation whether or not they were given weights."""
    variances = [part.running_var for part in network.modules() if isinstance(part, NORMS)]
    tracked = [variance for variance in variances if variance is not None]
    return bool(tracked) and all(variance.eq(1).all() for variance in tracked)
