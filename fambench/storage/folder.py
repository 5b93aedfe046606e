"""A run folder: its store, its saved results, and the lock that keeps it to one run."""

import json
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from filelock import FileLock, Timeout

from fambench.errors import InputError
from fambench.records.results import Results
from fambench.storage.atomic import write_atomically
from fambench.storage.outputs import OutputFolder
from fambench.storage.store import Note, Store, read_results, read_versioned

MAIN_OUTPUTS = ("results.json", "report.html", "report.md", "table2.csv", "table3.csv")


@dataclass(frozen=True)
class RunFolder(OutputFolder):
    # Set where the user named a results file, which then opens as itself.
    file: Path | None = None

    @classmethod
    def at(cls, path: Path) -> "RunFolder":
        return cls(path.parent, path) if path.is_file() else cls(path)

    @property
    def results_path(self) -> Path:
        return self.file or self.path / "results.json"

    @property
    def holds_a_run(self) -> bool:
        return self.store.plan_path.exists() or self.results_path.exists()

    @property
    def results_stand_alone(self) -> bool:
        """Whether the results file is the run: it has no store, or came from elsewhere since."""
        saved, store = self.results_path, self.store
        if not saved.is_file():
            return False
        if self.file or not store.plan_path.exists():
            return True
        return not (store.knows(saved) or self._store_covers(saved))

    def _store_covers(self, saved: Path) -> bool:
        try:
            theirs = read_results(saved)
        except InputError:
            return True  # a damaged file is rebuilt
        ours = self.store.filled(read_results(self.store.plan_path))
        return [cell.key for cell in theirs.cells] == [cell.key for cell in ours.cells] and all(
            their.absence or not our.outcome or their == our
            for their, our in zip(theirs.cells, ours.cells, strict=True)
        )

    @property
    def holds_gpu_work(self) -> bool:
        """A checkpoint of a first cell shows only in the plan, and Slurm's work only in cells."""
        with suppress(InputError):
            saved = self.load()
            used = [saved.environment, *(c.outcome.environment for c in saved.cells if c.outcome)]
            return any(each and each.device == "cuda" for each in used)
        return False

    @property
    def store(self) -> Store:
        return Store(self.path.absolute() / "store")

    def load(self, note: Note = lambda _: None) -> Results:
        """From the store where there is one, so that a partial run shows all that is done."""
        if self.results_stand_alone:
            return read_results(self.results_path)
        if not self.store.plan_path.exists():
            raise InputError(f"{self.path} is not a run folder: it has no results.json.")
        self._require_known_format()
        results = self.store.filled(read_results(self.store.plan_path), note)
        return self._with_lost_cells(results, self.results_path)

    def _require_known_format(self) -> None:
        for earlier in (self.store.plan_path, self.results_path):
            with suppress(OSError, KeyError, json.JSONDecodeError, UnicodeDecodeError):
                read_versioned(earlier)

    def _with_lost_cells(self, results: Results, saved: Path) -> Results:
        """After half a copy or a clean-up, results.json may be all that still has a cell."""
        lost = {cell.key for cell in results.cells if not self.store.cell_path(cell.key).exists()}
        if not (lost and saved.is_file()):
            return results
        with suppress(InputError):
            kept = {c.key: c.outcome for c in read_results(saved).cells if not c.absence}
            cells = [
                c.model_copy(update={"outcome": kept.get(c.key)}) if c.key in lost else c
                for c in results.cells
            ]
            return results.model_copy(update={"cells": cells})
        return results

    @contextmanager
    def claimed(self) -> Iterator[None]:
        """Holds the folder for one run. The lock dies with the process, however that ends."""
        marker = self.store.folder / "made-by-fambench"
        if self.path.exists() and not self.path.is_dir():
            raise InputError(f"{self.path} is a file. Give --out a folder.")
        is_ours = marker.exists() or self.store.plan_path.exists()
        if not is_ours and self.store.folder.exists() and any(self.store.folder.iterdir()):
            raise self._not_ours("store")
        self.require_ours(MAIN_OUTPUTS)
        self._require_known_format()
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

    def put_results_aside(self) -> None:
        if self.results_path.exists():
            self.store.put_aside(self.results_path)
            self.store.remember(self.results_path)

    def begin(self, plan: Results) -> None:
        """Earlier results are put aside, in case this plan does not cover them."""
        self.put_results_aside()
        write_atomically(self.store.plan_path, plan.model_dump_json().encode())


def upgrade_notice(folder: RunFolder, plan: Results) -> str | None:
    """Which finished cells of an earlier version this plan measures again."""
    if not folder.holds_a_run:
        return None
    with suppress(InputError):
        earlier = folder.load()
        done = {str(cell): cell.key for cell in earlier.cells if not cell.absence}
        again = Counter(c.kind for c in plan.cells if done.get(str(c), c.key) != c.key)
        if again and earlier.fambench_version != plan.fambench_version:
            kinds = ", ".join(f"{count} {kind}" for kind, count in again.items())
            return (
                f"This folder was made by fambench {earlier.fambench_version}, whose code differs. "
                f"These cells will be measured again: {kinds}. The old records stay in store/, "
                "and the old results.json in store/history/. Unfinished training starts again."
            )
    return None
