"""Reading a Chrome trace of torch.profiler as calls, each a list of steps. This needs no torch.

A step is an outermost event of a host thread: an operator that Python called, a node of the
backward pass, or a call of CUDA from outside torch. It owns all that happens within it, and the
GPU's work that it launched.
"""

from bisect import bisect_right
from collections import defaultdict
from dataclasses import dataclass, field
from math import inf
from typing import Any

from fambench.records.profile import Phase

Event = dict[str, Any]
# Our own annotations: one around each call, and numbered notes within its operators.
CALL, NOTE = "fambench call", "fambench note "
BACKWARD_NODE = "autograd::engine::evaluate_function: "
CUDA_CALLS = ("cuda_runtime", "cuda_driver")
DEVICE_WORK = ("kernel", "gpu_memcpy", "gpu_memset")
# torch.compile's wrappers, which would hide the operators within them.
WRAPPERS = ("Torch-Compiled Region", "## Call", "TorchDynamo", "AOTDispatcher", "Pregraph")


@dataclass(eq=False)
class Step:
    event: Event
    name: str
    phase: Phase
    within: list[Event] = field(default_factory=list)
    launched: list[Event] = field(default_factory=list)
    # For a node of the backward pass, the forward step that made it.
    cause: "Step | None" = None

    @property
    def start_us(self) -> float:
        return float(self.event["ts"])

    @property
    def end_us(self) -> float:
        return float(self.event["ts"] + self.event["dur"])

    @property
    def is_operator(self) -> bool:
        """Not a custom autograd function or a bare launch, which do work that torch cannot see."""
        return "::" in (self.cause or self).event["name"]

    @property
    def events(self) -> list[Event]:
        return [self.event, *self.within]

    @property
    def device_us(self) -> float:
        return float(sum(each["dur"] for each in self.launched))

    @property
    def waited_us(self) -> float | None:
        """None if it does not wait. A copy to pageable memory waits before it synchronizes."""
        calls = [each for each in self.events if each["cat"] in CUDA_CALLS]
        if not any("Synchronize" in each["name"] for each in calls):
            return None
        waits = (c for c in calls if "Synchronize" in c["name"] or "Memcpy" in c["name"])
        return float(sum(each["dur"] for each in waits))

    @property
    def notes(self) -> list[int]:
        names = (each["name"] for each in self.within)
        return [int(name.removeprefix(NOTE)) for name in names if name.startswith(NOTE)]


@dataclass(frozen=True)
class TracedCall:
    start_us: float
    end_us: float
    steps: list[Step]
    # Whether torch.compile ran kernels, which a CPU's trace does not show.
    is_compiled: bool = False

    @property
    def host_us(self) -> float:
        return self.end_us - self.start_us

    @property
    def duration_us(self) -> float:
        """Until the GPU is done too."""
        ends = (each["ts"] + each["dur"] for step in self.steps for each in step.launched)
        return float(max([self.end_us, *ends]) - self.start_us)


def read_calls(events: list[Event]) -> list[TracedCall]:
    """A trace without our annotations is one call."""
    spans = sorted((e for e in events if e.get("ph") == "X"), key=lambda e: (e["ts"], -e["dur"]))
    steps = _outermost(spans)
    _add_device_work(steps, spans)
    _add_causes(steps)
    marks = [e for e in spans if e["name"] == CALL and e["cat"] == "user_annotation"]
    if not marks:
        return [TracedCall(steps[0].start_us, max(s.end_us for s in steps), steps)] if steps else []
    is_compiled = any(event["name"].startswith(WRAPPERS) for event in spans)
    calls = [TracedCall(mark["ts"], mark["ts"] + mark["dur"], [], is_compiled) for mark in marks]
    for step in steps:
        latest = bisect_right(calls, step.start_us, key=lambda call: call.start_us) - 1
        if latest >= 0 and step.start_us < calls[latest].end_us:
            calls[latest].steps.append(step)
    return calls


def _outermost(spans: list[Event]) -> list[Step]:
    steps: list[Step] = []
    latest: dict[object, Step] = {}
    ends: defaultdict[object, float] = defaultdict(lambda: -inf)
    for event in spans:
        thread, name = event["tid"], event["name"]
        is_note = event["cat"] == "user_annotation" and name.startswith(NOTE)
        if not (is_note or event["cat"] in ("cpu_op", *CUDA_CALLS)) or name.startswith(WRAPPERS):
            continue
        # By its middle, since rounding can make one step's end overlap the next one's start.
        if event["ts"] + event["dur"] / 2 <= ends[thread]:
            latest[thread].within.append(event)
        elif not is_note:
            phase: Phase = "backward" if name.startswith(BACKWARD_NODE) else "forward"
            step = Step(event, name.removeprefix(BACKWARD_NODE).removeprefix("aten::"), phase)
            latest[thread], ends[thread] = step, step.end_us
            steps.append(step)
    return steps


def _add_device_work(steps: list[Step], spans: list[Event]) -> None:
    """A kernel has the correlation number of the CUDA call that launched it."""
    launchers = {
        event["args"]["correlation"]: step
        for step in steps
        for event in step.events
        if event["cat"] in CUDA_CALLS
    }
    for work in (event for event in spans if event["cat"] in DEVICE_WORK):
        if step := launchers.get(work["args"]["correlation"]):
            step.launched.append(work)
            if step.event["cat"] in CUDA_CALLS:  # no operator did, as with a Triton kernel
                step.name = work["name"].removeprefix("void ").partition("<")[0]


def _add_causes(steps: list[Step]) -> None:
    """Each operator shows the number of autograd's next node, so the last to show it made it."""
    makers: dict[int, Step] = {}
    for step in steps:
        numbers = [event.get("args", {}).get("Sequence number") for event in step.events]
        if step.phase == "backward":
            step.cause = makers.get(numbers[0])
        else:
            makers |= {number: step for number in numbers if number is not None}
