"""Turning a run's step into a graph, and trusting it only if it trains as eager steps do."""

from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor

from fambench.backends.forwards import CompiledForward
from fambench.errors import FallBackError, describe_error, without_folders
from fambench.training.checkpoint import Snapshot
from fambench.training.stepper import Stepper
from fambench.training.tracks import Step, Track
from fambench.training.watching import Watched, watch

COMPARED_STEPS = 3
FIRST_MOMENTS = ("/exp_avg", "/momentum_buffer")
# Sums in another order, in bfloat16, stay within these over so few steps.
LOSS_TOLERANCE, GRADIENT_TOLERANCE = 0.02, 0.1


@dataclass(frozen=True)
class Stepping:
    step: Step
    unrepeatable_because: str | None = None


def choose_stepping(stepper: Stepper, track: Track) -> Stepping:
    """Every trial step is undone. They also load the kernels, so that `seconds` is all training."""
    start, recipe = stepper.state.snapshot(), stepper.recipe
    watched = watch(stepper, track) if track.can_capture else Watched(None, [])
    unordered = ", ".join(watched.unordered_operators)
    because = f"torch adds in no fixed order in {unordered}" if unordered else None
    if recipe.cuda_graph and watched.obstacle:
        raise FallBackError(watched.obstacle)
    if recipe.compile or recipe.backend == "compiled":
        stepper.forward = CompiledForward(stepper.model)
    if not recipe.cuda_graph:
        stepper.advance(stepper.step)
        stepper.state.restore(start)
        return Stepping(stepper.step, because)
    try:
        eager = _course(stepper, stepper.step, start)
        stepper.optimiser.zero_grad()
        replay = track.capture(stepper.step)
    except torch.OutOfMemoryError as error:
        raise FallBackError(None, is_fatal=True) from error
    except Exception as error:
        reason = f"its step could not be captured ({without_folders(describe_error(error))})"
        raise FallBackError(reason, is_fatal=True) from error
    replayed = _course(stepper, replay, start)
    if eager.losses.isfinite().all() and not replayed.agrees_with(eager):
        raise FallBackError("its replayed steps differed from eager ones")
    if not because and eager.losses.isfinite().all() and not replayed.losses.equal(eager.losses):
        because = "the same steps gave slightly different losses"
    return Stepping(replay, because)


class Course(NamedTuple):
    """Early losses hardly depend on the weights, so they alone would pass almost any graph."""

    losses: Tensor
    # The optimiser's first moments after one step, which are the gradients to a factor.
    gradients: Tensor
    changed: list[str]

    def agrees_with(self, eager: "Course") -> bool:
        error = (self.gradients - eager.gradients).norm()
        return (
            self.changed == eager.changed
            and torch.allclose(self.losses, eager.losses, rtol=LOSS_TOLERANCE)
            and bool(error <= GRADIENT_TOLERANCE * eager.gradients.norm())
        )


def _course(stepper: Stepper, step: Step, start: Snapshot) -> Course:
    state = stepper.state
    state.restore(start)
    stepper.advance(step)
    tensors = state.tensors()
    moments = [t.flatten() for n, t in tensors.items() if n.endswith(FIRST_MOMENTS)]
    gradients = torch.cat(moments)
    while state.step < min(COMPARED_STEPS, stepper.recipe.steps):
        stepper.advance(step)
    changed = [name for name, tensor in tensors.items() if not tensor.equal(start[name])]
    course = Course(state.losses.clone(), gradients, changed)
    state.restore(start)
    return course
