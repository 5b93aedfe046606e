"""How a network is trained."""

from typing import Annotated, Any, Literal, get_args

from pydantic import BeforeValidator, Field, model_validator

from fambench.records.base import Backend, Record
from fambench.records.sides import ImageSize

Augmentation = Literal["spatial", "flip", "intensity"]
LOSSES = ("dice+cross-entropy", "cross-entropy", "dice")
_PAPER: dict[str, Any] = {
    "loss": "cross-entropy",
    "augment": [],
    "optimizer": "adam",
    "weight_decay": 0.0,
    "schedule": "constant",
    "start": "kaiming",
    "recalibrate": False,
}
_STEADY = _PAPER | {"schedule": "trapezoid", "start": "base-rate", "recalibrate": True}
# A recipe is no more than defaults for these keys.
RECIPES = {
    "strong": {},
    "steady": _STEADY,
    "paper": _PAPER | {"precision": "float32", "compile": False},
}


def _all_or_none(value: Any) -> Any:
    return {True: get_args(Augmentation), False: ()}[value] if isinstance(value, bool) else value


class Recipe(Record):
    """Everything that decides a training run but the data, the block and the seed.

    The defaults are those of `strong`. A cell's recipe has nothing left at "auto".
    """

    recipe: Literal["strong", "steady", "paper"] = "strong"
    # One of LOSSES, or a spec such as "my_loss.py:focal".
    loss: str = LOSSES[0]
    augment: Annotated[tuple[Augmentation, ...], BeforeValidator(_all_or_none)] = get_args(
        Augmentation
    )
    optimizer: Literal["adam", "adamw", "sgd"] = "adamw"
    weight_decay: float = Field(default=0.05, ge=0)
    schedule: Literal["trapezoid", "constant", "cosine", "poly"] = "trapezoid"
    start: Literal["base-rate", "kaiming"] = "base-rate"
    recalibrate: bool = True
    # None trains on whole samples.
    patch: ImageSize | None = None
    width: float = Field(default=0.125, gt=0, le=8)
    steps: int = Field(default=200, ge=1, le=10_000_000)
    batch: int = Field(default=4, ge=1, le=1024)
    learning_rate: float = Field(default=0.003, gt=0)
    prior_resize: Literal["area", "bilinear"] = "area"
    precision: Literal["auto", "float32", "bfloat16"] = "auto"
    backend: Backend = "plain"
    channels_last: bool = True
    cuda_graph: bool = True
    compile: Literal["auto"] | bool = "auto"
    threads: int = Field(default=1, ge=1, le=256)

    @model_validator(mode="before")
    @classmethod
    def _fill_from_recipe(cls, given: Any) -> Any:
        return (
            RECIPES.get(str(given.get("recipe")), {}) | given if isinstance(given, dict) else given
        )

    @property
    def is_the_papers(self) -> bool:
        named = Recipe(recipe="paper", batch=1, learning_rate=0.001)
        keys = [*_PAPER, "precision", "patch", "batch", "learning_rate"]
        return all(getattr(self, key) == getattr(named, key) for key in keys)
