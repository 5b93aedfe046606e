"""The split that came with the data, from its folders or from lists such as train.txt."""

from collections import defaultdict
from pathlib import Path

from fambench.data.discovery import names
from fambench.data.discovery.names import Name
from fambench.data.discovery.tables import read_text
from fambench.data.listing import Part
from fambench.errors import InputError


def split_level(images: list[Name]) -> int | None:
    """The outermost level of folders that tells held-out images from the others."""
    paths = {name.folders for name in images}
    for level in range(max(map(len, paths))):
        part_of = {path[level]: names.part_of(path[level]) for path in paths if level < len(path)}
        parts = set(part_of.values())
        # Without a training folder beside it, test_tube is not a part of a split.
        is_plain = any(
            f in names.PART_WORDS or names.is_image_folder(f) for f in part_of if part_of[f]
        )
        has_others = len(parts) > 1 or any(level >= len(path) for path in paths)
        if parts - {None, Part.TRAIN} and has_others and (Part.TRAIN in parts or is_plain):
            return level
    return None


def part_at(name: Name, level: int | None) -> Part:
    if level is None or level >= len(name.folders):
        return Part.TRAIN
    return names.part_of(name.folders[level]) or Part.TRAIN


def listed_parts(root: Path, files: list[str], images: list[Name]) -> dict[str, Part]:
    """Each stem's part by text files of names. Lists that name other images are another task's."""
    lists: dict[Path, dict[Part, Path]] = defaultdict(dict)
    for path in (root / file for file in files if file.lower().endswith(".txt")):
        if (part := names.part_of(path.stem)) is not None and path.stem.isalpha():
            lists[path.parent][part] = path
    stems = {name.stem for name in images}
    fitting = []
    for folder, paths in lists.items():
        # A name on both sides is held out, so the test list is read last.
        parts = {stem: part for part in sorted(paths) for stem in _stems_in(paths[part])}
        if len(paths) > 1 and parts and parts.keys() <= stems and len(stems) == len(images):
            fitting.append((folder, parts))
    complete = [(folder, parts) for folder, parts in fitting if parts.keys() == stems] or fitting
    if any(parts != complete[0][1] for _, parts in complete):
        raise InputError(
            f"{complete[0][0]} and {complete[-1][0]} hold different lists of training and test "
            "images. Move all but one out of the folder."
        )
    return complete[0][1] if complete else {}


def _stems_in(path: Path) -> list[str]:
    """A line may go on to name the mask or the class."""
    return [names.stem_of(line.split()[0]) for line in read_text(path).split("\n") if line.strip()]
