"""Options that several commands share."""

import re
import shlex
import sys
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from fambench.errors import InputError, shareable_text

SPEC_HELP = (
    "A built-in name, timm:NAME, file.py:Class or package.module:Class; add ,key=value for options."
)
GATE_HELP = "Also gate {}, failing where it is significantly worse by more than this, such as {}."

Specs = Annotated[list[str], Argument(metavar="SPEC...", help=SPEC_HELP)]
Networks = Annotated[
    list[str] | None,
    Option("--network", metavar="SPEC", help="A built-in network or file.py:factory. Repeatable."),
]
Device = Annotated[str, Option(help="auto, cpu, cuda or cuda:N.")]
Backend = Annotated[str | None, Option(help="plain (the default), compiled or tuned.")]
Json = Annotated[bool, Option("--json", help="Print JSON.")]
Shape = Annotated[
    str | None,
    Option(
        metavar="NxCxHxW",
        help="1x16x652x752 by default; with --network, the image: 1x1x672x752. Add a side for 3-D.",
    ),
]
Width = Annotated[float, Option(help="The networks' width multiplier.")]
Task = Annotated[
    str | None, Option(help="auto (the default), lung-ct, segmentation or classification.")
]
Dims = Annotated[
    int | None, Option(help="2 cuts volumes into slices (the default); 3 keeps them whole.")
]
TestData = Annotated[str | None, Option("--test-data", metavar="PATH", help="An outside test set.")]
Masks = Annotated[
    str | None, Option(metavar="TEXT", help="Which set of masks, by a part of its name.")
]
IgnoreLabel = Annotated[
    int | None,
    Option(metavar="N", help="A label that is neither trained on nor scored; -1 for none."),
]
Prior = Annotated[
    str | None, Option(metavar="FILE.py:FUNCTION", help="Makes the prior from an image.")
]
Exif = Annotated[str | None, Option(help="apply or ignore a rotation that a picture's mask lacks.")]
Intensity = Annotated[
    str | None, Option(help="How grey values are stored, where that is ambiguous.")
]
LesionLabels = Annotated[str | None, Option(metavar="1,2", help="Mask labels that are lesion.")]
PriorThreshold = Annotated[
    float | None, Option(help="A fixed grey level, such as the authors' 70.")
]
CountTolerance = Annotated[
    str, Option(metavar="SHARE", help="Growth allowed in parameters and operations.")
]
TimeTolerance = Annotated[str | None, Option(metavar="SHARE", help=GATE_HELP.format("time", "10%"))]
MemoryTolerance = Annotated[
    str | None, Option(metavar="SHARE", help=GATE_HELP.format("peak memory", "5%"))
]
DscTolerance = Annotated[
    str | None,
    Option(
        "--score-tolerance",
        "--dsc-tolerance",
        metavar="SHARE",
        help=GATE_HELP.format("the score", "0.01"),
    ),
]


def data_settings(lesion_labels: str | None, **others: Any) -> dict[str, Any]:
    given = others | {"lesion_labels": lesion_labels and lesion_labels.split(",")}
    return {key: value for key, value in given.items() if value is not None}


def share(text: str | None) -> float | None:
    """A bare 5 could mean 5% or 500%, and would leave a gate open without anyone noticing."""
    if text is None:
        return None
    found = re.fullmatch(r"(\d+\.?\d*|\.\d+)\s*(%?)", text.strip())
    if not found or not (found[2] or float(found[1]) < 1):
        raise InputError(
            f"Write the tolerance '{text}' as a share under 1, such as 0.05, or as 5%."
        )
    return float(found[1]) / (100 if found[2] else 1)


def typed_command() -> str:
    """The command line, with each absolute path made relative or cut to its last part."""
    words = [word.replace(f"{Path.cwd()}/", "") for word in sys.argv[1:]]
    return shlex.join(["fambench", *(shareable_text(word.rstrip("/")) for word in words)])
