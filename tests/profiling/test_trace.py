"""Reading traces: two real ones of an H100, and made-up ones whose rows are worked out by hand."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from fambench.profiling.labels import Label, Labels
from fambench.profiling.perfetto import events_of, trace_text
from fambench.profiling.rows import rows_of, waits_of
from fambench.profiling.trace import BACKWARD_NODE, CALL, NOTE, read_calls
from fambench.records.profile import OTHER_CODE, REST, Place


@pytest.fixture
def h100(shared_data):
    def events(name):
        path = shared_data.parent / "gpu" / f"{name}.trace.json"
        if not path.exists():
            pytest.skip("the H100's traces are not beside this checkout")
        return json.loads(path.read_text())["traceEvents"]

    return events


def span(name, start, length, category="cpu_op", thread=1, **args):
    event = {"ph": "X", "cat": category, "name": name, "ts": start, "dur": length}
    return event | {"pid": 1, "tid": thread, "args": args}


def mark(name, start, length):
    return span(name, start, length, "user_annotation")


def launch(number, start, kernel_start, kernel_length, thread=1, name="kernel"):
    return [
        span("cudaLaunchKernel", start, 1, "cuda_runtime", thread, correlation=number),
        span(name, kernel_start, kernel_length, "kernel", 7, correlation=number),
    ]


def microseconds(rows):
    return {row.title: pytest.approx(1e3 * row.time_ms) for row in rows}


def test_the_usual_cbam_on_an_h100_is_one_pooling_kernel(h100):
    rows = rows_of(read_calls(h100("usual-cbam")), Labels(), 24.1, on_gpu=True)
    assert (rows[0].operator, rows[0].launches) == ("adaptive_max_pool2d", 1)
    assert rows[0].time_ms == pytest.approx(23.25358)  # its call took the host only 21 µs
    convolutions = next(row for row in rows if row.operator == "conv2d")
    assert (convolutions.calls, convolutions.launches) == (5, 6)  # the last also adds a bias
    assert 1e3 * convolutions.time_ms == pytest.approx(4.224 + 2.048 + 4.192 + 1.856 + 40.8 + 2.976)


@pytest.mark.parametrize(("name", "time_ms"), [("usual-cbam", 24.1), ("fam", 0.589)])
def test_every_kernel_of_an_h100_is_in_one_row_and_the_rest_is_idle(h100, name, time_ms):
    events = h100(name)
    work = [e["dur"] for e in events if e.get("cat") in ("kernel", "gpu_memset")]
    rows = rows_of(read_calls(events), Labels(), time_ms, on_gpu=True)
    assert sum(row.launches or 0 for row in rows) == len(work)
    idle = next(row for row in rows if row.operator == REST)
    assert idle.time_ms == pytest.approx(time_ms - sum(work) / 1e3)
    assert sum(row.time_ms for row in rows) == pytest.approx(time_ms)


def test_the_host_of_an_h100_waits_for_the_pooling(h100):
    (wait,) = waits_of(read_calls(h100("usual-cbam")), Labels())
    assert (wait.cause, wait.waited_ms) == ("cudaDeviceSynchronize", pytest.approx(22.912704))


def test_a_wait_has_its_operators_line_and_includes_a_copy_that_blocks():
    place = Place(line="mine.py:3")
    events = [
        span("aten::item", 0, 100),
        mark(f"{NOTE}0", 1, 1),
        span("cudaMemcpyAsync", 5, 80, "cuda_runtime", correlation=1),
        span("cudaStreamSynchronize", 90, 5, "cuda_runtime", correlation=2),
        span("aten::copy_", 200, 20),
        span("cudaMemcpyAsync", 205, 5, "cuda_runtime", correlation=3),
    ]
    calls = read_calls(events)
    (wait,) = waits_of(calls, Labels(calls[0], [Label(place)]))
    assert (wait.cause, wait.place, wait.waited_ms) == ("item", place, 0.085)


def test_backward_kernels_of_another_thread_go_to_the_line_that_made_their_node():
    def numbered(name, start, number, thread=1):
        return span(name, start, 10, thread=thread, **{"Sequence number": number})

    events = [
        mark(CALL, 0, 100),
        *(numbered("aten::rand", 0, 4), mark(f"{NOTE}0", 5, 1)),  # shows 4, and makes no node
        *(numbered("aten::mul", 20, 4), mark(f"{NOTE}1", 25, 1), *launch(1, 22, 30, 7)),
        *launch(2, 40, 45, 3, name="gate_kernel"),
        numbered(f"{BACKWARD_NODE}MulBackward0", 60, 4, thread=2),
        *launch(3, 62, 120, 20, thread=2),
    ]
    calls = read_calls(events)
    labels = Labels(calls[0], [Label(Place(line="a.py:1")), Label(Place(line="a.py:2"))])
    rows = rows_of(calls, labels, 0.1, on_gpu=True)
    assert microseconds(rows) == {REST: 70, "mul (backward)": 20, "mul": 7, "gate_kernel": 3}
    assert [row.place.line for row in rows] == [None, "a.py:2", "a.py:2", "a.py:2"]
    assert calls[0].duration_us == 140


def test_the_profilers_cost_is_taken_from_the_operator_that_has_the_events():
    """Each takes 10 µs, with 5 between them. Each of 20 events, and the call's own, adds 0.5."""
    inner = [span("aten::inner", 1 + number, 0.5) for number in range(18)]
    events = [mark(CALL, 0, 35.5), span("aten::many", 0, 19.25), *inner]
    events.append(span("aten::one", 25.25, 10.25))
    rows = rows_of(read_calls(events), Labels(), 0.025, on_gpu=False)
    found = {row.operator: 1e3 * row.time_ms for row in rows}
    assert found["many"] == pytest.approx(found["one"])
    assert found == pytest.approx({"many": 10, "one": 10, REST: 5}, abs=0.6)


