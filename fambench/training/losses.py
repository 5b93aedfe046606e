"""A loss of the user's own."""

import inspect
from collections.abc import Callable
from functools import partial
from typing import ClassVar

import torch
from torch import Tensor, nn

from fambench.data.prepared import IGNORED
from fambench.errors import InputError, unknown_name
from fambench.loading.spec import Spec
from fambench.records.recipe import LOSSES
from fambench.tasks.task import Task

Loss = Callable[[Tensor, Tensor], Tensor]


class LossSpec(Spec):
    """A function of logits and a target, or a class whose instances are. Options go to either."""

    kind = "loss"
    built_in: ClassVar = {}

    @classmethod
    def resolve(cls, text: str) -> str:
        if ":" not in text:
            raise unknown_name("loss", text, [*LOSSES, "file.py:function"])
        return super().resolve(text)

    def for_task(self, task: Task, device: torch.device) -> Loss:
        is_class = isinstance(self.factory, type)
        own = self.factory(**self.options) if is_class else partial(self.factory, **self.options)
        if isinstance(own, nn.Module):
            own.to(device)
        if not task.data.summary.has_ignored:
            return lambda logits, target: own(logits, task.wanted(target))
        if "ignored" not in inspect.signature(getattr(own, "forward", own)).parameters:
            raise InputError(
                f"The masks have pixels to ignore, which {self.name} would train on. Give it a "
                "parameter named `ignored`, which is True at those pixels."
            )

        def skipping(logits: Tensor, target: Tensor) -> Tensor:
            ignored = target == IGNORED
            return own(logits, task.wanted(target.masked_fill(ignored, 0)), ignored=ignored)

        return skipping
