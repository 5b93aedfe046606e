"""Turning a run's step into a graph, and trusting it only if it trains as eager steps do."""

from dataclasses import dataclass

import torch
from torch import Tensor

from fambench.backends.forwards import CompiledForward
from fambench.errors import FallBackError, describe_error, without_folders
from fambench.training.checkpoint import Snapshot
from fambench.training.stepper import Stepper
from fambench.training.tracks import Step, Track
from fambench.training.watching import Watched, watch

COMPARED_STEPS = 3
# Sums in another order, in bfloat16, stay within this over so few steps.
TOLERANCE = 0.02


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
        stepper.forward = CompiledForward(stepper.running)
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
    if not torch.allclose(replayed, eager, rtol=TOLERANCE, equal_nan=True):
        raise FallBackError("its replayed steps differed from eager ones")
    if not because and eager.isfinite().all() and not torch.equal(replayed, eager):
        because = "the same steps gave slightly different losses"
    return Stepping(replay, because)


def _course(stepper: Stepper, step: Step, start: Snapshot) -> Tensor:
    """The losses of the first steps, and zeros for the rest."""
    state = stepper.state
    state.restore(start)
    for _ in range(min(COMPARED_STEPS, stepper.recipe.steps)):
        stepper.advance(step)
    losses = state.losses.clone()
    state.restore(start)
    return losses
