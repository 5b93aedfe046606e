"""Small experiments, and a CPU stand-in for CUDA graphs."""

from contextlib import contextmanager
from dataclasses import dataclass, field

import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from fambench import BlockSpec
from fambench.data.cache import prepare
from fambench.data.splits import make_splits
from fambench.execution.attempt import to_the_end
from fambench.networks.spec import NetworkSpec
from fambench.records.recipe import Recipe
from fambench.tasks import task_for
from fambench.training.experiment import Experiment
from fambench.training.tracks import Track, track_for
from fambench.training.train import train

CPU = torch.device("cpu")
SETTLED = {"precision": "float32", "cuda_graph": False, "compile": False}


@dataclass
class Checkpoints:
    start: bytes | None = None
    checkpoint_seconds: float = 1e9
    written: list = field(default_factory=list)

    def read_checkpoint(self):
        return self.start

    def write_checkpoint(self, state):
        self.written.append(state)

    def progress(self, share=None):
        pass


def experiment(block="fam", network="unet", control=None, data=None, seed=1, **recipe):
    data = data or prepare(None, (32, 32))
    settings = Recipe(**SETTLED | {"width": 1 / 16, "steps": 6} | recipe)
    split = make_splits(data, test_share=0.05)[0]
    return Experiment(
        NetworkSpec.parse(network),
        BlockSpec.parse(block),
        settings,
        task_for(data),
        split,
        seed,
        control,
    )


def finished(planned, checkpoints=None, device=CPU, track=None):
    return to_the_end(train(planned, track or track_for(device), checkpoints or Checkpoints()))


def record(*arguments, **options):
    return finished(*arguments, **options).record.model_copy(update={"seconds": 0})


class Recording(TorchDispatchMode):
    """As a CUDA graph does, it replays the operators on the same memory, and runs no Python."""

    def __init__(self):
        super().__init__()
        self.calls = []

    def __torch_dispatch__(self, func, types, args=(), kwargs=None):
        result = func(*args, **(kwargs or {}))
        if not (
            func.is_view or torch.Tag.inplace_view in func.tags or func.namespace == "profiler"
        ):
            self.calls.append((func, args, kwargs or {}, result))
        return result

    @torch.no_grad()
    def replay(self):
        for func, args, kwargs, kept in self.calls:
            for old, new in zip(tree_leaves(kept), tree_leaves(func(*args, **kwargs)), strict=True):
                if isinstance(old, torch.Tensor) and old.data_ptr() != new.data_ptr():
                    old.copy_(new)


class RecordingTrack(Track):
    """The CPU's generator stands for the one that each run has on a GPU."""

    can_capture = True

    def __init__(self, device=CPU):
        super().__init__(device)
        self.generator, self.unfinished = torch.get_rng_state(), 0

    @contextmanager
    def in_use(self):
        with torch.random.fork_rng([]):
            torch.set_rng_state(self.generator)
            yield
            self.generator = torch.get_rng_state()

    def capture(self, step):
        with Recording() as recording:
            step()
        return recording.replay

    def mark(self):
        self.unfinished += 2

    def backlog(self):
        self.unfinished = max(0, self.unfinished - 1)
        return self.unfinished
