"""Keys that change whenever anything that decides a result does."""

import hashlib
import json
from functools import cache
from itertools import chain
from pathlib import Path

from pydantic_core import to_jsonable_python

PACKAGE = Path(__file__).parent.parent
# Stands for a file's checksum while that is being computed.
UNSEALED = "_" * 64


def key_of(*parts: object) -> str:
    text = json.dumps(to_jsonable_python(parts, fallback=repr), sort_keys=True)
    return hashlib.sha256(text.encode()).hexdigest()[:24]


def source_version(*files: Path) -> str:
    return key_of([hashlib.sha256(file.read_bytes()).hexdigest() for file in files])


@cache
def code_version(*parts: str, package: Path = PACKAGE) -> str:
    """A hash of our own source: each part is a folder, with its subfolders, or one file."""
    paths = [package / part for part in parts]
    listed = [sorted(path.rglob("*.py")) if path.is_dir() else [path] for path in paths]
    return source_version(*chain.from_iterable(listed))
