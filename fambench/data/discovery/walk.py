"""The user's files under a folder."""

import json
import os
from collections import deque
from contextlib import suppress
from pathlib import Path

from fambench.data.decoding import files
from fambench.errors import InputError

MAX_FILES = 600_000
# What fambench leaves in the folders that it writes: a list of its outputs, and a store's mark.
LEDGER, STORE_MARK = "fambench-files.json", "made-by-fambench"
DICOM_HINT = "fambench does not read DICOM. Convert it to NIfTI, for example with dcm2niix."


def visible_files(root: Path) -> list[str]:
    """Paths relative to `root`, without hidden files and fambench's own outputs."""
    found: list[str] = []
    ours: set[str] = set()
    seen = set(root.resolve().parents)
    # Links wait until the real folders are done, so that a folder is listed under its own name.
    waiting = deque([""])
    while waiting:
        prefix = waiting.popleft()
        if (real := (root / prefix).resolve()) in seen:
            continue
        seen.add(real)
        names, folders, links = _entries(root / prefix)
        if STORE_MARK in names:
            continue
        if LEDGER in names:
            ours.update(prefix + name for name in _outputs(real / LEDGER))
        found += [prefix + name for name in names]
        waiting.extendleft(f"{prefix}{name}/" for name in folders)
        waiting.extend(f"{prefix}{name}/" for name in sorted(links))
        if len(found) > MAX_FILES:
            raise InputError(f"{root} holds over {MAX_FILES:,} files, the limit. Give a subfolder.")
    return sorted((file for file in found if file not in ours), key=str.lower)


def _entries(folder: Path) -> tuple[list[str], list[str], list[str]]:
    """The names of files, of folders and of links to folders."""
    names, folders, links = list[str](), list[str](), list[str]()
    try:
        with os.scandir(folder) as entries:
            for entry in entries:
                if entry.name.startswith((".", "~$", "__MACOSX", "lost+found")):
                    continue
                if entry.is_symlink():
                    (links if Path(entry.path).is_dir() else names).append(entry.name)
                else:
                    (folders if entry.is_dir() else names).append(entry.name)
    except OSError as error:
        raise InputError(
            f"{folder} cannot be listed ({error.strerror}). Check its permissions."
        ) from error
    return names, folders, links


def _outputs(ledger: Path) -> list[str]:
    with suppress(OSError, ValueError, TypeError):
        return [ledger.name, *map(str, json.loads(ledger.read_bytes()))]
    return []


def refuse_dicom(root: Path, found: list[str]) -> None:
    others = [file for file in found if not files.is_readable(file)]
    for path in (root / file for file in others[:100]):
        with suppress(OSError), path.open("rb") as file:
            if path.suffix.lower() == ".dcm" or file.read(132)[128:] == b"DICM":
                raise InputError(f"{path}: {DICOM_HINT}")
