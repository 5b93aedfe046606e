"""Trying a block on small maps, so that a mistake shows in seconds and not after hours."""

from collections.abc import Callable
from functools import cache, partial

from fambench.attention.prior_input import PriorByPosition, block_inputs
from fambench.attention.spec import BlockSpec
from fambench.checking.advice import is_whole_network, with_tested_advice
from fambench.checking.examining import problem_in
from fambench.checking.fixes import DEVICE_FIX
from fambench.errors import without_folders
from fambench.loading.sources import where
from fambench.records.base import Shape
from fambench.records.checks import Checked, Problem, Trial

GENERAL_SHAPES: dict[int, list[Shape]] = {
    2: [(2, 64, 32, 32), (2, 4, 16, 16), (2, 1024, 8, 8), (2, 48, 21, 47), (1, 64, 2, 2)],
    3: [(2, 64, 8, 8, 8), (2, 4, 8, 8, 8), (2, 320, 4, 4, 4), (2, 48, 5, 11, 7), (1, 64, 2, 2, 2)],
}
SHRUNK_SIDE = {2: 32, 3: 8}


def general_trials(spatial_dims: int = 2) -> list[Trial]:
    """Narrow and wide, odd and tiny maps, in both modes."""
    return [
        Trial(shape=shape, training=training, narrowed=shape[1] == 4)
        for training in (False, True)
        for shape in GENERAL_SHAPES[spatial_dims]
    ]


GENERAL_TRIALS = general_trials()


def check_block(
    block: BlockSpec, trials: list[Trial], after_trial: Callable[[], None] = lambda: None
) -> Checked:
    """A large trial is made small first, and at its own size only to confirm a failure."""

    @cache
    def attempt(spec: BlockSpec, trial: Trial) -> Problem | None:
        problem = problem_in(spec, trial)
        after_trial()
        return problem

    def confirmed(spec: BlockSpec, trial: Trial) -> Problem | None:
        return attempt(spec, _shrunk(trial)) and attempt(spec, trial)

    problems: list[Problem] = []
    for trial in trials:
        if problem := confirmed(block, trial):
            if trial is trials[0] and is_whole_network(block, trial.spatial_dims):
                cause = "it is a whole network, not an attention block"
                found = partial(Problem, problem=cause, fix="give it with --network")
                return Checked(trials=len(trials), problems=[found(trial=each) for each in trials])
            problems.append(problem)

    def passes(spec: BlockSpec, trial: Trial) -> bool:
        return attempt(spec, _shrunk(trial)) is None

    all_failed = len(problems) == len(trials)
    return Checked(
        trials=len(trials), problems=with_tested_advice(block, problems, all_failed, passes)
    )


def device_problem(spec: BlockSpec, spatial_dims: int = 2) -> str | None:
    """A tensor that stays on the CPU fails beside shapes alone as it would on a GPU."""
    shape = GENERAL_SHAPES[spatial_dims][0]
    try:
        block = spec.build(shape[1], spatial_dims=spatial_dims).to("meta").eval()
        PriorByPosition(block)(*block_inputs(block, shape, "meta"))
    except Exception as error:  # blocks that read values fail here too, and may
        if "expected device" in str(error) or "same device" in str(error):
            place = without_folders(where(error))
            return f"On a GPU it would fail: a tensor stays on the CPU{place}. Fix: {DEVICE_FIX}."
    return None


def _shrunk(trial: Trial) -> Trial:
    """Sides keep their remainder, so that what must divide them still does, or does not."""
    batch, channels, *sides = trial.shape
    least = SHRUNK_SIDE[len(sides)]
    shape = (min(batch, 2), channels, *(min(side, least + side % least) for side in sides))
    return trial.model_copy(update={"shape": shape})
