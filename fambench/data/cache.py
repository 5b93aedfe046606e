"""Preparing a data set once, into a cache keyed by its content and the settings."""

import os
import shutil
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from functools import partial
from itertools import accumulate
from pathlib import Path

import numpy as np
from filelock import FileLock
from platformdirs import user_cache_path

from fambench.data.lung_ct.phantom import phantom_source
from fambench.data.lung_ct.scan_planes import full_slices
from fambench.data.lung_ct.tally import Tally
from fambench.data.prepared import PLANES, PreparedData
from fambench.data.reader import file_source
from fambench.data.source import Scan, Source
from fambench.errors import InputError
from fambench.records.base import Size, shape_text
from fambench.records.data import DataSummary, Reading
from fambench.records.keys import code_version, key_of

MAX_SLICES = 200_000
SCANS_IN_FLIGHT = 256
MAX_THREADS = 8  # each may hold a whole volume
OnPrepared = Callable[[int, int], None]


def cache_folder() -> Path:
    return Path(os.environ.get("FAMBENCH_CACHE") or user_cache_path("fambench")).resolve()


def prepare(
    path: Path | None,
    size: Size,
    reading: Reading | None = None,
    progress: OnPrepared | None = None,
) -> PreparedData:
    """The data at `path`, or the phantom, at `size`. `progress` gets slices done and in all."""
    reading = reading or Reading()
    source = phantom_source() if path is None else file_source(path, reading)
    slices = sum(scan.length for scan in source.scans)
    if slices > MAX_SLICES:
        raise InputError(
            f"{path} has {slices:,} slices, over the limit of {MAX_SLICES:,}. Use a part of it."
        )
    # The name and the notes stay out of the key, so that renaming a folder reruns no training.
    key = key_of(source.content_key, size, reading, code_version("data"))
    folder = cache_folder() / "data" / f"{key}-{key_of(source.name, source.notes())[:8]}"
    try:
        folder.parent.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(
            f"The cache {folder.parent} cannot be made ({error.strerror}). "
            "Set FAMBENCH_CACHE to a folder that you can write to."
        ) from error
    with FileLock(folder.with_suffix(".lock")):
        if not _is_whole(PreparedData(folder)):
            shutil.rmtree(folder, ignore_errors=True)
            _require_space(folder.parent, slices, size)
            folder.mkdir()
            try:
                _fill(folder, source, size, reading, progress or (lambda done, total: None))
            except BaseException:
                shutil.rmtree(folder, ignore_errors=True)
                raise
    return PreparedData(folder)


def _is_whole(data: PreparedData) -> bool:
    """The summary is written last."""
    try:
        arrays = [data.patient, data.positive, *map(data.plane, PLANES)]
        return data.examples.is_file() and all(len(a) == data.summary.slices for a in arrays)
    except (OSError, ValueError, EOFError):
        return False


def _require_space(folder: Path, slices: int, size: Size) -> None:
    needed = slices * size[0] * size[1] * sum(np.dtype(kind).itemsize for kind in PLANES.values())
    if needed > shutil.disk_usage(folder).free:
        raise InputError(
            f"The prepared data needs {needed / 1e9:.1f} GB, more than is free in {folder}. "
            "Free some space, or set FAMBENCH_CACHE to a folder on another disk."
        )


def _fill(folder: Path, source: Source, size: Size, reading: Reading, progress: OnPrepared) -> None:
    starts = [0, *accumulate(scan.length for scan in source.scans)]
    tally = Tally(starts[-1])
    for name in PLANES:
        (folder / f"{name}.bin").touch()
    write = partial(_write_scan, folder, size, reading.prior_threshold, tally)
    with ThreadPoolExecutor(min(MAX_THREADS, os.cpu_count() or 1)) as threads:
        for first in range(0, len(source.scans), SCANS_IN_FLIGHT):
            batch = slice(first, first + SCANS_IN_FLIGHT)
            for done in threads.map(write, source.scans[batch], starts[batch]):
                progress(done, starts[-1])
    summary = _summarize(folder.name.partition("-")[0], source, size, tally)
    _, patients = np.unique([scan.patient or "" for scan in source.scans], return_inverse=True)
    np.save(folder / "patient.npy", patients.repeat(np.diff(starts)))
    np.save(folder / "positive.npy", tally.positive)
    tally.save_examples(PreparedData(folder).examples)
    (folder / "summary.json").write_text(summary.model_dump_json(), encoding="utf-8")


def _write_scan(
    folder: Path, size: Size, threshold: float | None, tally: Tally, scan: Scan, start: int
) -> int:
    # Plain writes, because pages written through a memory map count against the process.
    with ExitStack() as stack:
        files = {name: stack.enter_context((folder / f"{name}.bin").open("r+b")) for name in PLANES}
        for index, full in enumerate(full_slices(scan, threshold), start):
            planes = full.planes(size)
            for name, plane in planes.items():
                files[name].seek(index * plane.nbytes)
                files[name].write(plane.tobytes())
            tally.add(index, full, planes["masks"])
    return start + scan.length


def _summarize(key: str, source: Source, size: Size, tally: Tally) -> DataSummary:
    totals, slices = tally.totals, len(tally.positive)
    if not totals["has_greys"]:
        raise InputError(
            f"In {source.name}, no image has more than a few grey levels, so they look like masks. "
            "Are images and masks swapped?"
        )
    if totals["mostly_lesion"] > slices / 2:
        raise InputError(
            f"In {source.name}, most lesion masks cover over half of their image. They may be "
            "inverted, or be images: lesions must be non-zero on a background of 0."
        )
    notes = source.notes()
    if totals["lesion_in_lungs"] < totals["lesion"] / 2:
        if source.has_lung_masks:
            raise InputError(
                f"In {source.name}, most lesion pixels lie outside the lung masks, where the "
                "image is blanked. Make them non-zero over lungs and lesions, or remove them."
            )
        notes.append("The automatic lung masks, and so the prior, miss most lesion pixels.")
    if totals["lungless"]:
        notes.append(f"In {totals['lungless']} slice(s) with a lesion the lung mask is empty.")
    if totals["vanished"]:
        notes.append(
            f"In {totals['vanished']} slice(s) the lesion is too small to show at "
            f"{shape_text(size)}."
        )
    patients = {scan.patient for scan in source.scans}
    return DataSummary(
        name=source.name,
        key=key,
        synthetic=source.synthetic,
        size=size,
        slices=slices,
        positive=int(tally.positive.sum()),
        scans=len(source.scans) if source.has_scan_ids else None,
        patients=None if None in patients else len(patients),
        lung_masks="supplied" if source.has_lung_masks else "automatic",
        lung_coverage=totals["lung_ppm"] / slices / 1e6,
        lesion_in_lungs=totals["lesion_in_lungs"] / totals["lesion"] if totals["lesion"] else None,
        prior_dice=tally.dice("prior"),
        fixed_prior_dice=tally.dice("fixed_prior"),
        notes=notes,
    )
