"""The `store/` of a run folder: every finished cell under its key, checkpoints and arrays."""

import io
import json
import re
import time
from collections.abc import Callable
from dataclasses import dataclass
from hashlib import sha256
from pathlib import Path
from typing import Any
from zipfile import BadZipFile

import numpy as np

from fambench.errors import InputError
from fambench.records.keys import UNSEALED, key_of, source_version
from fambench.records.results import FORMAT_VERSION, Outcome, Results
from fambench.storage.atomic import PARTIAL_SUFFIX, write_atomically
from fambench.storage.migrations import migrated_arrays, migrated_outcome, migrated_results

MAX_RESULTS_BYTES = 2**30
ABANDONED_AFTER_SECONDS = 3600
Note = Callable[[str], None]


@dataclass(frozen=True)
class Store:
    folder: Path

    @property
    def plan_path(self) -> Path:
        return self.folder / "plan.json"

    def cell_path(self, key: str) -> Path:
        return self.folder / "cells" / f"{key}.json"

    def checkpoint_path(self, key: str) -> Path:
        return self.folder / "checkpoints" / f"{key}.safetensors"

    def weights_path(self, key: str) -> Path:
        return self.folder / "weights" / f"{key}.safetensors"

    def arrays_path(self, key: str) -> Path:
        return self.folder / "arrays" / f"{key}.npz"

    def write_outcome(self, key: str, outcome: Outcome) -> None:
        self._keep_result(key)
        body = outcome.model_dump(mode="json")
        stored = {"format_version": FORMAT_VERSION, "checksum": key_of(key, body), "outcome": body}
        write_atomically(self.cell_path(key), json.dumps(stored).encode())

    def withdraw(self, key: str) -> None:
        self._keep_result(key)
        self.cell_path(key).unlink(missing_ok=True)

    def _keep_result(self, key: str) -> None:
        if (earlier := self.read_outcome(key)) and earlier.result:  # being measured again
            self.put_aside(self.cell_path(key))

    def put_aside(self, path: Path) -> None:
        write_atomically(self._history_path(path), path.read_bytes())

    def _history_path(self, path: Path) -> Path:
        return self.folder / "history" / f"{source_version(path)}.json"

    def remember(self, results: Path) -> None:
        write_atomically(self.folder / "known-results", source_version(results).encode())

    def knows(self, results: Path) -> bool:
        """Whether this file is the last one that the store wrote or superseded."""
        known = self.folder / "known-results"
        if known.exists():
            return known.read_text() == source_version(results)
        return self._history_path(results).exists()  # format 1 kept no more than this

    def write_checkpoint(self, key: str, state: bytes) -> None:
        """`state` is safetensors with UNSEALED in its metadata, which the checksum replaces."""
        sealed = state.replace(UNSEALED.encode(), sha256(state).hexdigest().encode(), 1)
        write_atomically(self.checkpoint_path(key), sealed)

    def read_checkpoint(self, key: str, note: Note) -> bytes | None:
        if not (path := self.checkpoint_path(key)).exists():
            return None
        sealed = path.read_bytes()
        if found := re.search(rb'"sha256":"(\w{64})"', sealed):
            state = sealed.replace(found[1], UNSEALED.encode(), 1)
            if sha256(state).hexdigest().encode() == found[1]:
                return state
        note(f"{path} is damaged, so that cell starts again.")
        return None

    def read_outcome(self, key: str, note: Note = lambda _: None) -> Outcome | None:
        path = self.cell_path(key)
        if not path.exists():
            return None
        try:
            stored = read_versioned(path)
            if stored["checksum"] == key_of(key, stored["outcome"]):
                outcome = migrated_outcome(stored["outcome"], stored["format_version"])
                return Outcome.model_validate(outcome)
        except InputError:
            raise
        except (ValueError, KeyError):
            pass
        note(f"{path} is damaged, and counts as not measured.")
        return None

    def write_arrays(self, key: str, arrays: dict[str, np.ndarray]) -> None:
        packed = io.BytesIO()
        np.savez_compressed(packed, allow_pickle=False, **arrays)
        write_atomically(self.arrays_path(key), packed.getvalue())

    def read_arrays(self, key: str) -> dict[str, np.ndarray] | None:
        """Pictures are a bonus: a report is built without those that are gone or damaged."""
        try:
            with np.load(self.arrays_path(key)) as arrays:
                return migrated_arrays(dict(arrays))
        except (OSError, ValueError, BadZipFile, EOFError):
            return None

    def filled(self, plan: Results, note: Note = lambda _: None) -> Results:
        outcomes = {key: self.read_outcome(key, note) for key in {c.key for c in plan.cells}}
        cells = [cell.model_copy(update={"outcome": outcomes[cell.key]}) for cell in plan.cells]
        return plan.model_copy(update={"cells": cells})

    def sweep(self) -> None:
        """Remove what killed writers left. A young file may still be a Slurm task's."""
        for partial in self.folder.rglob(f"*{PARTIAL_SUFFIX}"):
            if time.time() - partial.stat().st_mtime > ABANDONED_AFTER_SECONDS:
                partial.unlink(missing_ok=True)


def read_versioned(path: Path) -> dict[str, Any]:
    """Raises ValueError or KeyError for a damaged file."""
    if path.stat().st_size > MAX_RESULTS_BYTES:
        raise InputError(f"{path} is over the limit of 1 GB for a results file.")
    stored = json.loads(path.read_bytes())
    if not isinstance(stored, dict) or not isinstance(stored["format_version"], int):
        raise ValueError("it has no format version")
    if stored["format_version"] > FORMAT_VERSION:
        raise InputError(
            f"{path} has format version {stored['format_version']}, and this fambench reads up "
            f"to {FORMAT_VERSION}. Upgrade fambench."
        )
    return stored


def read_results(path: Path) -> Results:
    try:
        return Results.model_validate(migrated_results(read_versioned(path)))
    except InputError:
        raise
    except (ValueError, KeyError, TypeError, AttributeError) as error:
        raise InputError(
            f"{path} is damaged, or is not fambench's: {str(error).splitlines()[0]}. Run the "
            "command that made the folder again; finished cells are kept."
        ) from error
