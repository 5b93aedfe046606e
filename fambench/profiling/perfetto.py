"""Traces for ui.perfetto.dev, which name each operator's module and line. This needs no torch."""

import json
from collections.abc import Iterator, Mapping
from itertools import groupby

from fambench.errors import without_folders
from fambench.profiling.labels import Label
from fambench.profiling.trace import CALL, Event, Step, TracedCall


def events_of(call: TracedCall, labels: dict[Step, Label]) -> list[Event]:
    """One call from time 0, without the folders that a compiled kernel's arguments name."""
    events = [_span(CALL, "lines", call.start_us, call.end_us), *_lines(call, labels)]
    for step in call.steps:
        place, *work = labels[step]
        known = place.model_dump() | dict(zip(Label._fields[1:], work, strict=True))
        found = {key: value for key, value in known.items() if value is not None}
        events.append(step.event | {"args": step.event.get("args", {}) | found})
        events += step.within
        events += [work | {"tid": f"GPU stream {work['tid']}"} for work in step.launched]
    return [
        event | {"ts": round(event["ts"] - call.start_us, 3), "args": _shareable(event)}
        for event in events
    ]


def _span(name: str, track: str, start_us: float, end_us: float) -> Event:
    length_us = round(end_us - start_us, 3)
    return {"ph": "X", "cat": "place", "name": name, "tid": track, "ts": start_us, "dur": length_us}


def _lines(call: TracedCall, labels: dict[Step, Label]) -> Iterator[Event]:
    for place, run in groupby(call.steps, key=lambda step: labels[step].place):
        steps = list(run)
        if place.line:
            name = f"{place.line} in {place.module}" if place.module else place.line
            yield _span(name, "lines", steps[0].start_us, steps[-1].end_us)


def _shareable(event: Event) -> dict[str, object]:
    return {
        key: without_folders(value) if isinstance(value, str) else value
        for key, value in event.get("args", {}).items()
    }


def trace_text(calls: Mapping[str, list[Event]]) -> str:
    """Each call is shown as a process of its own, under its name."""
    events: list[Event] = []
    for process, (name, own) in enumerate(calls.items(), 1):
        events.append({"ph": "M", "name": "process_name", "pid": process, "args": {"name": name}})
        tracks = dict.fromkeys(event["tid"] for event in own)
        numbers = {track: 1000 * process + number for number, track in enumerate(tracks)}
        for track, number in numbers.items():
            title = {"name": track if isinstance(track, str) else "operators"}
            events.append(
                {"ph": "M", "name": "thread_name", "pid": process, "tid": number, "args": title}
            )
        events += [event | {"pid": process, "tid": numbers[event["tid"]]} for event in own]
    return json.dumps({"traceEvents": events, "displayTimeUnit": "ms"})
