"""Keys that change whenever anything that decides a result does."""

import hashlib
import json
from functools import cache
from pathlib import Path

from pydantic_core import to_jsonable_python

PACKAGE = Path(__file__).parent.parent


def key_of(*parts: object) -> str:
    text = json.dumps(to_jsonable_python(parts, fallback=repr), sort_keys=True)
    return hashlib.sha256(text.encode()).hexdigest()[:24]


def source_version(*files: Path) -> str:
    return key_of([hashlib.sha256(file.read_bytes()).hexdigest() for file in files])


@cache
def code_version(*parts: str) -> str:
    """A hash of our own source: each part is a subpackage, or one file such as "a/b.py"."""
    paths = [PACKAGE / part for part in parts]
    return source_version(
        *(
            file
            for path in paths
            for file in (sorted(path.glob("*.py")) if path.is_dir() else [path])
        )
    )
