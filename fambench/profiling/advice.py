"""Finding slow spellings, checking their equivalent forms, and timing what those save."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from time import perf_counter

import torch
from torch import Tensor, nn

from fambench.backends.advice import with_advice
from fambench.backends.rewrites.table import (
    MAP_CONVOLUTION,
    MAX_POOLING,
    REWRITES,
    UNUSED_INDICES,
    Rewrite,
)
from fambench.backends.rewrites.watching import Watcher
from fambench.counting.operators import tensors_in
from fambench.profiling.places import Places
from fambench.profiling.uses import Use
from fambench.records.profile import Place, Saving, Spelling
from fambench.records.timing import MIN_ROUNDS, SAME_MARGIN, Mode, Timings
from fambench.timing.calls import module_call
from fambench.timing.clocks import Call

AS_WRITTEN, EDITED = "as written", "edited"
# With ten rounds, one disturbed round does not decide an interval. Long calls are steadier, and
# get the fewest that give one. A saving that is left in doubt is decided by a new, longer sample.
ROUNDS, LONG_CALL_SECONDS, TIMES_LONGER_IN_DOUBT = 10, 0.1, 3
# Their gradients are shared among tied maxima, where torch gives them to one.
MAXIMA = (MAX_POOLING, UNUSED_INDICES)
# How far a result may move, as a share of its norm. Sums in another order round differently.
TOLERANCES = {torch.bfloat16: 5e-2, torch.float16: 1e-2}
USUAL_TOLERANCE = 1e-3


@dataclass(frozen=True)
class Adviser:
    """Its uses are called in turn: one module, or the blocks at all of a network's sites."""

    uses: Sequence[Use]
    mode: Mode
    places: Places
    time: Callable[[dict[str, Call], int], Timings]

    def advice(self) -> tuple[list[Spelling], Saving | None]:
        """Every spelling, the greatest saving first, and the saving of all edits together."""
        found = self._found()
        if not found:
            return [], None
        start = perf_counter()
        results = self._results([])
        rounds = MIN_ROUNDS if perf_counter() - start > LONG_CALL_SECONDS else ROUNDS
        checked = {name: self._check(REWRITES[name], results) for name in found}
        del results
        equivalent = {name: [name] for name, (is_equal, _) in checked.items() if is_equal}
        savings = self._savings(equivalent, rounds)
        in_doubt = {name: [name] for name, saving in savings.items() if _is_in_doubt(saving)}
        savings |= self._savings(in_doubt, TIMES_LONGER_IN_DOUBT * rounds)
        spellings = [
            Spelling(
                name=name,
                advice=self._worded(REWRITES[name]),
                operators=sorted({each.__name__ for each in REWRITES[name].respellings}),
                places=list(places),
                is_edit=REWRITES[name] is not MAP_CONVOLUTION,
                saving=savings.get(name),
                gradients_agree=checked[name][1],
            )
            for name, places in found.items()
        ]
        spellings.sort(key=lambda each: -each.saving.saved_ms.value if each.saving else 0)
        edits = [each.name for each in spellings if each.is_edit and each.saves]
        if len(edits) > 1:
            return spellings, self._savings({EDITED: edits}, rounds)[EDITED]
        return spellings, savings[edits[0]] if edits else None

    def _found(self) -> dict[str, dict[Place, None]]:
        """As `slow_spellings` does, but with the module: one line may call many convolutions."""
        found: defaultdict[str, dict[Place, None]] = defaultdict(dict)

        def note(rewrite: Rewrite, _caller: object) -> None:
            found[rewrite.name][self.places.here()] = None

        with torch.inference_mode(self.mode == "inference"), Watcher(tuple(REWRITES), True, note):
            for module, inputs in self.uses:
                module(*inputs)
        return found

    def _module(self, use: Use, names: list[str]) -> nn.Module:
        return with_advice(use.module, *names) if names else use.module

    def _results(self, names: list[str]) -> tuple[list[Tensor], list[Tensor]]:
        """The outputs and the gradients."""
        outputs: list[Tensor] = []
        gradients: list[Tensor] = []
        for use in self.uses:
            module, inputs = self._module(use, names), [x.clone() for x in use.inputs]
            with torch.random.fork_rng([x.device for x in inputs[:1] if x.is_cuda]):
                with torch.no_grad():
                    outputs.append(module(*inputs))
                if self.mode != "inference":
                    gradients += tensors_in(module_call(module, inputs, self.mode)())
        return outputs, gradients

    def _check(
        self, rewrite: Rewrite, wanted: tuple[list[Tensor], list[Tensor]]
    ) -> tuple[bool, bool | None]:
        """Whether its form is equivalent, and whether the gradients agree."""
        outputs, gradients = self._results([rewrite.name])
        if self.mode == "inference":
            return agree(outputs, wanted[0]), None
        gradients_agree = agree(gradients, wanted[1])
        return agree(outputs, wanted[0]) and (gradients_agree or rewrite in MAXIMA), gradients_agree

    def _savings(self, forms: dict[str, list[str]], rounds: int) -> dict[str, Saving]:
        def call_of(names: list[str]) -> Call:
            calls = [module_call(self._module(u, names), u.inputs, self.mode) for u in self.uses]
            return lambda: [call() is None for call in calls]  # so that no result is held

        if not forms:
            return {}
        calls = {name: call_of(names) for name, names in {AS_WRITTEN: [], **forms}.items()}
        timings = self.time(calls, rounds)
        return {name: saving_of(timings, name) for name in forms}

    def _worded(self, rewrite: Rewrite) -> str:
        """The table's advice is written for 2-D maps."""
        is_volume = self.uses[0].inputs[0].ndim == 5
        return rewrite.advice.replace("(2, 3)", "(2, 3, 4)") if is_volume else rewrite.advice


def saving_of(timings: Timings, name: str) -> Saving:
    ratio = timings.ratio(name, AS_WRITTEN)
    return Saving(
        before_ms=timings.median_ms(AS_WRITTEN),
        after_ms=timings.median_ms(name),
        saved_ms=timings.added_ms(AS_WRITTEN, name),
        is_significant=ratio.verdict == "faster" and ratio.high < 1 - SAME_MARGIN,
    )


def _is_in_doubt(saving: Saving) -> bool:
    return not saving.is_significant and saving.saved_ms.value > 2 * SAME_MARGIN * saving.before_ms


def agree(found: list[Tensor], wanted: list[Tensor]) -> bool:
    """A gradient that should be zero is all rounding, so the largest sets a floor for the rest."""
    if [each.shape for each in found] != [each.shape for each in wanted]:
        return False
    norms = [float(each.float().norm()) for each in wanted]
    return all(
        torch.dist(ours.float(), theirs.float())
        <= TOLERANCES.get(theirs.dtype, USUAL_TOLERANCE) * max(norm, max(norms) / 100)
        for ours, theirs, norm in zip(found, wanted, norms, strict=True)
    )
