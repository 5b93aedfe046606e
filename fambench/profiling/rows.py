"""From profiled calls to rows that sum to the time of a call without the profiler."""

from collections import defaultdict
from collections.abc import Iterator
from statistics import median
from typing import NamedTuple

from fambench.profiling.labels import Label, Labels, total
from fambench.profiling.trace import Step, TracedCall
from fambench.records.profile import OTHER_CODE, REST, Phase, Place, ProfileRow, Wait

# Recording an event costs the host about 0.2 microseconds. More than this is noise.
MOST_US_FOR_AN_EVENT = 0.6
# However many events a step holds, recording them is not taken to be more than this share of it.
MOST_OVERHEAD_SHARE = 0.75
# A stretch between two operators is other code if Python's own steps cannot explain it. They take
# longer after large operators, which empty the caches.
SHORTEST_OTHER_CODE_US, OTHER_CODE_SHARE, LONGEST_PYTHON_US = 40, 0.02, 300


class Key(NamedTuple):
    operator: str
    phase: Phase | None = None
    place: Place = Place()


class Part(NamedTuple):
    key: Key
    time_us: float
    step: Step | None = None
    label: Label = Label()


def rows_of(
    calls: list[TracedCall], labels: Labels, time_ms: float, on_gpu: bool, is_plain: bool = True
) -> list[ProfileRow]:
    """Each row's time is its median over the calls.

    On a GPU it is its kernels' time, which the profiler leaves alone, and the rest is the time
    for which the GPU stood idle. On a CPU the profiler's own cost is taken off each operator, and
    the shares that remain are those of `time_ms`. A backend that is not plain runs kernels of its
    own between the operators.
    """
    event_us = 0.0 if on_gpu else _us_for_an_event(calls, time_ms)
    python_us = min(OTHER_CODE_SHARE * 1e3 * time_ms, LONGEST_PYTHON_US) if is_plain else 0
    least_us = max(SHORTEST_OTHER_CODE_US, python_us)
    parts: defaultdict[Key, list[list[Part]]] = defaultdict(lambda: [[] for _ in calls])
    for number, call in enumerate(calls):
        own = labels.of(call)
        found = _device_parts(call, own) if on_gpu else _host_parts(call, own, event_us, least_us)
        for part in found:
            parts[part.key][number].append(part)
    times_ms = {
        key: median(sum(part.time_us for part in of_call) for of_call in by_call) / 1e3
        for key, by_call in parts.items()
    }
    if on_gpu:
        times_ms[Key(REST)] = max(0, time_ms - sum(times_ms.values()))
    scale = time_ms / sum(times_ms.values())
    rows = [
        _row(key, scale * ms, max(parts[key], key=len), on_gpu)
        for key, ms in times_ms.items()
        if ms > 0
    ]
    return sorted(rows, key=lambda row: -row.time_ms)


def _us_for_an_event(calls: list[TracedCall], time_ms: float) -> float:
    """The profiler's cost is what it added to a call, spread over the events that it recorded."""
    added_us = median(call.host_us for call in calls) - 1e3 * time_ms
    events = median(sum(len(step.events) for step in call.steps) for call in calls)
    return min(max(0, added_us / (events + 1)), MOST_US_FOR_AN_EVENT)


def _key(step: Step, label: Label) -> Key:
    return Key((step.cause or step).name, step.phase, label.place)


def _device_parts(call: TracedCall, labels: dict[Step, Label]) -> Iterator[Part]:
    for step in call.steps:
        if step.launched:
            yield Part(_key(step, labels[step]), step.device_us, step, labels[step])


def _host_parts(
    call: TracedCall, labels: dict[Step, Label], event_us: float, least_us: float
) -> Iterator[Part]:
    """Half of an event's cost falls outside it, so for a step's own event between the steps."""

    def less_overhead(time_us: float, events: float) -> float:
        return time_us - min(events * event_us, MOST_OVERHEAD_SHARE * time_us)

    def between(time_us: float, before: Key, is_backward: bool) -> Part:
        """The backward pass has only autograd's own work between its nodes."""
        if time_us < least_us or before.phase != "forward" or is_backward:
            return Part(Key(REST), less_overhead(max(0, time_us), 0.5))
        return Part(before._replace(operator=OTHER_CODE), time_us)

    key, end_us = Key(REST, "forward" if call.is_compiled else None), call.start_us
    for step in call.steps:
        yield between(step.start_us - end_us, key, step.phase == "backward")
        key, end_us = _key(step, labels[step]), max(end_us, step.end_us)
        time_us = less_overhead(step.end_us - step.start_us, len(step.events) - 0.5)
        yield Part(key, time_us, step, labels[step])
    yield between(call.end_us - end_us, key, False)


def _row(key: Key, time_ms: float, parts: list[Part], on_gpu: bool) -> ProfileRow:
    steps = [part.step for part in parts if part.step]
    if not steps:
        return ProfileRow(**key._asdict(), time_ms=time_ms)
    return ProfileRow(
        **key._asdict(),
        time_ms=time_ms,
        # One operator may make several nodes of the backward pass.
        calls=len({step.cause or step for step in steps}),
        launches=sum(len(step.launched) for step in steps) if on_gpu else None,
        operations=total(part.label.operations for part in parts),
        bytes_moved=total(part.label.bytes_moved for part in parts),
    )


def waits_of(calls: list[TracedCall], labels: Labels) -> list[Wait]:
    """Where the host waited for a GPU, with the median over the calls of how long."""
    waited: defaultdict[Key, list[float]] = defaultdict(lambda: [0.0] * len(calls))
    for number, call in enumerate(calls):
        for step, label in labels.of(call).items():
            if (waited_us := step.waited_us) is not None:
                waited[_key(step, label)][number] += waited_us
    waits = [
        Wait(cause=key.operator, place=key.place, waited_ms=median(by_call) / 1e3)
        for key, by_call in waited.items()
    ]
    return sorted(waits, key=lambda wait: -(wait.waited_ms or 0))
