"""The outside counters as their own documentation calls them: on real tensors."""

from copy import deepcopy

import torch
from ptflops import get_model_complexity_info
from thop import profile
from torch.utils.flop_counter import FlopCounterMode

from fambench.counting.peer_calls import fvcore_counter


@torch.no_grad()
def usual_counts(model, image, prior):
    model.eval()
    analysis = fvcore_counter()(model, (image, prior))
    with FlopCounterMode(display=False) as counter:
        model(image, prior)
    return {
        "fvcore": analysis.unsupported_ops_warnings(False).uncalled_modules_warnings(False).total(),
        "thop": profile(deepcopy(model), (image, prior), verbose=False)[0],
        "ptflops": get_model_complexity_info(
            deepcopy(model),
            tuple(image.shape[1:]),
            print_per_layer_stat=False,
            as_strings=False,
            input_constructor=lambda _: {"image": image, "prior": prior},
        )[0],
        "torch": counter.get_total_flops(),
    }
