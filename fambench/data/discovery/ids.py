"""Which scan and patient each image belongs to, by the names of its folders and file."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from fambench.data.decoding.files import is_volume
from fambench.data.discovery import id_words
from fambench.data.discovery.names import Name
from fambench.errors import InputError

INDEX_HINT = "A CSV file with the columns image and patient overrides this."
NO_IDS = "No patient ids were found in a table, in the folders' names or in the files' names."
MAX_SCANS_OF_A_PATIENT = 12
Chain = tuple[str, ...]


class Ids(NamedTuple):
    scans: Sequence[str | None]
    # Some may be known where others are not. They then still keep their images together.
    patients: Sequence[str | None]
    source: str
    # Whether the names number the patients outright, as patient_3 does.
    is_numbered: bool = False


def ids_from_names(images: list[Name], split_level: int | None) -> Ids:
    folders = _telling_folders(images, split_level)
    stems = [id_words.without_image_word(name.stem) for name in images]
    named = [
        stem if is_volume(name.file) else id_words.scan_in_slice_name(stem)
        for name, stem in zip(images, stems, strict=True)
    ]
    # From the outermost folder to the scan's own name.
    chains = [(*path, scan) if scan else path for path, scan in zip(folders, named, strict=True)]
    scans = ["/".join(chain) or None for chain in chains]
    numbered = [
        _numbered(path, stem, scan) for path, stem, scan in zip(folders, stems, named, strict=True)
    ]
    if all(numbered):
        source = "Patient ids are the patients' numbers in the names of files or folders."
        return Ids(scans, numbered, source, is_numbered=True)
    people = _without_occasions(chains)
    if all(people):
        place = _place_of_patients(people, images)
        patients = [number or chain[place] for number, chain in zip(numbered, people, strict=True)]
        is_folder = all(folders) and patients[0] in "/".join(folders[0])
        origin = "subfolders" if is_folder else "scans, as the files give them"
        return Ids(scans, patients, f"Patient ids are the names of the {origin}.")
    if twins := _twins(images, stems):
        source = "Pictures whose names differ only in a side or a visit are one patient's."
        return Ids([None] * len(images), twins, source)
    known = [number or scan for number, scan in zip(numbered, named, strict=True)]
    some = "Only some files' names give a patient. Those files are kept together."
    return Ids([None] * len(images), known, some if any(known) else NO_IDS)


def _telling_folders(images: list[Name], split_level: int | None) -> list[Chain]:
    counts = Counter(folder for name in images for folder in set(name.folders))
    telling = {
        path: tuple(
            folder
            for level, folder in enumerate(path)
            if counts[folder] < len(images)
            and level != split_level
            and not id_words.is_grouping(folder)
        )
        for path in {name.folders for name in images}
    }
    return [telling[name.folders] for name in images]


def _numbered(folders: Chain, stem: str, scan: str | None) -> str | None:
    # A lone p3.png may as well be a picture or a patch.
    is_telling = scan or not stem.removeprefix("p").strip("_").isdigit()
    places = (*folders, stem) if is_telling else folders
    return next(filter(None, map(id_words.patient_in, places)), None)


def _without_occasions(chains: list[Chain]) -> list[Chain]:
    """What is left of each name once visits, sides and the numbers of scans are taken out."""
    visitless = {
        chain: tuple(id_words.case_in(n) or n for n in map(id_words.without_visits, chain) if n)
        for chain in set(chains)
    }
    bare = {
        chain: tuple(filter(None, map(id_words.without_scan_numbers, rest)))
        for chain, rest in visitless.items()
    }
    merged = Counter(bare[chain] for chain in visitless)
    # In study_0001 to study_0500, the numbers are those of patients.
    is_plausible = len(merged) > 1 and max(merged.values()) <= MAX_SCANS_OF_A_PATIENT
    chosen = bare if all(merged) and is_plausible else visitless
    return [chosen[chain] for chain in chains]


def _place_of_patients(chains: list[Chain], images: list[Name]) -> int:
    """The outer name, unless the inner ones come back under each of a few outer ones."""
    if any(len(chain) < 2 for chain in chains):
        return 0
    outers_of: dict[str, set[str]] = defaultdict(set)
    for outer, inner, *_ in chains:
        outers_of[inner].add(outer)
    recurring = [inner for inner, outers in outers_of.items() if len(outers) > 1]
    if len(recurring) <= len({chain[0] for chain in chains}):
        return 0
    if all(map(id_words.case_in, outers_of)):
        return 1
    first, second, *_ = sorted(outers_of[recurring[0]])
    example = next(
        n.file for n, chain in zip(images, chains, strict=True) if chain[1] == recurring[0]
    )
    raise InputError(
        f"'{recurring[0]}' appears under both '{first}' and '{second}', as in {example}, so it is "
        "unclear which of these names are patients. Put a CSV file with the columns image and "
        "patient at the top of the folder."
    )


def _twins(images: list[Name], stems: list[str]) -> list[str]:
    """Ids for pictures such as 01L and 01R; none unless most pictures are named in this way."""
    paths = [(*name.folders, stem) for name, stem in zip(images, stems, strict=True)]
    bare = [tuple(filter(None, map(id_words.without_visits, path))) for path in paths]
    changed = sum(before != after for before, after in zip(paths, bare, strict=True))
    if changed <= len(images) / 2:
        return []
    ids = ["/".join(name for name in path if not id_words.is_grouping(name)) for path in bare]
    return ids if all(ids) and len(set(ids)) < len(ids) else []
