"""How a network is trained, and what came of it."""

from typing import Literal

from pydantic import Field

from fambench.records.base import Backend, Record

Control = Literal["zero-prior", "other-prior", "prior-input"]


class Recipe(Record):
    """Everything that decides a training run but the data, the block and the seed."""

    # "paper": a constant rate. "steady": see docs/method.md.
    recipe: Literal["steady", "paper"] = "steady"
    width: float = Field(default=0.125, gt=0, le=8)
    steps: int = Field(default=200, ge=1, le=10_000_000)
    batch: int = Field(default=4, ge=1, le=1024)
    learning_rate: float = Field(default=0.003, gt=0)
    prior_resize: Literal["area", "bilinear"] = "area"
    precision: Literal["float32", "bfloat16"] = "float32"
    backend: Backend = "plain"
    channels_last: bool = True
    cuda_graph: bool = False
    threads: int = Field(default=1, ge=1, le=256)


class Confusion(Record):
    """Pixels, summed over some slices."""

    slices: int = 0
    tp: int = 0
    fp: int = 0
    fn: int = 0

    def __add__(self, other: "Confusion") -> "Confusion":
        return Confusion(**{key: value + vars(other)[key] for key, value in vars(self).items()})

    @property
    def has_lesion(self) -> bool:
        return self.tp + self.fn > 0

    @property
    def dice(self) -> float:
        return 2 * self.tp / (2 * self.tp + self.fp + self.fn)


class Scores(Record):
    """Held-out results, in a form that adds up over folds."""

    # Patients are numbered; where there are no ids, everything is patient 0.
    patients: dict[int, Confusion]
    lesion_slices: int
    lesion_slice_dice_sum: float
    clean_slices_left_clean: int

    def __add__(self, other: "Scores") -> "Scores":
        numbers, none = sorted({*self.patients, *other.patients}), Confusion()
        return Scores(
            patients={n: self.patients.get(n, none) + other.patients.get(n, none) for n in numbers},
            lesion_slices=self.lesion_slices + other.lesion_slices,
            lesion_slice_dice_sum=self.lesion_slice_dice_sum + other.lesion_slice_dice_sum,
            clean_slices_left_clean=self.clean_slices_left_clean + other.clean_slices_left_clean,
        )

    @property
    def pooled(self) -> Confusion:
        return sum(self.patients.values(), Confusion())


class Floors(Record):
    kind: Literal["floors"] = "floors"
    scores: dict[str, Scores]
    intensity_threshold: int


class SiteState(Record):
    """One site of a trained network, over the test slices."""

    size: tuple[int, int]
    # Of its gate's hidden layer: no unit ever fires, so the gate is a constant.
    gate_is_dead: bool | None = None
    # Among slices whose full-size prior is not empty.
    empty_prior_share: float | None = None
    # Pearson's r between the block's spatial map and the lesion mask.
    map_correlation: float | None = None


class Trained(Record):
    kind: Literal["train"] = "train"
    recipe: Recipe
    outcome: Literal["trained", "diverged", "collapsed"]
    # The mean training loss over each run of steps, and the step at which that run ends.
    losses: list[float]
    loss_steps: list[int]
    seconds: float
    scores: Scores | None
    sites: dict[str, SiteState] = {}
