"""The meaning of labels and channels, from nnU-Net's or the Decathlon's dataset.json."""

import json
from pathlib import Path
from typing import Annotated

from pydantic import AliasChoices, BaseModel, Field, ValidationError

from fambench.data.discovery.names import printable
from fambench.data.discovery.tables import read_text
from fambench.data.listing import Description
from fambench.errors import InputError

_Number = Annotated[int, Field(ge=0, lt=2**31)]


class _DatasetJson(BaseModel):
    # The Decathlon maps labels to names; nnU-Net maps names to a label or to a list of them.
    labels: dict[_Number, str] | dict[str, _Number | list[_Number]] = {}
    channels: dict[_Number, str] = Field(
        default={}, validation_alias=AliasChoices("channel_names", "modality")
    )


def read_description(path: Path) -> Description:
    try:
        parsed = _DatasetJson.model_validate(json.loads(read_text(path)))
    except ValidationError as error:
        place = "".join(map(str, error.errors()[0]["loc"][:1])) or "content"
        raise InputError(
            f"{path} cannot be read, as its {place} are not in nnU-Net's or the Decathlon's form. "
            'Repair or remove it. Labels look like {"background": 0, "tumour": 1}.'
        ) from error
    except (json.JSONDecodeError, RecursionError) as error:
        raise InputError(f"{path} cannot be read ({error}). Repair or remove it.") from error
    labels: dict[str, list[int]] = {}
    for key, value in parsed.labels.items():
        if isinstance(key, int):
            # Two labels of one name are no region.
            name = printable(str(value))
            labels[f"{name} {key}" if name in labels else name] = [key]
        else:
            labels[printable(key)] = sorted(set(value)) if isinstance(value, list) else [int(value)]
    ignored = [labels.pop(name) for name in list(labels) if name.lower() == "ignore"]
    if sum(map(len, ignored)) > 1:
        raise InputError(f"{path} has several ignore labels. Repair it, so that it has one.")
    channels = [printable(name) for _, name in sorted(parsed.channels.items())]
    ignore_label = next((number for numbers in ignored for number in numbers), None)
    return Description(path.name, labels, ignore_label, channels)
