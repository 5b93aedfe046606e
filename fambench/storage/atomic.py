"""Writing a file so that it is either whole or absent."""

import os
from pathlib import Path
from uuid import uuid4

from fambench.errors import StorageError

PARTIAL_SUFFIX = ".fambench-partial"


def write_atomically(path: Path, content: bytes) -> None:
    partial = path.with_name(f".{uuid4().hex}{PARTIAL_SUFFIX}")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with partial.open("wb") as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path)
    except OSError as error:
        raise StorageError(
            f"{path} could not be written: {error.strerror}. Finished work is kept: fix the "
            "cause, then run the same command to resume."
        ) from error
    finally:
        if partial.exists():
            partial.unlink()
