"""A training run's whole state as safetensors, which holds no pickled code."""

import json
import random
from dataclasses import dataclass

import numpy as np
import torch
from safetensors.torch import load, save
from torch import Tensor, nn

from fambench.records.keys import UNSEALED


@dataclass
class TrainingState:
    model: nn.Module
    optimiser: torch.optim.Optimizer
    losses: Tensor
    step: int = 0
    seconds: float = 0.0

    def _tensors(self) -> dict[str, Tensor]:
        """Unlike a state_dict, these include buffers that are not persistent, and no duplicates."""
        named = [*self.model.named_parameters(), *self.model.named_buffers()]
        return {f"model/{name}": tensor for name, tensor in named} | {"losses": self.losses}

    def to_bytes(self) -> bytes:
        tensors = self._tensors() | {"random/cpu": torch.get_rng_state()}
        if self.losses.is_cuda:
            tensors["random/cuda"] = torch.cuda.get_rng_state(self.losses.device)
        for index, moments in self.optimiser.state_dict()["state"].items():
            tensors |= {f"optimiser/{index}/{name}": value for name, value in moments.items()}
        rest = [self.step, self.seconds, random.getstate(), np.random.get_state()]
        text = json.dumps(rest, default=np.ndarray.tolist)
        tensors["rest"] = torch.frombuffer(bytearray(text.encode()), dtype=torch.uint8)
        return as_safetensors(tensors, {"sha256": UNSEALED})

    @torch.no_grad()
    def restore(self, saved: bytes) -> None:
        """In place, so that a captured CUDA graph stays valid."""
        tensors = load(saved)
        for name, tensor in self._tensors().items():
            tensor.copy_(tensors[name])
        for index, weight in enumerate(self.optimiser.param_groups[0]["params"]):
            for name, moment in self.optimiser.state[weight].items():
                moment.copy_(tensors[f"optimiser/{index}/{name}"])
        torch.set_rng_state(tensors["random/cpu"])
        if self.losses.is_cuda:
            torch.cuda.set_rng_state(tensors["random/cuda"], self.losses.device)
        self.step, self.seconds, python, numpy = json.loads(tensors["rest"].numpy().tobytes())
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
