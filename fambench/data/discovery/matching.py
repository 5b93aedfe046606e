"""Matching masks to images by name, without knowing what either is called.

The words that images and masks share name the case. Words that only the masks have name a set of
masks, and those that only the images have name a kind of image, such as a channel.
"""

import re
from collections import defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field

from fambench.data.decoding.files import MAX_CHANNELS
from fambench.data.discovery import names
from fambench.data.discovery.names import Name
from fambench.data.lung_ct.names import names_a_mask

Words = tuple[str, ...]
Splitter = Callable[[str], list[str]]
_ROLE_WORD = re.compile(f"{names.MASK_WORD}|{names.IMAGE_WORD}|{names.PRIOR_WORD}|ground|truth")


@dataclass
class MaskSet:
    words: Words
    # The masks of each case, under the files of its image.
    matches: dict[tuple[Name, ...], list[Name]] = field(default_factory=dict)
    orphans: list[Name] = field(default_factory=list)
    # The words of the images' folders that this set's folders lack.
    image_words: set[frozenset[str]] = field(default_factory=set)

    @property
    def first_file(self) -> str:
        return next(iter(self.matches.values()))[0].file


def _whole_words(stem: str) -> list[str]:
    return stem.split("_")


def _runs(stem: str) -> list[str]:
    """img0001 and label1 share the number 1."""
    return [run.lstrip("0") or "0" for run in re.findall(r"\d+|[^\d_]+", stem)]


def _runs_of_first_word(stem: str) -> list[str]:
    first, *others = stem.split("_")
    return [*_runs(first), *others]


def match(images: list[Name], masks: list[Name]) -> list[MaskSet]:
    """The sets of masks, under the way of splitting names that tells most cases apart."""
    best: list[MaskSet] = []
    for split in (_whole_words, _runs_of_first_word, _runs):
        sets = _match(images, masks, split)
        if not best or _cases(sets) > _cases(best):
            best = sets
        if _cases(best) == len(images):
            break
    return best


def _cases(sets: list[MaskSet]) -> int:
    return len({case for mask_set in sets for case in mask_set.matches})


@dataclass(frozen=True)
class _Side:
    """The words of some files, of which those that the other side lacks are left out of keys."""

    split: Splitter
    folder_words: set[str]
    stem_words: set[str]

    @classmethod
    def of(cls, files: Iterable[Name], split: Splitter) -> "_Side":
        side = cls(split, set(), set())
        for name in files:
            side.folder_words.update(name.folder_words)
            side.stem_words.update(split(name.stem))
        return side

    def key(self, name: Name, markers: set[str]) -> str:
        """`markers` are the words of stems that may be left out: an id never is."""
        folders = (word for word in name.folder_words if word in self.folder_words)
        stem = (w for w in self.split(name.stem) if w in self.stem_words or w not in markers)
        return f"{'_'.join(folders)}/{'_'.join(stem)}"


def _markers(files: list[Name], split: Splitter, at_least: int) -> set[str]:
    common = names.common_words((split(name.stem) for name in files), len(files), at_least)
    if len(files) < 1 / names.COMMON_SHARE:
        words = {word for name in files for word in split(name.stem)}
        common |= {word for word in words if _ROLE_WORD.fullmatch(word) or names_a_mask(word)}
    return {word for word in common if not word.isdigit()}


def _match(images: list[Name], masks: list[Name], split: Splitter) -> list[MaskSet]:
    at_least = min(2, len(images), len(masks))
    image_side, image_markers = _Side.of(images, split), _markers(images, split, at_least)
    mask_markers = _markers(masks, split, at_least)
    own_stems = mask_markers - image_side.stem_words
    own_folders = names.common_words((name.folder_words for name in masks), len(masks), 1)
    own_folders -= image_side.folder_words
    members: dict[Words, list[Name]] = defaultdict(list)
    for mask in masks:
        own = [word for word in mask.folder_words if word in own_folders]
        own += [word for word in split(mask.stem) if word in own_stems]
        members[tuple(dict.fromkeys(own))].append(mask)
    sets = []
    for words, files in members.items():
        mask_set, mask_side = MaskSet(words), _Side.of(files, split)
        by_key: dict[str, tuple[Name, ...]] = defaultdict(tuple)
        for image in images:
            key = mask_side.key(image, image_markers)
            # A wrong way of splitting names may give all images one key.
            if len(by_key[key]) <= MAX_CHANNELS:
                by_key[key] += (image,)
        for mask in files:
            if case := by_key.get(image_side.key(mask, mask_markers)):
                mask_set.matches.setdefault(case, []).append(mask)
                mask_set.image_words.add(frozenset(case[0].folder_words) - mask_side.folder_words)
            else:
                mask_set.orphans.append(mask)
        sets.append(mask_set)
    return _without_false_matches(sets)


def _without_false_matches(sets: list[MaskSet]) -> list[MaskSet]:
    """The masks of a patient whose images are missing would match every other patient's."""
    if len(sets) == 1:
        return sets
    case_of: dict[Name, tuple[Name, ...]] = {}
    for mask_set in sorted(sets, key=lambda each: -len(each.matches)):
        for case in list(mask_set.matches):
            if any(case_of.get(image, case) != case for image in case):
                mask_set.orphans += mask_set.matches.pop(case)
            else:
                case_of |= dict.fromkeys(case, case)
    return sets
