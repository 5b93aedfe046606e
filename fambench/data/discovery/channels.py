"""Several files of one case: channels of its image, or parts of its mask."""

import re
from dataclasses import replace
from pathlib import Path

from fambench.data.decoding.decoder import read_channels
from fambench.data.decoding.pictures import is_grey
from fambench.data.discovery import names
from fambench.data.discovery.names import Name
from fambench.errors import InputError

_NUMBERED_MASK = re.compile(rf"((.+)_{names.MASK_WORD})_(\d+)")


def with_channel_numbers(images: list[Name], masks: list[Name]) -> list[Name]:
    """nnU-Net pairs case_0000 and case_0001 with case."""
    stems = {mask.stem for mask in masks}

    def numbered(image: Name) -> Name:
        match = re.fullmatch(r"(.+)_(00\d\d)", image.stem)
        if match and image.stem not in stems and match[1] in stems:
            return replace(image, stem=match[1], channel=int(match[2]))
        return image

    return list(map(numbered, images))


def split_off_further_masks(
    images: list[Name], masks: list[Name]
) -> tuple[list[Name], dict[Name, list[Name]]]:
    """A few images' a_mask_1 beside a_mask is a further object. For most, it is another set."""
    stems = {image.stem for image in images}
    numbered = {
        mask: match
        for mask in masks
        if (match := _NUMBERED_MASK.fullmatch(mask.stem)) and match[2] in stems
    }
    if not numbered:
        return masks, {}
    plain = {(mask.folders, mask.stem): mask for mask in masks if mask not in numbered}
    further: dict[Name, list[Name]] = {}
    for mask, match in numbered.items():
        if base := plain.get((mask.folders, match[1])):
            further.setdefault(base, []).append(mask)
    if further and len(further) <= len(plain) / 2:
        attached = {mask for each in further.values() for mask in each}
        return [mask for mask in masks if mask not in attached], further
    joined = {mask: replace(mask, stem=match[1] + match[3]) for mask, match in numbered.items()}
    return [joined.get(mask, mask) for mask in masks], {}


def channels_of(root: Path, case: tuple[Name, ...]) -> tuple[Name, ...]:
    """Of the files that share a mask, those that are the image."""
    if len(case) == 1:
        return case
    kept = [n for n in case if not names.is_derived([*n.folder_words, *n.stem_words])] or list(case)
    kept = [
        n for n in kept if not {"image", "images", "img", "imgs"}.isdisjoint(n.folder_words)
    ] or kept
    # a_superpixels.png was made from a.png.
    kept = [n for n in kept if not any(n.stem.startswith(f"{other.stem}_") for other in kept)]
    first_of: dict[object, Name] = {}
    for name in kept:
        if (first := first_of.setdefault((name.folders, name.stem, name.channel), name)) != name:
            raise duplicate(root, first, name, "image")
    return tuple(sorted(kept, key=lambda name: (name.channel or 0, name.folders, name.stem)))


def duplicate(root: Path, first: Name, second: Name, role: str) -> InputError:
    return InputError(
        f"{root / first.file} and {root / second.file} are both the {role} file of one case. "
        "Remove one, or list the files in a CSV manifest."
    )


def channel_names(root: Path, cases: list[tuple[Name, ...]]) -> list[str]:
    """What tells the files of a case apart, which must be the same in all cases."""
    fullest = max(cases, key=len)
    if len(fullest) == 1:
        return []
    expected = _differences(fullest)
    for case in cases:
        if _differences(case) != expected:
            raise InputError(
                f"{root / fullest[0].file} is one of the channels {', '.join(expected)}, but "
                f"{root / case[0].file} does not have these. Give every case the same channels."
            )
    if fullest[0].channel is None:
        for name in fullest:
            # A picture with its mask painted on would hand the label to the network.
            if not is_grey(read_channels(name.path(root))):
                raise duplicate(root, fullest[0], fullest[-1], "image")
    return expected


def _differences(case: tuple[Name, ...]) -> list[str]:
    words = [[*name.folder_words, *name.stem_words] for name in case]
    shared = set(words[0]).intersection(*words)
    return [
        f"{name.channel:04}"
        if name.channel is not None
        else "_".join(dict.fromkeys(word for word in own if word not in shared))
        for name, own in zip(case, words, strict=True)
    ]