def test_one_disturbed_call_changes_nothing_and_long_stretches_are_other_code():
    def call(start, first_us):
        second = span("aten::second", start + first_us + 500, 100)
        return [mark(CALL, start, first_us + 600), span("aten::first", start, first_us), second]

    calls = read_calls([*call(0, 400), *call(10_000, 5000), *call(20_000, 400)])
    rows = rows_of(calls, Labels(), 1.0, on_gpu=False)
    assert microseconds(rows) == {OTHER_CODE: 500, "first": 400, "second": 100}


def test_an_operator_that_is_called_another_number_of_times_gets_no_line():
    notes = [Label(Place(line="a.py:1")), Label(Place(line="a.py:2"))]
    surveyed = [span("aten::add", 0, 5), mark(f"{NOTE}0", 1, 1)]
    surveyed += [span("aten::mul", 10, 5), mark(f"{NOTE}1", 11, 1)]
    (call,) = read_calls(
        [span(f"aten::{n}", 10 * i, 5) for i, n in enumerate(["add", "mul", "add"])]
    )
    labels = Labels(read_calls(surveyed)[0], notes).of(call)
    assert [labels[step].place.line for step in call.steps] == [None, "a.py:2", None]


@given(
    st.lists(st.tuples(st.sampled_from("abc"), st.floats(0, 900), st.floats(0.1, 900)), min_size=1),
    st.floats(0.001, 100),
    st.booleans(),
)
def test_rows_sum_to_the_time_without_the_profiler(operators, time_ms, on_gpu):
    events, now = [], 0
    for number, (name, gap, length) in enumerate(operators):
        events += [span(name, now + gap, length + 2), *launch(number, now + gap + 1, now, length)]
        now += gap + length + 2
    rows = rows_of(read_calls([mark(CALL, 0, now), *events]), Labels(), time_ms, on_gpu)
    assert sum(row.time_ms for row in rows) == pytest.approx(time_ms)
    assert sum(row.calls for row in rows) == len(operators)
    assert all(row.time_ms > 0 for row in rows)


def test_a_saved_trace_has_each_call_as_a_process_and_no_folder():
    events = [span("triton_poi_0", 50, 10, kernel_file="/home/ada/cache/k.py")]
    (call,) = read_calls([*events, *launch(1, 52, 70, 5)])
    own = events_of(call, {call.steps[0]: Label(Place(module="gate", line="mine.py:3"))})
    text = trace_text({"first": own, "second": own})
    saved = json.loads(text)["traceEvents"]
    assert "/home" not in text and "k.py" in text
    assert [e["args"]["name"] for e in saved if e["name"] == "process_name"] == ["first", "second"]
    second = {e["name"]: e for e in saved if e["pid"] == 2 and e["ph"] == "X"}
    assert (second["mine.py:3 in gate"]["ts"], second["kernel"]["ts"]) == (0, 20)
    assert second["kernel"]["tid"] != second["triton_poi_0"]["tid"]
