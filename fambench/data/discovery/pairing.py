"""Cases from a folder's images and masks. No labelled image is left out in silence."""

import re
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

from fambench.data.discovery import channels, names
from fambench.data.discovery.mask_sets import Choice, choose
from fambench.data.discovery.matching import MaskSet, match
from fambench.data.discovery.names import Name
from fambench.data.listing import Case
from fambench.errors import InputError

Images = tuple[Name, ...]


@dataclass(frozen=True)
class Pairing:
    cases: list[Case]
    names: list[Name]  # of each case's first image
    # Images without a mask that are like those with one.
    unmasked: list[Name]
    channels: list[str]
    is_combined: bool
    notes: list[str]


def pair(
    root: Path, images: list[Name], masks: list[Name], wanted: str | None, is_required: bool
) -> Pairing | None:
    """None if no mask belongs to any image."""
    images = channels.with_channel_numbers(images, masks)
    total = len(images) + len(masks)
    masks, further = channels.split_off_further_masks(images, masks)
    sets = match(images, masks)
    choice = choose(root, sets, wanted, is_required)
    if not choice.masks:
        return None
    mask_of = _one_each(root, choice.masks, "mask")
    _require_images(root, sets, choice)
    lung_of = _for_all(root, choice.lungs, mask_of, "lung mask")
    prior_of = _for_all(root, choice.priors, mask_of, "prior")
    cases, used = [], []
    for files, mask in mask_of.items():
        used.append(channels.channels_of(root, files))
        lung, prior = lung_of.get(files), prior_of.get(files)
        cases.append(
            Case(
                images=tuple(name.path(root) for name in used[-1]),
                masks=tuple(name.path(root) for name in (mask, *further.get(mask, ()))),
                lung=lung.path(root) if lung else None,
                prior=prior.path(root) if prior else None,
            )
        )
    channel_names = channels.channel_names(root, used)
    notes = [f"The images' channels are {', '.join(channel_names)}."] if channel_names else []
    if further:
        notes.append(f"In {len(further)} case(s), several mask files were joined into one mask.")
    matched = {name for files in mask_of for name in files}
    alone = [name for name in images if name not in matched]
    unmasked = _like_the_matched(alone, matched, choice.masks)
    if others := total - len(unmasked) - sum(len(case.files()) for case in cases):
        notes.append(
            f"Left out: {others} file(s) that belong to no labelled case, such as previews, "
            "other sets of masks or test images without masks."
        )
    firsts = [files[0] for files in used]
    return Pairing(cases, firsts, unmasked, channel_names, choice.is_combined, notes)


def no_partner(root: Path, alone: list[Name], partner: str, fix: str) -> InputError:
    more = f" (nor have {len(alone) - 1} more files)" if len(alone) > 1 else ""
    return InputError(
        f"{root / alone[0].file} has no {partner} of the same name{more}. "
        f"{fix}, or move the file out of the folder."
    )


def _one_each(root: Path, sets: list[MaskSet], role: str) -> dict[Images, Name]:
    found = {}
    for mask_set in sets:
        for images, (mask, *others) in mask_set.matches.items():
            if others:
                raise channels.duplicate(root, mask, others[0], role)
            found[images] = mask
    return found


def _for_all(
    root: Path, sets: list[MaskSet], cases: dict[Images, Name], role: str
) -> dict[Images, Name]:
    found = _one_each(root, sets, role)
    if found and (alone := [images[0] for images in cases if images not in found]):
        raise no_partner(root, alone, role, "Give all images one")
    return found


def _require_images(root: Path, sets: list[MaskSet], choice: Choice) -> None:
    chosen = [mask_set.words for mask_set in choice.masks]
    for mask_set in sets:
        is_stray = not mask_set.matches and not names.is_derived(mask_set.words)
        is_part = is_stray and any(set(words) <= set(mask_set.words) for words in chosen)
        if mask_set.orphans and (mask_set.words in chosen or is_part):
            raise no_partner(root, mask_set.orphans, "image", "Add the image")


def _like_the_matched(alone: list[Name], matched: set[Name], sets: list[MaskSet]) -> list[Name]:
    """Of the images without a mask, those that should have had one."""
    if not alone:
        return []
    depths = {len(name.folders) for name in matched}
    image_words = {words for mask_set in sets for words in mask_set.image_words}
    folder_words = {word for name in matched for word in name.folder_words}
    unlabelled_parts = names.PART_WORDS.keys() - folder_words - {"train"}
    known_endings = {_letters(word) for name in matched for word in name.stem_words}
    endings = Counter(_letters(name.stem_words[-1]) for name in alone if "_" in name.stem)

    def is_alike(name: Name) -> bool:
        words = set(name.folder_words)
        if words & unlabelled_parts or names.is_derived([*words, *name.stem_words]):
            return False
        # As with patient1_4d beside patient1_frame1, a new ending marks another kind of file.
        ending = _letters(name.stem_words[-1])
        if ending and endings[ending] > 1 and ending not in known_endings:
            return False
        is_as_deep = len(name.folders) in depths
        return any(own <= words if own else is_as_deep for own in image_words)

    return list(filter(is_alike, alone))


def _letters(word: str) -> str:
    return re.sub(r"\d", "", word)
