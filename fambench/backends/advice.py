"""Finding the slow spellings in a module, and trying what their advice would save."""

from collections import Counter
from pathlib import Path
from traceback import walk_stack
from types import FrameType
from typing import Any, NamedTuple

import torch
from torch import nn

from fambench.backends.forwards import Module, has_own_forward, package_of, plain_twin
from fambench.backends.rewrites.table import REWRITES, Rewrite
from fambench.backends.rewrites.watching import RewritingForward, Watcher
from fambench.errors import unknown_name

_LIBRARY_FOLDERS = (Path(torch.__file__).parent, Path(__file__).parent)


class SlowSpelling(NamedTuple):
    rewrite: Rewrite
    file: str  # as Python knows it, so often an absolute path
    line: int
    calls: int


def slow_spellings(module: nn.Module, /, *inputs: Any, **keywords: Any) -> list[SlowSpelling]:
    """Call `module(*inputs, **keywords)` once, and list the slow spellings in the order met.

    The line is the innermost one outside torch: for a pooling module, the line that calls it.
    """
    calls: Counter[tuple[str, str, int]] = Counter()

    def note(rewrite: Rewrite, caller: FrameType) -> None:
        calls[rewrite.name, *_source_line(caller)] += 1

    twin = plain_twin(module)
    with Watcher(tuple(REWRITES), as_advised=True, note=note):
        twin(*inputs, **keywords)
    return [SlowSpelling(REWRITES[name], file, line, n) for (name, file, line), n in calls.items()]


def _source_line(caller: FrameType) -> tuple[str, int]:
    places = [(frame.f_code.co_filename, line) for frame, line in walk_stack(caller)]
    for file, line in places:
        if not any(Path(file).is_relative_to(folder) for folder in _LIBRARY_FOLDERS):
            return file, line
    return places[-1]


def with_advice(module: Module, *names: str) -> Module:
    """A twin that runs as if the advice of these rewrites, or of all, had been followed.

    It shares `module`'s parameters and buffers. Nothing else in it is tuned.
    """
    for name in names:
        if name not in REWRITES:
            raise unknown_name("rewrite", name, REWRITES)
    twin = plain_twin(module)
    for part in twin.modules():
        if (part is twin or package_of(part) != "torch") and not has_own_forward(part):
            part.forward = RewritingForward(part, names or REWRITES, as_advised=True)
    return twin
