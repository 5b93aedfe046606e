"""The table of slow spellings.

A rewrite is handed the `Use` and the arguments of a torch function. It returns that function's
result, found in a faster way, or None if the call is not the slow spelling.
"""

from collections.abc import Callable
from dataclasses import dataclass, field
from types import FrameType
from typing import Any, NamedTuple

from fambench.backends.rewrites.lookahead import Fate, fate_of_result

Respell = Callable[..., Any]


class Use(NamedTuple):
    function: Callable[..., Any]
    caller: FrameType
    as_advised: bool  # follow the advice to the letter, even where `tuned` knows better

    @property
    def fate(self) -> Fate:
        return fate_of_result(self.caller, self.function.__name__)


@dataclass(frozen=True)
class Rewrite:
    name: str
    advice: str
    respellings: dict[Callable[..., Any], Respell] = field(default_factory=dict, repr=False)

    def of(self, *functions: Callable[..., Any]) -> Callable[[Respell], Respell]:
        def register(respell: Respell) -> Respell:
            self.respellings.update(dict.fromkeys(functions, respell))
            return respell

        return register


MAX_POOLING = Rewrite(
    "max-pooling-to-one-pixel",
    "Write x.amax((2, 3), keepdim=True) in place of max pooling to one pixel.",
)
AVERAGE_POOLING = Rewrite(
    "average-pooling-to-one-pixel",
    "Write x.mean((2, 3), keepdim=True) in place of average pooling to one pixel.",
)
UNUSED_INDICES = Rewrite(
    "max-with-unused-indices",
    "Write x.amax(dim) in place of x.max(dim), which also finds indices that are never used.",
)
MAP_CONVOLUTION = Rewrite(
    "one-channel-convolution",
    "Use the tuned backend, which has its own kernel for a 7x7 convolution to one channel.",
)
NEEDLESS_COPY = Rewrite(
    "needless-copy",
    "Leave out this clone() or repeat(), since arithmetic broadcasts and changes neither operand.",
)
NEEDLESS_LAYOUT_CHANGE = Rewrite(
    "needless-layout-change",
    "Leave out this contiguous(), since mean() and sum() read a tensor in any layout.",
)

REWRITES = {
    rewrite.name: rewrite
    for rewrite in (
        MAX_POOLING,
        AVERAGE_POOLING,
        UNUSED_INDICES,
        MAP_CONVOLUTION,
        NEEDLESS_COPY,
        NEEDLESS_LAYOUT_CHANGE,
    )
}
