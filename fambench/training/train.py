"""One training run, from a seed to held-out scores, in turns that other runs can come between."""

from collections.abc import Generator
from dataclasses import dataclass
from time import perf_counter
from typing import Any, Protocol

import numpy as np

from fambench.loading.randomness import seed_everything
from fambench.networks.task_network import TaskNetwork
from fambench.records.training import Trained
from fambench.training.evaluation import Tester, recalibrate
from fambench.training.experiment import Experiment
from fambench.training.pictures import picture_arrays
from fambench.training.probes import SiteProbe
from fambench.training.replaying import choose_stepping
from fambench.training.stepper import Stepper
from fambench.training.tracks import Step, Track

CURVE_POINTS = 100
LOOK_SECONDS = 0.5
VALIDATIONS, MOST_VALIDATED = 5, 2000
# What a run yields: how many of its turns the device may still owe when it goes on.
KEEP_BUSY, WHEN_IDLE = 2, 0


class Checkpoints(Protocol):
    """Where a run's checkpoint lives, and who hears of its progress."""

    checkpoint_seconds: float

    def read_checkpoint(self) -> bytes | None: ...
    def write_checkpoint(self, state: bytes) -> None: ...
    def progress(self, share: float | None = None) -> None: ...


@dataclass(frozen=True)
class Finished:
    record: Trained
    model: TaskNetwork
    arrays: dict[str, np.ndarray]


def train(
    experiment: Experiment, track: Track, checkpoints: Checkpoints
) -> Generator[None, None, Finished]:
    """Yields between turns. Its stream and generator are in use only during its own."""
    turns = _turns(experiment, track, checkpoints)
    while True:
        with track.in_use():
            try:
                allowed = next(turns)
            except StopIteration as stop:
                finished: Finished = stop.value
                return finished
            track.mark()
        yield
        while track.backlog() > allowed:
            yield


def _turns(
    experiment: Experiment, track: Track, checkpoints: Checkpoints
) -> Generator[int, None, Finished]:
    stepper = Stepper(experiment, track.device)
    stepping = choose_stepping(stepper, track)
    if saved := checkpoints.read_checkpoint():
        stepper.state.restore(saved)
    yield from _optimise(stepper, stepping.step, checkpoints)

    state, losses = stepper.state, stepper.state.losses.cpu().numpy()
    course = {"recipe": stepper.recipe, "seconds": state.seconds, **_curve(losses)}
    course |= {
        "validation": state.validation,
        "unrepeatable_because": stepping.unrepeatable_because,
    }
    diverged = Finished(Trained(outcome="diverged", scores=None, **course), stepper.model, {})
    if not np.isfinite(losses).all():
        return diverged
    seed_everything(experiment.seed)  # other runs have used the host's generators meanwhile
    if experiment.recipe.recalibrate:
        recalibrate(stepper)
    probes = {name: SiteProbe(site) for name, site in stepper.model.sites().items() if site.block}
    tester = Tester(stepper, checkpoints.progress, probes)
    scores = tester.score(experiment.split.test)
    if not tester.is_finite:
        return diverged
    record = Trained(
        outcome="collapsed" if len(tester.seen) == 1 else "trained",
        scores=scores,
        sites={name: probe.state() for name, probe in probes.items()},
        **course,
    )
    return Finished(record, stepper.model, picture_arrays(tester))


def _optimise(stepper: Stepper, step: Step, checkpoints: Checkpoints) -> Generator[int, None, None]:
    """Take the recipe's steps, or stop soon after the loss is no longer finite."""
    state, steps = stepper.state, stepper.recipe.steps
    validated = stepper.experiment.split.validation
    due = {-(-steps * n // VALIDATIONS) for n in range(1, VALIDATIONS + 1) if len(validated)}
    looked = saved = perf_counter()
    while state.step < steps:
        stepper.advance(step)
        is_time = perf_counter() - looked > min(LOOK_SECONDS, checkpoints.checkpoint_seconds)
        if not (is_time or state.step == steps or state.step in due):
            yield KEEP_BUSY
            continue
        yield WHEN_IDLE  # so that reading the losses holds up no other run
        state.seconds += perf_counter() - looked
        if not state.losses.isfinite().all():
            return
        if state.step in due:
            _validate(stepper, validated[:: -(-len(validated) // MOST_VALIDATED)], checkpoints)
        if perf_counter() - saved > checkpoints.checkpoint_seconds:
            checkpoints.write_checkpoint(state.to_bytes())
            saved = perf_counter()
        checkpoints.progress(state.step / steps)
        looked = perf_counter()


def _validate(stepper: Stepper, samples: np.ndarray, checkpoints: Checkpoints) -> None:
    """It only watches: training goes on from the state that it had."""
    state, metric = stepper.state, stepper.experiment.task.scoring.headline
    before = state.snapshot()
    if stepper.recipe.recalibrate:
        recalibrate(stepper)
    score = Tester(stepper, checkpoints.progress).score(samples, is_brief=True).mean(metric.name)
    state.restore(before)
    if score is not None:
        state.validation[state.step] = score


def _curve(losses: np.ndarray) -> dict[str, Any]:
    """Means over evenly spaced runs of steps, as far as they are finite."""
    points = min(CURVE_POINTS, len(losses))
    parts = np.split(losses, np.arange(1, points) * len(losses) // points)
    means = np.array([part.mean(dtype=np.float64) for part in parts])
    kept = int(np.isfinite(means).cumprod().sum())
    return {
        "losses": [float(f"{mean:.5g}") for mean in means[:kept]],
        "loss_steps": np.cumsum([len(part) for part in parts])[:kept].tolist(),
    }
