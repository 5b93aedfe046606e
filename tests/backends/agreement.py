"""Running two forms of a module on the same inputs, and comparing everything that they return."""

import torch

from fambench import CBAM, FAM, SE, use_backend
from fambench.attention.prior_input import takes_prior

BLOCKS = [SE, CBAM, FAM]
LAYOUTS = {
    "contiguous": lambda x: x.contiguous(),
    "channels_last": lambda x: x.contiguous(memory_format=torch.channels_last),
    "sliced": lambda x: x.repeat_interleave(2, 3)[..., ::2],
    "transposed": lambda x: x.mT.contiguous().mT,
}
# As a share of a result's largest value, since sums that cancel have no relative accuracy.
TOLERANCE = {torch.float64: 1e-10, torch.float32: 2e-4, torch.bfloat16: 5e-2}


def inputs_for(block, features):
    prior = torch.rand_like(features[:, :1])
    return [features, prior] if takes_prior(block) else [features]


def results(module, inputs, layout="contiguous"):
    """The output in inference and in training, then the gradients of the inputs and weights."""
    with torch.inference_mode():
        inferred = module(*inputs)
    leaves = [tensor.detach().requires_grad_() for tensor in inputs]
    out = module(*leaves)
    inferred, out = (torch.cat(y) if isinstance(y, tuple) else y for y in (inferred, out))
    incoming = torch.randn(out.shape, generator=torch.Generator().manual_seed(0)).to(out)
    incoming = LAYOUTS[layout](incoming) if out.ndim == 4 else incoming
    return [inferred, out, *torch.autograd.grad(out, [*leaves, *module.parameters()], incoming)]


def assert_all_close(actual, expected, tolerance):
    for ours, theirs in zip(actual, expected, strict=True):
        scale = max(1.0, theirs.detach().nan_to_num(0, 0, 0).abs().max().item())
        torch.testing.assert_close(ours, theirs, rtol=0, atol=tolerance * scale, equal_nan=True)


def assert_tuned_matches(plain, inputs, layout="contiguous"):
    before = [tensor.clone() for tensor in inputs]
    actual = results(use_backend(plain, "tuned"), inputs, layout)
    assert_all_close(inputs, before, 0)
    assert_all_close(actual, results(plain, inputs, layout), TOLERANCE[inputs[0].dtype])
