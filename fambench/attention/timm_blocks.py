"""timm's attention layers, by the names that `timm.layers.get_attn` knows."""

import inspect
import re

from fambench.errors import InputError, unknown_name
from fambench.loading import sources
from fambench.loading.network_names import given_as_block


def timm_names() -> list[str]:
    """timm has no list of its attention names but the chain of comparisons in `get_attn`."""
    lookup = sources.load("timm.layers:get_attn")
    return re.findall(r"attn_type == ['\"](\w+)['\"]", inspect.getsource(lookup))


def timm_block(name: str) -> sources.Factory:
    if name.lower() in timm_names():
        return sources.load("timm.layers:get_attn")(name)
    if sources.load("timm:is_model")(name):
        raise InputError(given_as_block(f"timm:{name}"))
    raise unknown_name("timm attention", name, timm_names())
