"""The built-in networks' names, which the specs of blocks must recognise too."""

PAPER_NETWORKS = {
    "fcn": "FCN",
    "unet": "UNet",
    "segnet": "SegNet",
    "deeplabv3plus": "DeepLabV3Plus",
    "pspnet": "PSPNet",
    "unetplusplus": "UNetPlusPlus",
}
BUILT_IN_NETWORKS = PAPER_NETWORKS | {"resnet20": "ResNet20"}


def given_as_block(name: str) -> str:
    return f"{name} is a whole network, not an attention block. Give it with --network."
