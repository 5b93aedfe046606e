"""Putting a block through one trial."""

import re
import warnings

import torch
from torch import Tensor, nn
from torch.nn.modules.module import register_module_parameter_registration_hook

from fambench.attention.adapter import Adapter
from fambench.attention.prior_input import block_inputs, call_block, takes_gating
from fambench.attention.spec import BlockSpec
from fambench.attention.vetting import wake_silent_weights
from fambench.checking.fixes import IN_PLACE_FIX, ZERO_WIDTH_FIX, fix_for
from fambench.checking.subjects import require_fit
from fambench.errors import NotApplicableError, describe_error, without_folders
from fambench.loading.sources import where
from fambench.records.base import shape_text
from fambench.records.checks import Problem, Trial


class _ProblemError(Exception):
    def __init__(self, problem: str, fix: str) -> None:
        self.problem, self.fix = problem, fix


class _AtSite(nn.Module):
    """Calls the block as a site does. A skip gate's signal is made from the features."""

    def __init__(self, block: nn.Module, gating_channels: int | None) -> None:
        super().__init__()
        self.block = block
        self.gating_channels = gating_channels if takes_gating(block) else None

    def forward(self, features: Tensor, prior: Tensor | None = None) -> Tensor:
        gating = None
        if self.gating_channels:
            gating = features[:, torch.arange(self.gating_channels) % features.shape[1]]
        return call_block(self.block, features, prior, gating)


def problem_in(spec: BlockSpec, trial: Trial) -> Problem | None:
    torch.manual_seed(0)
    warnings.filterwarnings("ignore", "Initializing zero-element")  # we say it better
    try:
        require_fit(spec, [trial.shape], trial.training, torch.device("cpu"), trial.narrowed)
        block = spec.build(
            trial.shape[1], trial.narrowed, trial.spatial_dims, trial.gating_channels
        )
        _require_no_empty_layer(block.train(trial.training))
        examine = _examine_training if trial.training else _examine_inference
        examine(_AtSite(block, trial.gating_channels), block_inputs(block, trial.shape, "cpu"))
    except (NotApplicableError, MemoryError):
        return None  # the cell will say so
    except _ProblemError as found:
        problem = f"{found.problem}{_place_of_forward(block)}"
        return Problem(trial=trial, problem=problem, fix=found.fix)
    except Exception as error:
        message = without_folders(describe_error(error).rstrip(".") + where(error))
        return Problem(trial=trial, problem=message, fix=fix_for(f"{error} {message}"))
    return None


def _place_of_forward(block: nn.Module) -> str:
    own = block.block if isinstance(block, Adapter) else block
    code = getattr(own.forward, "__code__", None)
    return without_folders(f" (forward, {code.co_filename}:{code.co_firstlineno})") if code else ""


def _require_no_empty_layer(block: nn.Module) -> None:
    """Torch runs a linear layer of width 0, and the block would be judged without it."""
    for name, weight in block.named_parameters():
        if not weight.numel():
            raise _ProblemError(
                f"{name} has no elements, so that layer does nothing", ZERO_WIDTH_FIX
            )


def _refuse_new_layer(module: nn.Module, _name: str, _weight: nn.Parameter) -> None:
    raise _ProblemError(
        f"it makes a {type(module).__name__} with new weights at each call, which would be neither "
        "counted nor trained",
        "make its layers in __init__",
    )


def _checked_output(block: nn.Module, inputs: list[Tensor]) -> Tensor:
    given = [tensor.clone() for tensor in inputs]
    with register_module_parameter_registration_hook(_refuse_new_layer):
        output = block(*given)
    if not isinstance(output, Tensor):
        raise _ProblemError(f"it returns a {type(output).__name__}", "return the features alone")
    if output.shape != inputs[0].shape:
        raise _ProblemError(
            f"it returns {shape_text(output.shape)}",
            "return the gated features and not the gate, and pad so that the size is kept",
        )
    if not all(map(torch.equal, given, inputs)):
        raise _ProblemError("it changes its input", IN_PLACE_FIX)
    if not output.isfinite().all():
        raise _ProblemError(
            "its output has NaN or infinity", "add an epsilon under divisions, roots and logs"
        )
    return output


@torch.no_grad()
def _examine_inference(block: nn.Module, inputs: list[Tensor]) -> None:
    wake_silent_weights(block)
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
    learned = {
        re.sub(r"^(block\.)+", "", n): w for n, w in block.named_parameters() if w.requires_grad
    }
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
