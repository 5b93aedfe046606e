"""What usually lies behind an error in a block."""

ZERO_WIDTH_FIX = "a hidden width came to 0; use max(4, channels // reduction)"
IN_PLACE_FIX = "write `x = x * gate`, not `x *= gate` or inplace=True"
DEVICE_FIX = "make tensors with device=features.device or as buffers, and do not call .cuda()"
# Words in an error, and what usually lies behind them.
FIXES = {
    "plain container": "register every layer, so that `parameters()` finds it",
    "written for 2-D": "choose Conv2d or Conv3d by `spatial_dims`, and pool over every side",
    "conv3d": "take a parameter `spatial_dims`, or give the block 3-D maps, as in 1x16x32x32x32",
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
    "modified by an inplace": IN_PLACE_FIX,
    "at least 1 at dimension 0": ZERO_WIDTH_FIX,
    "mat1 and mat2": (
        "a linear layer is built for one size of map, or for channels last; size it from the "
        "channels alone, and try ,layout=tokens"
    ),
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


def fix_for(error_text: str) -> str:
    fixes = (fix for words, fix in FIXES.items() if words in error_text)
    return next(fixes, "run the block on a tensor of this shape to see the whole traceback")
