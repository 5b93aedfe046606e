"""Which files are images and which are masks, by their names and by what they hold."""

import re
from collections import defaultdict
from enum import Enum, auto
from functools import lru_cache
from pathlib import Path

import numpy as np

from fambench.data.decoding.decoder import read_channels
from fambench.data.discovery import names
from fambench.data.discovery.names import Name
from fambench.data.lung_ct.names import names_a_mask
from fambench.errors import InputError

FILES_LOOKED_AT = 6
MAX_FLAT_LEVELS = 8
_MASK_ENDING = re.compile(rf"(?:^|_|\d){names.MASK_WORD}$|._{names.MASK_WORD}_\d+$")


class _Call(Enum):
    """What a name calls its file."""

    MASK_BY_ENDING = auto()
    MASK_BY_FOLDER = auto()
    # As in lesion/ or a_lung.png, which may as well be a class or an image.
    PERHAPS_MASK = auto()
    PRIOR = auto()
    IMAGE = auto()
    NOTHING = auto()


_MASK_CALLS = {_Call.MASK_BY_ENDING, _Call.MASK_BY_FOLDER, _Call.PERHAPS_MASK, _Call.PRIOR}


def images_and_masks(root: Path, found: list[Name]) -> tuple[list[Name], list[Name]]:
    """Priors count as masks here. Files are judged in kinds, which share their common words."""
    common = names.common_words(map(_letters, found), len(found))
    kinds: dict[tuple[_Call, tuple[str, ...]], list[Name]] = defaultdict(list)
    for name in found:
        kinds[_called(name), tuple(word for word in _letters(name) if word in common)].append(name)
    calls = {call for call, _ in kinds}
    verdicts = {kind: _are_masks(root, members, kind[0], calls) for kind, members in kinds.items()}
    if all(verdicts.values()):
        # Drawings look like masks too, so the names must decide.
        verdicts = {kind: kind[0] in _MASK_CALLS for kind in kinds}
    mask_words = {word for (_, words), verdict in verdicts.items() if verdict for word in words}
    mask_words -= {w for (_, words), verdict in verdicts.items() if verdict is False for w in words}
    images, masks = list[Name](), list[Name]()
    for kind, members in kinds.items():
        is_blank_mask = (
            verdicts[kind] is None and False in verdicts.values() and mask_words & set(kind[1])
        )
        (masks if verdicts[kind] or is_blank_mask else images).extend(members)
    return _in_order(images), _in_order(masks)


def undoubted_masks(root: Path, masks: list[Name]) -> list[Name]:
    """None of them if they are photographs, as with_mask_1.jpg may be."""
    return masks if masks and _hold_masks(root, masks) is not False else []


def is_called_a_mask(name: Name) -> bool:
    return _called(name) in _MASK_CALLS


def _called(name: Name) -> _Call:
    call = _called_by_folders(name.folders)
    if re.fullmatch(names.PRIOR_WORD, name.stem_words[-1]) and call != _Call.MASK_BY_FOLDER:
        return _Call.PRIOR
    if call in (_Call.MASK_BY_FOLDER, _Call.PRIOR):
        return call
    if _MASK_ENDING.search(name.stem):
        return _Call.MASK_BY_ENDING
    return _Call.PERHAPS_MASK if names_a_mask(name.stem_words[-1]) else call


@lru_cache(maxsize=4096)
def _called_by_folders(folders: tuple[str, ...]) -> _Call:
    call = _Call.NOTHING
    for folder in folders:
        words = folder.split("_")
        if names.is_image_folder(folder):
            call = _Call.IMAGE
        elif re.fullmatch(names.PRIOR_WORD, folder):
            call = _Call.PRIOR
        elif names.is_mask_folder(folder):
            call = _Call.MASK_BY_FOLDER
        elif call != _Call.MASK_BY_FOLDER and (
            names_a_mask(words[-1]) or names.is_mask_folder(words[-1])
        ):
            call = _Call.PERHAPS_MASK
    return call


def _are_masks(root: Path, members: list[Name], call: _Call, calls: set[_Call]) -> bool | None:
    """The files are read only where their names, beside the others' `calls`, leave a doubt."""
    if call == _Call.PRIOR or (call == _Call.MASK_BY_ENDING and _Call.MASK_BY_FOLDER not in calls):
        return True
    # Without a folder of images, one called mask may hold photographs of people who wear one.
    has_mask_word = any(map(names.is_mask_folder, members[0].folder_words))
    is_in_mask_folder = call == _Call.MASK_BY_FOLDER or (
        call == _Call.PERHAPS_MASK and has_mask_word
    )
    if is_in_mask_folder and _Call.IMAGE in calls:
        return True
    if call == _Call.IMAGE and calls & {_Call.MASK_BY_ENDING, _Call.MASK_BY_FOLDER}:
        return False
    verdict = _hold_masks(root, members)
    return True if verdict is None and call in _MASK_CALLS else verdict


def looks_like_mask(values: np.ndarray) -> bool | None:
    """None for a blank picture. Masks are flat, but for edges that JPEG or resizing has blurred."""
    rows = values.reshape(-1, *values.shape[-2:])
    rows = rows[:: 1 + rows.size // 2**20].astype(np.float32)
    levels, counts = np.unique(rows.max(-1), return_counts=True)
    if len(levels) == 1 and (rows == rows[0, 0]).all():
        return None
    if len(levels) <= MAX_FLAT_LEVELS:
        return True
    # Many classes: what is drawn on the commonest level seldom changes from pixel to pixel.
    drawn = rows[:, 1:].max(-1) != levels[counts.argmax()]
    changes = (rows[:, 1:] != rows[:, :-1]).any(-1)
    if len(levels) < 128 and np.count_nonzero(changes & drawn) < 0.2 * np.count_nonzero(drawn):
        return True
    # One blurred class: nearly all pixels are dark or bright.
    height = (levels - levels[0]) / (levels[-1] - levels[0])
    dark, bright = counts[height < 0.125].sum(), counts[height > 0.875].sum()
    between = counts.sum() - dark - bright
    return bool(values.dtype == np.uint8 and between < 0.5 * min(bright, dark, counts.sum() / 10))


def _hold_masks(root: Path, members: list[Name]) -> bool | None:
    """One file that is plainly an image settles it. None if all are blank or unreadable."""
    verdict = None
    for name in members[:: -(-len(members) // FILES_LOOKED_AT)]:
        try:
            looks = looks_like_mask(read_channels(name.path(root)))
        except InputError:
            continue  # it is refused later if it is part of the data
        if looks is False:
            return False
        verdict = verdict or looks
    return verdict


def _letters(name: Name) -> list[str]:
    """The words of a path without its numbers; those of folders end in a slash."""
    folders = re.findall(r"[^\W\d_]+", "_".join(name.folders))
    return [f"{word}/" for word in folders] + re.findall(r"[^\W\d_]+", name.stem)


def _in_order(found: list[Name]) -> list[Name]:
    return sorted(found, key=lambda name: name.file.lower())
