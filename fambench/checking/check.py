"""Trying a block on small cases, so that a mistake shows in seconds and not after hours."""

import warnings
from collections.abc import Callable

import torch
from torch import Tensor, nn

from fambench.attention.spec import BlockSpec
from fambench.checking.subjects import PriorByPosition, block_inputs, require_fit
from fambench.errors import NotApplicableError, describe_error, without_folders
from fambench.loading.sources import where
from fambench.records.base import shape_text
from fambench.records.checks import Checked, Problem, Trial

GENERAL_TRIALS = [
    Trial(shape=shape, training=training, narrowed=shape[1] == 4)
    for training in (False, True)
    for shape in [(2, 64, 32, 32), (2, 4, 16, 16), (2, 1024, 8, 8), (2, 48, 21, 47), (1, 64, 2, 2)]
]
SHRUNK_SIDE = 32
ZERO_WIDTH_FIX = "a hidden width came to 0; use max(4, channels // reduction)"
DEVICE_FIX = "make tensors with device=features.device or as buffers, and do not call .cuda()"
# Words in an error, and what usually lies behind them.
FIXES = {
    "CUDA": DEVICE_FIX,
    "NVIDIA driver": DEVICE_FIX,
    "more than 1 value per channel": (
        "BatchNorm cannot train on a pooled 1x1 map at batch 1; use GroupNorm or LayerNorm there"
    ),
    "required positional argument": (
        "give it as an option, as in SPEC,key=value; a block is built as Block(channels, "
        "**options) and called as block(features), or with `prior` if forward names it"
    ),
    "'int' object": (
        "its first parameter got the channel count; write `def build(channels)` that makes the "
        "block with what it needs, and name that function instead"
    ),
    "required keyword": "give it as an option, as in SPEC,key=value",
    "unexpected keyword": "check the spelling of the option against the block's parameters",
    "modified by an inplace": "write `x = x * gate` instead of `x *= gate`",
    "at least 1 at dimension 0": ZERO_WIDTH_FIX,
    "feature size": "it is built for one size of map, so it cannot go at sites of several sizes",
    "% ": "make it pad the map to the multiple that it needs, or choose sizes that it divides",
    "divisible": "choose groups, heads and windows that divide the channels and sides, or pad",
    "view size is not compatible": "use reshape instead of view",
    "must match the size": (
        "make a channel gate N x C x 1 x 1, pad an odd kernel by kernel // 2, and do not assume "
        "that sides are even or equal"
    ),
    "channels": "size every layer from the first parameter, and call that parameter `channels`",
    "size": "take sizes from features.shape, and do not assume that they are even, square or large",
}


class _ProblemError(Exception):
    def __init__(self, problem: str, fix: str) -> None:
        self.problem, self.fix = problem, fix


def check_block(
    block: BlockSpec, cases: list[Trial], after_case: Callable[[], None] = lambda: None
) -> Checked:
    """A large case is tried small first, and at its own size only to confirm a failure."""
    small_findings: dict[Trial, Problem | None] = {}
    findings = []
    for case in cases:
        small = _shrunk(case)
        if small not in small_findings:
            small_findings[small] = _try(block, small)
        finding = small_findings[small]
        if finding and small != case:
            finding = _try(block, case)
        if finding:
            findings.append(finding)
        after_case()
    return Checked(cases=len(cases), findings=findings)


def device_problem(spec: BlockSpec) -> str | None:
    """A tensor that stays on the CPU fails beside shapes alone as it would on a GPU."""
    shape = GENERAL_TRIALS[0].shape
    try:
        block = spec.build(shape[1]).to("meta").eval()
        PriorByPosition(block)(*block_inputs(block, shape, "meta"))
    except Exception as error:  # blocks that read values fail here too, and may
        if "expected device" in str(error) or "same device" in str(error):
            place = without_folders(where(error))
            return f"On a GPU it would fail: a tensor stays on the CPU{place}. Fix: {DEVICE_FIX}."
    return None


def _shrunk(case: Trial) -> Trial:
    """Sides keep their remainder, so that what must divide them still does, or does not."""
    batch, channels, *sides = case.shape
    height, width = (min(side, SHRUNK_SIDE + side % SHRUNK_SIDE) for side in sides)
    return case.model_copy(update={"shape": (min(batch, 2), channels, height, width)})


