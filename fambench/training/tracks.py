"""Where one run's work is queued. On a GPU each run has a stream and a generator of its own."""

import gc
import weakref
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from functools import cache
from typing import Generic, TypeVar

import torch

from fambench.records.suite import MOST_RUNS_PER_GPU

Step = Callable[[], object]
Lent = TypeVar("Lent")


class Track:
    """A CPU does each step as it is asked, and one run at a time."""

    can_capture = False

    def __init__(self, device: torch.device) -> None:
        self.device = device

    @contextmanager
    def in_use(self) -> Iterator[None]:
        yield

    @contextmanager
    def refusing_to_wait(self) -> Iterator[None]:
        """Raises RuntimeError at any operation that waits for the device."""
        yield

    def capture(self, step: Step) -> Step:
        raise NotImplementedError

    def mark(self) -> None:
        """Note that a turn's work has been queued."""

    def backlog(self) -> int:
        """The marked turns that the device has not finished."""
        return 0


class Lender(Generic[Lent]):
    """Lends each thing to one borrower, until that borrower no longer exists."""

    def __init__(self, things: Iterable[Lent]) -> None:
        self.free = deque(things)

    def lend_to(self, borrower: object) -> Lent:
        if not self.free:
            gc.collect()  # a traceback may hold a run that has ended
        thing = self.free.popleft()
        weakref.finalize(borrower, self.free.append, thing)
        return thing


@cache
def _streams(device: torch.device) -> Lender[torch.cuda.Stream]:
    """Torch has only so many, and hands them out in turn whether or not they are in use."""
    return Lender(torch.cuda.Stream(device) for _ in range(MOST_RUNS_PER_GPU))


class CudaTrack(Track):
    """Graphs that shared a stream or a generator would share cuBLAS's workspace and dropout.

    The end of a graph frees its stream's workspace, so a track keeps both until its own end.
    """

    can_capture = True

    def __init__(self, device: torch.device) -> None:
        super().__init__(device)
        self.stream = _streams(device).lend_to(self)
        self.graph: torch.cuda.CUDAGraph | None = None
        self.default = torch.cuda.default_generators[self.stream.device_index]
        self.generator = self.default.clone_state()
        self.marks: deque[torch.cuda.Event] = deque()

    @contextmanager
    def in_use(self) -> Iterator[None]:
        shared = self.default.graphsafe_get_state()
        self.default.graphsafe_set_state(self.generator)
        try:
            with torch.cuda.stream(self.stream):
                yield
        finally:
            self.default.graphsafe_set_state(shared)

    @contextmanager
    def refusing_to_wait(self) -> Iterator[None]:
        torch.cuda.set_sync_debug_mode("error")
        try:
            yield
        finally:
            torch.cuda.set_sync_debug_mode("default")

    def capture(self, step: Step) -> Step:
        self.graph = torch.cuda.CUDAGraph()
        self.graph.capture_begin()  # torch.cuda.graph waits for all runs, and empties their cache
        step()
        self.graph.capture_end()
        return self._replay

    def _replay(self) -> None:
        assert self.graph
        self.graph.replay()

    def mark(self) -> None:
        self.marks.append(self.stream.record_event())

    def backlog(self) -> int:
        while self.marks and self.marks[0].query():
            self.marks.popleft()
        return len(self.marks)


def track_for(device: torch.device) -> Track:
    return CudaTrack(device) if device.type == "cuda" else Track(device)
