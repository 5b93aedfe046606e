"""What `fambench list` shows. Each description is the first paragraph of the thing's own file."""

from importlib import import_module
from importlib.resources import files

from fambench.attention.spec import BlockSpec
from fambench.networks.spec import NetworkSpec
from fambench.runs.suite import SHIPPED

OTHER_BLOCKS = {
    "none": "No attention: the baseline.",
    "fam-released": "FAM with the channel residual that the authors' code has and Eq. 1 lacks.",
    "timm:NAME": "Any attention layer of timm, such as timm:eca or timm:gc.",
}


def catalogue() -> dict[str, dict[str, str]]:
    blocks = dict.fromkeys(BlockSpec.known_names(), "From an installed package.")
    suites = {name: files("fambench.suites") / f"{name}.toml" for name in SHIPPED}
    return {
        "Blocks": blocks | _described(BlockSpec.built_in) | OTHER_BLOCKS,
        "Networks": _described(NetworkSpec.built_in),
        "Suites": {
            name: file.read_text("utf-8").splitlines()[0].lstrip("# ")
            for name, file in suites.items()
        },
    }


def _described(places: dict[str, str]) -> dict[str, str]:
    openings = {
        name: import_module(place.partition(":")[0]).__doc__ for name, place in places.items()
    }
    return {
        name: " ".join((text or "").split("\n\n")[0].split()) for name, text in openings.items()
    }