def _try(spec: BlockSpec, case: Trial) -> Problem | None:
    torch.manual_seed(0)
    warnings.filterwarnings("ignore", "Initializing zero-element")  # we say it better
    try:
        require_fit(spec, [case.shape], case.training, torch.device("cpu"), case.narrowed)
        block = spec.build(case.shape[1], case.narrowed).train(case.training)
        _require_no_empty_layer(block)
        examine = _examine_training if case.training else _examine_inference
        examine(PriorByPosition(block), block_inputs(block, case.shape, "cpu"))
    except (NotApplicableError, MemoryError):
        return None  # the cell will say so
    except _ProblemError as found:
        problem = f"{found.problem}{_place_of_forward(block)}"
        return Problem(case=case, problem=problem, fix=found.fix)
    except Exception as error:
        message = without_folders(describe_error(error) + where(error))
        fixes = (fix for words, fix in FIXES.items() if words in f"{error} {message}")
        fix = next(fixes, "run the block on a tensor of this shape to see the whole traceback")
        return Problem(case=case, problem=message, fix=fix)
    return None


def _place_of_forward(block: nn.Module) -> str:
    code = getattr(block.forward, "__code__", None)
    return without_folders(f" (forward, {code.co_filename}:{code.co_firstlineno})") if code else ""


def _require_no_empty_layer(block: nn.Module) -> None:
    """Torch runs a linear layer of width 0, and the block would be judged without it."""
    for name, weight in block.named_parameters():
        if not weight.numel():
            raise _ProblemError(
                f"{name} has no elements, so that layer does nothing", ZERO_WIDTH_FIX
            )


def _checked_output(block: nn.Module, inputs: list[Tensor]) -> Tensor:
    given = [tensor.clone() for tensor in inputs]
    output = block(*given)
    if not isinstance(output, Tensor):
        raise _ProblemError(f"it returns a {type(output).__name__}", "return the features alone")
    if output.shape != inputs[0].shape:
        raise _ProblemError(
            f"it returns {shape_text(output.shape)}",
            "return the gated features and not the gate, and pad so that the size is kept",
        )
    if not all(map(torch.equal, given, inputs)):
        raise _ProblemError(
            "it changes its input", "write `x = x * gate`, not `x *= gate` or inplace=True"
        )
    if not output.isfinite().all():
        raise _ProblemError(
            "its output has NaN or infinity", "add an epsilon under divisions, roots and logs"
        )
    return output


@torch.no_grad()
def _examine_inference(block: nn.Module, inputs: list[Tensor]) -> None:
    # Scales that start at zero would hide what the block does once trained.
    for weight in block.parameters():
        if weight.is_floating_point() and not weight.any():
            weight.normal_(std=0.1)
    _checked_output(block, inputs)
    if len(inputs[0]) > 1:
        others_changed = [torch.cat([x[:1], 3 * torch.rand_like(x[1:])]) for x in inputs]
        outputs = []
        for batch in (inputs, others_changed):
            torch.manual_seed(0)
            outputs.append(block(*batch)[0])
        if not torch.allclose(outputs[0], outputs[1], rtol=1e-4, atol=1e-5):
            raise _ProblemError(
                "one sample's output depends on the others in its batch",
                "keep dimension 0 out of every mean, softmax and reshape",
            )


def _examine_training(block: nn.Module, inputs: list[Tensor]) -> None:
    features = inputs[0].requires_grad_()
    output = _checked_output(block, inputs)
    if output.requires_grad:
        output.backward(torch.randn_like(output))
    learned = {n.removeprefix("block."): w for n, w in block.named_parameters() if w.requires_grad}
    for name, tensor in ({"the input": features} | learned).items():
        if tensor.grad is None:
            raise _ProblemError(
                f"no gradient reaches {name}",
                "use it in forward without detach, .data or .item(), or remove or freeze it",
            )
        if not tensor.grad.isfinite().all():
            raise _ProblemError(
                f"the gradient of {name} has NaN or infinity",
                "add an epsilon under roots, logs and divisions",
            )
