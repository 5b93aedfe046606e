"""A run folder, in which fambench replaces or removes only the files that it wrote."""

import json
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from filelock import FileLock, Timeout

from fambench.errors import InputError
from fambench.records.results import Results
from fambench.runs.atomic import write_atomically
from fambench.runs.store import Note, Store, read_results, read_versioned

LEDGER = "fambench-files.json"  # not hidden, so that it is copied and archived with the rest
MAIN_OUTPUTS = ("results.json", "report.html", "report.md", "table2.csv", "table3.csv")


@dataclass(frozen=True)
class RunFolder:
    path: Path

    @classmethod
    def at(cls, path: Path) -> "RunFolder":
        """Users also point at the results.json inside."""
        return cls(path.parent if path.name == "results.json" else path)

    @property
    def holds_a_run(self) -> bool:
        return self.store.plan_path.exists() or (self.path / "results.json").exists()

    @property
    def store(self) -> Store:
        return Store(self.path.absolute() / "store")

    def load(self, note: Note = lambda _: None) -> Results:
        """From the store where there is one, so that a partial run shows all that is done."""
        if self.store.plan_path.exists():
            return self.store.filled(read_results(self.store.plan_path), note)
        saved = self.path / "results.json"
        if not saved.is_file():
            raise InputError(f"{self.path} is not a run folder: it has no results.json.")
        return read_results(saved)

    @contextmanager
    def claimed(self) -> Iterator[None]:
        """Holds the folder for one run. The lock dies with the process, however that ends."""
        marker = self.store.folder / "made-by-fambench"
        if self.path.exists() and not self.path.is_dir():
            raise InputError(f"{self.path} is a file. Give --out a folder.")
        is_ours = marker.exists() or self.store.plan_path.exists()
        if not is_ours and self.store.folder.exists() and any(self.store.folder.iterdir()):
            raise self._foreign("store")
        self._require_ours(MAIN_OUTPUTS)
        for earlier in (self.store.plan_path, self.path / "results.json"):
            with suppress(OSError, KeyError, json.JSONDecodeError, UnicodeDecodeError):
                read_versioned(earlier)  # refuses a newer format
        self.store.folder.mkdir(parents=True, exist_ok=True)
        marker.touch()
        lock = FileLock(self.store.folder / "run.lock", blocking=False)
        try:
            lock.acquire()
        except Timeout:
            raise InputError(
                f"Another run is using {self.path}. Wait for it, or choose another --out."
            ) from None
        try:
            self.store.sweep()
            yield
        finally:
            lock.release()

    def begin(self, plan: Results) -> None:
        """Earlier results are put aside, in case this plan does not cover them."""
        earlier = self.path / "results.json"
        if earlier.exists():
            self.store.put_aside(earlier)
        write_atomically(self.store.plan_path, plan.model_dump_json().encode())

    def add(self, outputs: dict[str, bytes]) -> None:
        self._require_ours(outputs)
        self._record(self._written() | set(outputs))
        for name, content in outputs.items():
            write_atomically(self.path / name, content)

    def write(self, outputs: dict[str, bytes]) -> None:
        """Also removes outputs of an earlier report that this one no longer has."""
        self.add(outputs)
        for stale in self._written() - set(outputs):
            if (self.path / stale).resolve().is_relative_to(self.path.resolve()):
                (self.path / stale).unlink(missing_ok=True)
        self._record(set(outputs))

    def _written(self) -> set[str]:
        with suppress(OSError, ValueError):
            return set(json.loads((self.path / LEDGER).read_bytes()))
        return set()

    def _record(self, names: set[str]) -> None:
        write_atomically(self.path / LEDGER, json.dumps(sorted(names), indent=0).encode())

    def _require_ours(self, names: Iterable[str]) -> None:
        for name in sorted(set(names) - self._written()):
            if (self.path / name).exists():
                raise self._foreign(name)

    def _foreign(self, name: str) -> InputError:
        return InputError(
            f"{self.path / name} exists, and fambench has no record of writing it, so it will "
            "not replace it. Move it, or choose another --out."
        )
