"""Profiling one module, from its timing to the record."""

import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass, field
from functools import cached_property
from statistics import median

import torch
from torch import Tensor, nn

from fambench.backends.switch import use_backend
from fambench.errors import NotApplicableError, describe_error
from fambench.profiling.labels import Labels
from fambench.profiling.perfetto import events_of
from fambench.profiling.places import Places
from fambench.profiling.recording import record
from fambench.profiling.rows import rows_of, waits_of
from fambench.profiling.survey import Survey
from fambench.profiling.trace import TracedCall, read_calls
from fambench.profiling.uses import Use, uses_at
from fambench.profiling.waiting import WaitFinder
from fambench.records.profile import Profile, Saving, Spelling, Wait
from fambench.records.timing import Timings, Workload
from fambench.timing.calls import module_call
from fambench.timing.clocks import Call
from fambench.timing.sampling import time_calls

# Reading a recorded call takes several times as long as a small one runs.
MOST_RECORDED_CALLS, RECORDED_SHARE = 60, 0.3
LONG_CALL_MS = 1000


@dataclass
class Profiler:
    """`shown` names the block or network within `module`, which may only pass its inputs on."""

    module: nn.Module
    inputs: Sequence[Tensor]
    workload: Workload
    seconds: float
    shown: str = ""
    sites: Mapping[str, nn.Module] = field(default_factory=dict)
    after_round: Callable[[], None] = lambda: None
    remarks: list[str] = field(default_factory=list)

    def profile(self, advises: bool = True, keeps_trace: bool = False) -> Profile:
        """All timing comes first, since a GPU's launches can stay slower after it is profiled."""
        device, backend = self.inputs[0].device, self.workload.backend
        graphs = _compiled_graphs()
        self.module.train(self.workload.mode != "inference")
        switched = self.module if backend == "plain" else use_backend(self.module, backend)
        call = module_call(switched, self.inputs, self.workload.mode)
        timings = self._time({"call": call}, least_rounds=2)
        time_ms = timings.median_ms("call")
        is_as_written = backend == "plain" and _compiled_graphs() == graphs
        spellings, edited = self._advice() if advises and is_as_written else ([], None)
        if edited and not self.sites:
            time_ms = edited.before_ms  # the same call, so that only one time is given for it

        calls = read_calls(record(call, self._calls_to_record(time_ms), device))
        on_gpu = device.type == "cuda"
        if on_gpu and not any(step.launched for each in calls for step in each.steps):
            raise NotApplicableError(
                "The profiler saw no kernel: either none runs, or it may not use CUPTI here."
            )
        labels = Labels() if backend == "compiled" else self._labels(switched, call)
        typical = sorted(calls, key=lambda each: each.duration_us)[(len(calls) - 1) // 2]
        return Profile(
            shape=self.workload.shape,
            time_ms=time_ms,
            profiled_ms=median(each.duration_us for each in calls) / 1e3,
            was_busy=timings.was_busy,
            rows=rows_of(calls, labels, time_ms, on_gpu, backend == "plain"),
            least_work=None if backend == "plain" or self.sites else self._least_work(),
            spellings=spellings,
            edited=edited,
            waits=self._waits(calls, labels) if advises else [],
            remarks=self.remarks,
            trace=events_of(typical, labels.of(typical)) if keeps_trace else [],
        )

    def _time(self, calls: dict[str, Call], least_rounds: int) -> Timings:
        device, after_round = self.inputs[0].device, self.after_round
        return time_calls(
            calls, self.seconds, device, least_rounds=least_rounds, after_round=after_round
        )

    def _calls_to_record(self, time_ms: float) -> int:
        """With three, the median passes over one that was disturbed."""
        fitting = int(1e3 * RECORDED_SHARE * self.seconds / time_ms)
        return min(max(fitting, 1 if time_ms > LONG_CALL_MS else 3), MOST_RECORDED_CALLS)

    def _places_in(self, module: nn.Module) -> Places:
        """`module` may be a twin of ours, whose parts have the same names."""
        paths = {part: path for path, part in self.module.named_modules()}
        sites = {name: module.get_submodule(paths[site]) for name, site in self.sites.items()}
        return Places(module.get_submodule(self.shown), sites)

    @cached_property
    def _uses(self) -> list[Use]:
        """A network's own time would drown what a block saves, so its blocks are called alone."""
        whole = Use(self.module, self.inputs)
        return uses_at(self.sites.values(), whole) if self.sites else [whole]

    @contextmanager
    def _watching(self, lost: str) -> Iterator[None]:
        """Code that runs by itself may still refuse to be copied or watched. That is no failure."""
        try:
            yield
        except Exception as error:
            self.remarks.append(f"{lost}, since trying raised {describe_error(error)}")

    def _advice(self) -> tuple[list[Spelling], Saving | None]:
        from fambench.profiling.advice import Adviser  # Numba takes a while to import

        with self._watching("No other spelling could be timed"):
            places = self._places_in(self.module)
            return Adviser(self._uses, self.workload.mode, places, self._time).advice()
        return [], None

    def _labels(self, module: nn.Module, call: Call) -> Labels:
        survey = Survey(self._places_in(module))

        def surveyed() -> None:
            with _uncompiled(), survey:
                call()

        with self._watching("Lines and counts could not be found"):
            return Labels(read_calls(record(surveyed, 1, self.inputs[0].device))[0], survey.notes)
        return Labels()

    def _least_work(self) -> tuple[int, int] | None:
        with self._watching("The plain module could not be counted"):
            call = module_call(self.module, self.inputs, self.workload.mode)
            with _uncompiled(), Survey(self._places_in(self.module)) as survey:
                call()
            operations = sum(note.operations or 0 for note in survey.notes)
            # Backward reads the features and a gradient, and writes a gradient.
            passes = 2 if self.workload.mode == "inference" else 5
            weights = sum(weight.nbytes for weight in self.module.parameters())
            return operations, passes * self.inputs[0].nbytes + weights
        return None

    def _waits(self, calls: list[TracedCall], labels: Labels) -> list[Wait]:
        """A GPU's trace shows them. On a CPU, the functions that are called do."""
        if self.inputs[0].is_cuda:
            return waits_of(calls, labels)
        finder = WaitFinder(self._places_in(self.module))
        with (
            self._watching("Waits could not be looked for"),
            torch.no_grad(),
            _uncompiled(),
            finder,
        ):
            for module, inputs in self._uses:
                module(*inputs)
        return list(finder.waits)


def _compiled_graphs() -> int:
    """A block may compile itself, and the compiler has rewrites of its own."""
    compiler = sys.modules.get("torch._dynamo")
    return int(compiler.utils.counters["stats"]["unique_graphs"]) if compiler else 0


def _uncompiled() -> AbstractContextManager[object]:
    """The compiler would trace our watchers. Nothing can have used it unless it is loaded."""
    is_loaded = "torch._dynamo" in sys.modules
    return torch.compiler.set_stance("force_eager") if is_loaded else nullcontext()
