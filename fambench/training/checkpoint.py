"""A training run's whole state, in memory or as safetensors, which hold no pickled code."""

import json
import random
from dataclasses import dataclass, field

import numpy as np
import torch
from safetensors.torch import load, save
from torch import Tensor, nn

from fambench.records.keys import UNSEALED

Snapshot = dict[str, Tensor]


@dataclass
class TrainingState:
    model: nn.Module
    optimiser: torch.optim.Optimizer
    losses: Tensor
    # The step again, on the device, where a graph reads and advances it.
    counter: Tensor
    step: int = 0
    seconds: float = 0.0
    validation: dict[int, float] = field(default_factory=dict)

    def tensors(self) -> Snapshot:
        """Unlike a state_dict, these include buffers that are not persistent, and no duplicates."""
        tensors: Snapshot = {"losses": self.losses, "counter": self.counter}
        for name, tensor in [*self.model.named_parameters(), *self.model.named_buffers()]:
            tensors[f"model/{name}"] = tensor
            moments = self.optimiser.state.get(tensor, {})
            tensors |= {f"optimiser/{name}/{kind}": moment for kind, moment in moments.items()}
        return tensors

    def snapshot(self) -> Snapshot:
        tensors = {name: tensor.detach().clone() for name, tensor in self.tensors().items()}
        tensors["random/cpu"] = torch.get_rng_state()
        if self.losses.is_cuda:
            tensors["random/cuda"] = torch.cuda.get_rng_state(self.losses.device)
        rest = [self.step, self.seconds, self.validation, random.getstate(), np.random.get_state()]
        text = json.dumps(rest, default=np.ndarray.tolist)
        return tensors | {"rest": torch.frombuffer(bytearray(text.encode()), dtype=torch.uint8)}

    def to_bytes(self) -> bytes:
        return as_safetensors(self.snapshot(), {"sha256": UNSEALED})

    @torch.no_grad()
    def restore(self, saved: Snapshot | bytes) -> None:
        """In place, so that a captured CUDA graph stays valid."""
        tensors = load(saved) if isinstance(saved, bytes) else saved
        for name, tensor in self.tensors().items():
            tensor.copy_(tensors[name])
        torch.set_rng_state(tensors["random/cpu"])
        if self.losses.is_cuda:
            torch.cuda.set_rng_state(tensors["random/cuda"], self.losses.device)
        self.step, self.seconds, scores, python, numpy = json.loads(
            tensors["rest"].numpy().tobytes()
        )
        self.validation = {int(step): score for step, score in scores.items()}
        random.setstate((python[0], tuple(python[1]), python[2]))
        np.random.set_state(tuple(numpy))


def as_safetensors(tensors: dict[str, Tensor], metadata: dict[str, str] | None = None) -> bytes:
    layout = torch.contiguous_format
    return save(
        {
            name: t.detach().to("cpu", memory_format=layout, copy=True)
            for name, t in tensors.items()
        },
        metadata,
    )
