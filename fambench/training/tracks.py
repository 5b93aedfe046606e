"""Where one run's work is queued. On a GPU each run has a stream and a generator of its own."""

from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import torch

Step = Callable[[], object]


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


class CudaTrack(Track):
    """Graphs that shared a stream or a generator would share cuBLAS's workspace and dropout."""

    can_capture = True

    def __init__(self, device: torch.device) -> None:
        super().__init__(device)
        self.stream = torch.cuda.Stream(device)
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
        graph = torch.cuda.CUDAGraph()
        graph.capture_begin()  # torch.cuda.graph would wait for all runs, and empty their cache
        step()
        graph.capture_end()
        return graph.replay

    def mark(self) -> None:
        self.marks.append(self.stream.record_event())

    def backlog(self) -> int:
        while self.marks and self.marks[0].query():
            self.marks.popleft()
        return len(self.marks)


def track_for(device: torch.device) -> Track:
    return CudaTrack(device) if device.type == "cuda" else Track(device)
