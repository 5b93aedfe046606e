"""The schema of a suite: what to count, time and train."""

from itertools import product
from typing import Annotated, Any, Literal

from pydantic import Field

from fambench.records.base import Backend, Precision, Record, Shape
from fambench.records.data import Reading
from fambench.records.recipe import Recipe
from fambench.records.sides import MAX_BATCH, MAX_CHANNELS, ImageSize, MapShape
from fambench.records.timing import MAX_PROCESSES, Mode
from fambench.records.variant import Control

MAX_SEEDS = 1000
MOST_RUNS_PER_GPU = 32  # the streams in torch's pool
Part = Literal["check", "count", "time", "profile", "train"]


Width = Annotated[float, Field(gt=0, le=8)]
PAPER_BLOCK_SHAPE, PAPER_IMAGE_SHAPE = (1, 16, 652, 752), (1, 1, 672, 752)


class DataSettings(Reading):
    path: str | None = None
    test_path: str | None = None
    # A function that makes the prior from an image, as "file.py:function".
    prior: str | None = None
    required: bool = False

    @property
    def reading(self) -> Reading:
        return Reading(**{name: getattr(self, name) for name in Reading.model_fields})


class CountSettings(Record):
    network_shape: MapShape = PAPER_IMAGE_SHAPE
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
    processes: int = Field(default=4, ge=1, le=MAX_PROCESSES)
    threads: int | None = Field(default=None, ge=1, le=256)
    cold_cache: bool = False
    cudnn_autotune: bool = True


class TimeSettings(Sampling):
    # The first of each is the one that the tables lead with.
    precisions: list[Precision] = Field(default=["float32"], min_length=1)
    modes: list[Mode] = Field(default=["inference"], min_length=1)
    cuda_graph: Literal["both"] | bool = False
    sweep: Sweep = Sweep()
    network_shape: MapShape = PAPER_IMAGE_SHAPE
    network_width: Width = 1.0
    network_modes: list[Mode] = ["inference"]
    cpu_network_shape: MapShape | None = None
    cpu_network_width: Width | None = None
    blocks_alone: bool = True
    ceilings: bool = True
    sites: bool = True
    tuned: bool = True
    # The networks as they are trained: at batch 1, and at a batch for images a second.
    trained: bool = True
    throughput_batch: int | None = Field(default=None, ge=1, le=MAX_BATCH)

    @property
    def graphs(self) -> list[bool]:
        """Whether a graph is replayed, for each way of launching that is timed."""
        return [False, True] if self.cuda_graph == "both" else [bool(self.cuda_graph)]

    @property
    def sampling(self) -> Sampling:
        return Sampling(**{name: getattr(self, name) for name in Sampling.model_fields})


class ProfileSettings(Record):
    """Shapes, precision and mode are the first of `time`'s."""

    seconds: float = Field(default=0.3, gt=0, le=3600)
    blocks_alone: bool = True
    networks: bool = False


class NetworkRecipe(Record):
    width: Width | None = None
    steps: int | None = Field(default=None, ge=1, le=10_000_000)
    learning_rate: float | None = Field(default=None, gt=0)


class TrainSettings(Recipe):
    # None leaves the size to the data.
    size: ImageSize | None = None
    epochs: int | None = Field(default=None, ge=1, le=10_000)
    seeds: int = Field(default=1, ge=1, le=MAX_SEEDS)
    split: Literal["auto", "patient", "slice"] = "auto"
    folds: int = Field(default=1, ge=1, le=100)
    test_share: float = Field(default=0.2, gt=0, lt=1)
    networks: list[str] | None = None
    per_network: dict[str, NetworkRecipe] = {}
    controls: list[Control] = []
    # Shares of the steps. None is a quarter and all of them in a run that can give verdicts.
    budgets: list[Annotated[float, Field(gt=0, le=1)]] | None = None
    # What a run should roughly take, which sets the steps for data other than lung CT.
    run_seconds: float = Field(default=100, gt=0)
    runs_per_gpu: int = Field(default=MOST_RUNS_PER_GPU, ge=1, le=MOST_RUNS_PER_GPU)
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
    block_shape: MapShape = PAPER_BLOCK_SHAPE
    backend: Backend = "plain"
    tf32: bool = False
    hang_seconds: float = Field(default=900, gt=0)
    checkpoint_seconds: float = Field(default=30, ge=0)
    data: DataSettings = DataSettings()
    count: CountSettings = CountSettings()
    time: TimeSettings = TimeSettings()
    profile: ProfileSettings = ProfileSettings()
    train: TrainSettings = TrainSettings()
    slurm: SlurmSettings = SlurmSettings()

    @property
    def parts(self) -> list[Part]:
        """Whatever times also profiles."""
        return [*self.only, "profile"] if "time" in self.only else self.only
