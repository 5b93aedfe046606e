"""Reading the module and the source line of a call from Python's stack.

Hooks would tell the module too, but they make the tuned backend's whole-block kernels give way.
"""

import linecache
import sys
from collections.abc import Mapping
from functools import cache
from pathlib import Path
from traceback import walk_stack
from types import FrameType

import torch
from torch import nn

from fambench.loading.fingerprint import is_installed
from fambench.records.keys import PACKAGE
from fambench.records.profile import Place

MODULE_CALL = nn.Module._call_impl.__code__
MACHINERY = (Path(torch.__file__).parent, PACKAGE / "backends", PACKAGE / "profiling")


class Places:
    def __init__(self, root: nn.Module, sites: Mapping[str, nn.Module] | None = None) -> None:
        """`root` is a block or a network. A block's modules are named from its site on."""
        self._outermost = {id(root), *(id(site.block) for site in (sites or {}).values())}
        self._modules = {id(part): Place(module=path) for path, part in root.named_modules()}
        for site, holder in (sites or {}).items():
            for path, part in holder.named_modules():
                module = site + path.removeprefix("block")
                self._modules[id(part)] = Place(module=module, site=site)

    def here(self) -> Place:
        """The innermost module, and the innermost line that is neither torch's nor a library's."""
        place, source = None, None
        for frame, line in walk_stack(sys._getframe()):
            if frame.f_code is MODULE_CALL:
                module = id(frame.f_locals["self"])
                place = place or self._modules.get(module)
                if module in self._outermost:
                    break
            elif not source and _is_worth_showing(frame):
                source = frame.f_code.co_filename, line
            if place and source:
                break
        return _at_line(place, *source) if place and source else place or Place()


def _is_worth_showing(frame: FrameType) -> bool:
    """A library's modules are, such as timm's. Its functions are not, such as those of einops."""
    is_machinery, is_library = _kind_of(frame.f_code.co_filename)
    if is_machinery:
        return False
    return not is_library or isinstance(frame.f_locals.get("self"), nn.Module)


@cache
def _kind_of(file: str) -> tuple[bool, bool]:
    path = Path(file)
    return any(map(path.is_relative_to, MACHINERY)), is_installed(path)


@cache
def _at_line(place: Place, file: str, line: int) -> Place:
    code = linecache.getline(file, line).strip() or None
    return Place(module=place.module, site=place.site, line=f"{Path(file).name}:{line}", code=code)
