"""A folder in which fambench replaces or removes only what it wrote, as it wrote it."""

import json
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from hashlib import sha256
from pathlib import Path

from fambench.errors import InputError
from fambench.storage.atomic import write_atomically
from fambench.storage.store import Note

LEDGER = "fambench-files.json"  # not hidden, so that it is copied and archived with the rest
# Each file's digest. It has two while it is being replaced.
Ledger = dict[str, list[str]]


@dataclass(frozen=True)
class OutputFolder:
    path: Path

    def add(self, outputs: dict[str, bytes], note: Note) -> None:
        self.require_ours(outputs)
        earlier = self._ledger()
        new = {name: [_digest(content)] for name, content in outputs.items()}
        self._record(earlier | {name: earlier.get(name, []) + new[name] for name in new})
        for name, content in outputs.items():
            self._keep_if_edited(name, earlier.get(name, []), note)
            write_atomically(self.path / name, content)
        self._record(earlier | new)

    def write(self, outputs: dict[str, bytes], note: Note) -> None:
        """Also removes outputs of an earlier report that this one no longer has."""
        self.add(outputs, note)
        ledger = self._ledger()
        for stale in ledger.keys() - outputs.keys():
            if (self.path / stale).resolve().is_relative_to(self.path.resolve()):
                self._keep_if_edited(stale, ledger[stale], note)
                (self.path / stale).unlink(missing_ok=True)
        self._record({name: ledger[name] for name in outputs})

    def require_ours(self, names: Iterable[str]) -> None:
        for name in sorted(set(names) - self._ledger().keys()):
            if (self.path / name).exists():
                raise self._not_ours(name)

    def _keep_if_edited(self, name: str, digests: list[str], note: Note) -> None:
        path = self.path / name
        if path.exists() and (digest := _digest(content := path.read_bytes())) not in digests:
            kept = path.with_stem(f"{path.stem}.edited-{digest[:6]}")
            write_atomically(kept, content)
            note(f"{path} was edited. That version is kept as {kept.name}.")

    def _ledger(self) -> Ledger:
        with suppress(OSError, ValueError, TypeError):
            return dict(json.loads((self.path / LEDGER).read_bytes()))
        return {}

    def _record(self, ledger: Ledger) -> None:
        write_atomically(self.path / LEDGER, json.dumps(ledger, sort_keys=True).encode())

    def _not_ours(self, name: str) -> InputError:
        return InputError(
            f"{self.path / name} exists, and fambench has no record of writing it, so it will "
            "not replace it. Move it, or choose another --out."
        )


def _digest(content: bytes) -> str:
    return sha256(content).hexdigest()[:16]
