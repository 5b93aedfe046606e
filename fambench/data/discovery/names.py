"""The words in the name of a file and of its folders."""

import os
import re
import unicodedata
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, replace
from decimal import Decimal
from functools import lru_cache
from pathlib import Path

from fambench.data.decoding.files import PICTURE_SUFFIXES, VOLUME_SUFFIXES
from fambench.data.listing import Part

# These apply to names in lower case, with underscores between the words.
MASK_WORD = r"(?:mask|label|seg|segmentation|annotation|gt|ground_?truth)s?"
IMAGE_WORD = r"(?:image|imaging|img|im|scan|slice|frame|volume|ct)s?"
PRIOR_WORD = r"priors?(?:_maps?)?"
PART_WORDS = {"train": Part.TRAIN, "val": Part.VALIDATION, "test": Part.TEST}
_GLUED = r"(annot|data|dataset|set|images|masks|labels|\d+)?"
_PART_SPELLINGS = {
    rf"(?:train|training){_GLUED}|(images|labels)tr": "train",
    rf"(?:val|valid|validation){_GLUED}|(images|labels)(?:va|val)": "val",
    rf"(?:test|testing){_GLUED}|(images|labels)ts": "test",
}
_SUFFIX = re.compile(
    f"(?i)({'|'.join(map(re.escape, VOLUME_SUFFIXES + PICTURE_SUFFIXES))})$",
)
# Kaggle's mirror of the paper's data set adds these to its images' names alone.
_KAGGLE_INFIXES = re.compile(r"_org(?=_)|_covid_19_pneumonia(?=_)|_dcm$")
_DERIVED = re.compile(
    r"(preview|overlay|vis|viz|visuali[sz]ation|thumb|thumbnail|montage|screenshot"
    r"|pred|prediction|prob|probability|probabilitie)s?"
)
COMMON_SHARE = 0.02


@dataclass(frozen=True, slots=True)
class Name:
    file: str  # relative to the data's folder
    folders: tuple[str, ...]
    stem: str
    channel: int | None = None  # nnU-Net's, which is then no part of the stem

    @property
    def folder_words(self) -> tuple[str, ...]:
        return _words_of_folders(self.folders)

    @property
    def stem_words(self) -> list[str]:
        return self.stem.split("_")

    def path(self, root: Path) -> str:
        return os.path.join(root, self.file)  # noqa: PTH118 (pathlib is slow for so many)

    def without_folder(self, level: int) -> "Name":
        return replace(self, folders=self.folders[:level] + self.folders[level + 1 :])


def parse_name(file: str) -> Name:
    return Name(file, _folders(file.rpartition("/")[0]), stem_of(file))


def plain(text: str) -> str:
    """In lower case with underscores between words, and with accents as macOS's too."""
    folded = unicodedata.normalize("NFKC", text).casefold()
    return re.sub(r"[\s_.()\[\]-]+", "_", folded).strip("_")


def printable(text: str) -> str:
    return "".join(filter(str.isprintable, " ".join(unicodedata.normalize("NFC", text).split())))


def as_whole_number(cell: str) -> str:
    """Spreadsheets and pandas write 7 as 7.0 or as 7.00E+00."""
    if re.fullmatch(r"(?i)\d{1,20}\.\d{1,20}(e\+\d\d?)?", cell):
        number = Decimal(cell)
        return str(int(number)) if number == int(number) else cell
    return cell


def stem_of(file: str) -> str:
    name = file.replace("\\", "/").rpartition("/")[2]
    return _KAGGLE_INFIXES.sub("", plain(_SUFFIX.sub("", name)))


def part_of(name: str) -> Part | None:
    """The side of a split that a folder's name, or a cell of a table, stands for."""
    words = _with_parts_spelled_alike(plain(name)).split("_")
    parts = {PART_WORDS[word] for word in words if word in PART_WORDS}
    return parts.pop() if len(parts) == 1 else None


def is_image_folder(folder: str) -> bool:
    """A name that says no more than that it holds images."""
    return _is_made_of(IMAGE_WORD, folder)


def is_mask_folder(folder: str) -> bool:
    return _is_made_of(MASK_WORD, folder)


def is_derived(words: Iterable[str]) -> bool:
    """Whether they name a preview or a model's output, which is neither image nor label."""
    return any(map(_DERIVED.fullmatch, words))


def common_words(word_lists: Iterable[Iterable[str]], files: int, at_least: int = 2) -> set[str]:
    """Those that many files share. Such a word can name a kind of file; a rare one is an id."""
    counts = Counter(word for words in word_lists for word in set(words))
    return {word for word, count in counts.items() if count >= max(at_least, COMMON_SHARE * files)}


@lru_cache(maxsize=4096)
def _is_made_of(word: str, folder: str) -> bool:
    rest = "_".join(each for each in folder.split("_") if each not in PART_WORDS)
    return re.fullmatch(rf"{word}(_{word})*", rest) is not None


@lru_cache(maxsize=4096)  # so that a folder's files share one tuple
def _folders(parent: str) -> tuple[str, ...]:
    return tuple(_with_parts_spelled_alike(plain(name)) for name in parent.split("/") if name)


@lru_cache(maxsize=4096)
def _words_of_folders(folders: tuple[str, ...]) -> tuple[str, ...]:
    return tuple(word for folder in folders for word in folder.split("_"))


def _with_parts_spelled_alike(name: str) -> str:
    """imagesTr becomes train_images, and valannot val_annot."""

    def respelled(word: str) -> str:
        for pattern, part in _PART_SPELLINGS.items():
            if match := re.fullmatch(pattern, word):
                return "_".join(filter(None, [part, *match.groups()]))
        return word

    return "_".join(map(respelled, name.split("_")))
