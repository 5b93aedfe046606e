"""The schema of a suite: what to count, time and train."""

import re
from itertools import product
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field

from fambench.records.base import Backend, Precision, Record, Shape, Size
from fambench.records.data import MAX_SIDE, Reading
from fambench.records.timing import Mode
from fambench.records.training import Recipe
from fambench.records.variant import Control

MAX_CHANNELS, MAX_BATCH, MAX_SEEDS = 16_384, 1024, 1000
Part = Literal["check", "count", "time", "train"]


def _sides(*limits: int) -> BeforeValidator:
    example = "x".join(["1", "16", "652", "752"][-len(limits) :])

    def parse(value: Any) -> tuple[int, ...]:
        parts = re.split(r"\s*[x×,]\s*", value.strip().lower()) if isinstance(value, str) else value
        if not isinstance(parts, list | tuple) or len(parts) != len(limits):
            raise ValueError(f"give {len(limits)} sizes, such as {example}")
        for part, limit in zip(parts, limits, strict=True):
            if limit == 1 and str(part) != "1":
                raise ValueError("a network takes an image with one channel, such as 1x1x672x752")
            if not str(part).isdecimal() or not 1 <= int(part) <= limit:
                raise ValueError(f"{part!r} must be a whole number from 1 to the limit of {limit}")
        return tuple(map(int, parts))

    return BeforeValidator(parse)


BlockShape = Annotated[Shape, _sides(MAX_BATCH, MAX_CHANNELS, MAX_SIDE, MAX_SIDE)]
ImageShape = Annotated[Shape, _sides(MAX_BATCH, 1, MAX_SIDE, MAX_SIDE)]
ImageSize = Annotated[Size, _sides(MAX_SIDE, MAX_SIDE)]
Width = Annotated[float, Field(gt=0, le=8)]
PAPER_BLOCK_SHAPE, PAPER_IMAGE_SHAPE = (1, 16, 652, 752), (1, 1, 672, 752)


class DataSettings(Reading):
    path: str | None = None
    required: bool = False

    @property
    def reading(self) -> Reading:
        return Reading(**{name: getattr(self, name) for name in Reading.model_fields})


class CountSettings(Record):
    network_shape: ImageShape = PAPER_IMAGE_SHAPE
    network_width: Width = 1.0
    blocks_alone: bool = True
    peers: bool = True
    audit: bool = True


class Sweep(Record):
    """More shapes to time the blocks at. An empty axis keeps the suite's block shape."""

    batches: list[Annotated[int, Field(ge=1, le=MAX_BATCH)]] = []
    channels: list[Annotated[int, Field(ge=1, le=MAX_CHANNELS)]] = []
    sizes: list[ImageSize] = []

    def shapes(self, base: Shape) -> list[Shape]:
        axes = self.batches or [base[0]], self.channels or [base[1]], self.sizes or [base[2:]]
        swept = [(batch, channels, *size) for batch, channels, size in product(*axes)]
        return list(dict.fromkeys([base, *swept]))


class Sampling(Record):
    seconds: float = Field(default=2.0, gt=0, le=3600)
    threads: int | None = Field(default=None, ge=1, le=256)
    cold_cache: bool = False
    cuda_graph: bool = False


class TimeSettings(Sampling):
    # The first of each is the one that the tables lead with.
    precisions: list[Precision] = Field(default=["float32"], min_length=1)
    modes: list[Mode] = Field(default=["inference"], min_length=1)
    sweep: Sweep = Sweep()
    network_shape: ImageShape = PAPER_IMAGE_SHAPE
    network_width: Width = 1.0
    network_modes: list[Mode] = ["inference"]
    cpu_network_shape: ImageShape | None = None
    cpu_network_width: Width | None = None
    blocks_alone: bool = True
    ceilings: bool = True
    sites: bool = True
    tuned: bool = True

    @property
    def sampling(self) -> Sampling:
        return Sampling(**{name: getattr(self, name) for name in Sampling.model_fields})


class NetworkRecipe(Record):
    width: Width | None = None
    steps: int | None = Field(default=None, ge=1, le=10_000_000)
    learning_rate: float | None = Field(default=None, gt=0)


class TrainSettings(Recipe):
    size: ImageSize = (64, 64)
    epochs: int | None = Field(default=None, ge=1, le=10_000)
    seeds: int = Field(default=1, ge=1, le=MAX_SEEDS)
    split: Literal["patient", "slice"] = "patient"
    folds: int = Field(default=1, ge=1, le=100)
    test_share: float = Field(default=0.2, gt=0, lt=1)
    networks: list[str] | None = None
    per_network: dict[str, NetworkRecipe] = {}
    controls: list[Control] = []
    save_weights: bool = False

    def recipe_for(self, network: str, training_slices: int) -> Recipe:
        values = {name: getattr(self, name) for name in Recipe.model_fields}
        if self.epochs:
            values["steps"] = -(-self.epochs * training_slices // self.batch)
        own = self.per_network.get(network, NetworkRecipe())
        return Recipe(**values | own.model_dump(exclude_none=True))


class SlurmSettings(Record):
    partition: str | None = None
    account: str | None = None
    gpus: int = Field(default=0, ge=0, le=1)
    cpus: int = Field(default=1, ge=1)
    memory_gb: float | None = Field(default=None, gt=0)
    minutes: int = Field(default=240, ge=3)
    parallel: int = Field(default=64, ge=1)
    sbatch: dict[str, str | int | bool] = {}


class Suite(Record):
    name: str
    # Specs as text or tables. Python callers may put classes and functions here too.
    blocks: list[Any] = Field(min_length=1)
    networks: list[Any]
    only: list[Part] = Field(default=["count", "time", "train"], min_length=1)
    block_shape: BlockShape = PAPER_BLOCK_SHAPE
    backend: Backend = "plain"
    tf32: bool = False
    hang_seconds: float = Field(default=900, gt=0)
    checkpoint_seconds: float = Field(default=30, ge=0)
    data: DataSettings = DataSettings()
    count: CountSettings = CountSettings()
    time: TimeSettings = TimeSettings()
    train: TrainSettings = TrainSettings()
    slurm: SlurmSettings = SlurmSettings()
