"""A loss of the user's own."""

import inspect
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, ClassVar

import torch
from torch import Tensor, nn

from fambench.data.prepared import IGNORED
from fambench.errors import InputError, unknown_name
from fambench.loading.randomness import seeded
from fambench.loading.spec import Spec
from fambench.records.recipe import LOSSES
from fambench.tasks.task import Task

PROBED_SIDE = 16


class LossSpec(Spec):
    """A function of logits and a target, or a class whose instances are. Options go to either."""

    kind = "loss"
    built_in: ClassVar = {}

    @classmethod
    def resolve(cls, text: str) -> str:
        if ":" not in text:
            raise unknown_name("loss", text, [*LOSSES, "file.py:function"])
        return super().resolve(text)

    def for_task(self, task: Task, device: torch.device) -> "OwnLoss":
        is_class = isinstance(self.factory, type)
        own = self.factory(**self.options) if is_class else self.factory
        if isinstance(own, nn.Module):
            own.to(device)
        takes = inspect.signature(getattr(own, "forward", own)).parameters
        if task.data.summary.has_ignored and "ignored" not in takes:
            raise InputError(
                f"The masks have pixels to ignore, which {self.name} would train on. Give it a "
                "parameter named `ignored`, which is True at those pixels."
            )
        return OwnLoss(own, {} if is_class else self.options, task)

    def response(self, task: Task) -> str:
        """Its value on a fixed input, which shows an edit to a setting or a file that it reads."""
        signature, generator = task.signature, torch.Generator().manual_seed(0)
        sides = [PROBED_SIDE] * signature.spatial_dims if signature.is_dense else []
        logits = torch.randn(4, signature.outputs, *sides, generator=generator)
        target = torch.randint(task.data.summary.classes, (4, 1, *sides), generator=generator)
        try:
            with seeded():
                loss = self.for_task(task, torch.device("cpu"))
                return f"{float(loss(logits, target.byte() if sides else target[:, 0])):.5g}"
        except Exception as error:  # its cells will say why
            return type(error).__name__


@dataclass(frozen=True)
class OwnLoss:
    function: Callable[..., Tensor]
    options: dict[str, Any]
    task: Task

    def __call__(self, logits: Tensor, target: Tensor) -> Tensor:
        options = self.options
        if self.task.data.summary.has_ignored:
            options = options | {"ignored": target == IGNORED}
            target = target.masked_fill(options["ignored"], 0)
        return self.function(logits, self.task.wanted(target), **options)
