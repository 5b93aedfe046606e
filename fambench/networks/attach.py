"""`attach`: blocks in a user's model, for the user's own training loop."""

import inspect
from collections.abc import Callable, Mapping
from itertools import count
from typing import Any, TypeVar

import torch
from torch import Tensor, nn
from torch.nn.parameter import is_lazy

from fambench.attention.spec import BlockSpec
from fambench.attention.vetting import require_registered_layers
from fambench.errors import InputError, describe_error
from fambench.loading.sources import where
from fambench.networks.placing.filling import fill, spots_for
from fambench.networks.placing.rules import SiteRules
from fambench.networks.placing.spots import Survey
from fambench.networks.probing.copying import copy_of
from fambench.networks.probing.inputs import in_eval_mode
from fambench.networks.probing.tracing import Prober, image_in
from fambench.networks.sites import Feed, Site
from fambench.networks.user_network import named_decoder

Model = TypeVar("Model", bound=nn.Module)
CONTAINERS = (nn.Sequential, nn.ModuleList, nn.ModuleDict, nn.ParameterList, nn.ParameterDict)


def attach(
    model: Model,
    block: str | Callable[..., nn.Module] | BlockSpec,
    example: Any,
    sites: str | None = None,
    replace: str | type[nn.Module] | None = None,
    *,
    min_channels: int = 1,
) -> Model:
    """Put a block at each site of a copy of `model`. The model itself is left as it was.

    Args:
        model: any 2-D or 3-D image model.
        block: a block's spec, such as `"cbam"` or `"se,reduction=8"`, or its class.
        example: what the model is called with: a tensor, a tuple of its positional inputs, or a
            dictionary of its named ones.
        sites: where the blocks go, such as `"decoder"` or `"layer3.*"`. By default, at the end of
            each residual branch, or else after each inner convolution.
        replace: the class, or a pattern for the classes or names, of modules that blocks replace.
        min_channels: sites with fewer channels get no block.

    Returns:
        The copy, which has the model's class, inputs, outputs and state_dict keys, and new keys
        for the blocks. If the block needs a prior, call it with `prior=` too.

    Example:
        >>> model = attach(timm.create_model("resnet18"), "se", torch.rand(1, 3, 224, 224))
        >>> model(torch.rand(2, 3, 224, 224)).shape
        torch.Size([2, 1000])
    """
    if not isinstance(model, nn.Module) or isinstance(model, torch.jit.ScriptModule):
        raise InputError(f"attach takes an unscripted nn.Module, not {type(model).__name__}.")
    placement = {"sites": sites, "replace": getattr(replace, "__name__", replace)}
    spec = BlockSpec.parse(block).with_options(**{k: v for k, v in placement.items() if v})
    spec.require_known_options()
    require_registered_layers(model, type(model).__name__)
    copied, feed = copy_of(model), Feed()
    args, kwargs = _as_arguments(example)
    image = image_in((args, kwargs))
    spots = spots_for(spec, SiteRules(_survey(copied, args, kwargs), min_channels=min_channels))
    filled = fill(copied, spots, spec, narrowed=True, feed=feed)
    weights = (weight for weight in model.parameters() if weight.is_floating_point())
    like = next(weights, image)
    for spot in spots:
        site = filled[spot.name].to(like.device, like.dtype).train(model.training)
        _keep_in(copied.get_submodule(spot.module), site)
    if any(filled[spot.name].feed or spot.layout.kind == "tokens" for spot in spots):
        feeding = _Feeding(feed, inspect.signature(copied.forward))
        copied.register_forward_pre_hook(feeding.load, with_kwargs=True, prepend=True)
        copied.register_forward_hook(feeding.unload)
    return copied


def _as_arguments(example: Any) -> tuple[tuple[Any, ...], dict[str, Any]]:
    if isinstance(example, Mapping):
        return (), dict(example)
    return example if isinstance(example, tuple) else (example,), {}


def _survey(model: nn.Module, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Survey:
    try:
        if any(map(is_lazy, [*model.parameters(), *model.buffers()])):
            with in_eval_mode(model), torch.no_grad():
                model(*args, **kwargs)
        graph = Prober(model).trace(args, kwargs)
    except Exception as error:
        raise InputError(
            f"The model cannot run on the example: {describe_error(error)}{where(error)}. Give its "
            "inputs as a tensor, a tuple of positional inputs, or a dictionary of named ones."
        ) from error
    if not graph.outputs:
        raise InputError("The model must return a tensor, or a list or dict that has one.")
    return Survey(graph, list(graph.outputs.values()), named_decoder(model))


def _keep_in(module: nn.Module, site: Site) -> None:
    """In its last leaf, since a container would run one more child as one more layer."""
    parts = [
        part
        for name, part in module.named_modules()
        if not (isinstance(part, (*CONTAINERS, torch.jit.ScriptModule)) or "attention_site" in name)
        and all(isinstance(child, Site) for child in part.children())
    ]
    if not parts:
        raise InputError(f"A {type(module).__name__} without layers cannot hold a block.")
    names = (f"attention_site_{number}" if number else "attention_site" for number in count())
    parts[-1].add_module(next(name for name in names if not hasattr(parts[-1], name)), site)


class _Feeding:
    """Takes `prior=` out of the model's inputs, unless the model has such a parameter itself."""

    def __init__(self, feed: Feed, signature: inspect.Signature) -> None:
        self.feed = feed
        names = list(signature.parameters)
        self.position = names.index("prior") if "prior" in names else None

    def load(self, _model: nn.Module, args: Any, kwargs: dict[str, Any]) -> Any:
        prior: Tensor | None = kwargs.get("prior")
        if self.position is None:
            kwargs = {name: value for name, value in kwargs.items() if name != "prior"}
        elif self.position < len(args):
            prior = args[self.position]
        self.feed.image_size = tuple(int(side) for side in image_in((args, kwargs)).shape[2:])
        self.feed.load(prior)
        return args, kwargs

    def unload(self, *_: object) -> None:
        self.feed.load(None)
