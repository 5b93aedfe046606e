"""Preparing a data set once, into a cache keyed by its content and the settings."""

import json
import os
import shutil
from collections.abc import Callable
from math import prod
from pathlib import Path

from filelock import FileLock
from platformdirs import user_cache_path

from fambench.data.discovery.walk import STORE_MARK
from fambench.data.listing import Listing
from fambench.data.lung_ct.phantom import PhantomScans, phantom_listing
from fambench.data.lung_ct.preparer import LungPreparer
from fambench.data.order import Order
from fambench.data.prepared import PreparedData, plane_dtype
from fambench.data.reader import content_key, read_listing
from fambench.data.samples import Preparer, slices_in
from fambench.data.summary import summarize
from fambench.data.tasks import preparer_for
from fambench.data.user_prior import PriorFunction, response_of, user_prior
from fambench.data.writer import OnPrepared, Writer
from fambench.errors import InputError
from fambench.records.base import shape_text
from fambench.records.data import Reading, Sides
from fambench.records.keys import code_version, key_of

MAX_SLICES = 200_000
# Written last, with the size of each other file.
RESPONSE = "prior-response.txt"
CONTENTS = "contents.json"


def cache_folder() -> Path:
    return Path(os.environ.get("FAMBENCH_CACHE") or user_cache_path("fambench")).resolve()


def prepare(
    path: Path | None,
    size: Sides | None,
    reading: Reading | None = None,
    progress: OnPrepared | None = None,
    *,
    test_path: Path | None = None,
    prior: tuple[PriorFunction, str] | None = None,
    lung_size: Sides | None = None,
) -> PreparedData:
    """The data at `path`, or the phantom, as arrays in the cache.

    Every sample is fitted to `size`; None is the task's default, which `lung_size` sets for
    lung CT. `progress` gets the samples
    done and in all. `test_path` is an outside test set. `prior` is a function from one image on
    the training grid to a map in [0, 1], with a version that changes whenever the function does.
    """
    reading = reading or Reading()
    size = None if size is None else tuple(size)
    if size and len(size) != reading.dims:
        raise InputError(
            f"The size {shape_text(size)} has {len(size)} sides, but the data is read in "
            f"{reading.dims}-D. Change train.size or --dims (data.dims)."
        )
    function, version = prior or (None, None)
    if path is None:
        name, listing = "synthetic phantom", phantom_listing(reading, test_path)
    else:
        name = path.resolve().stem if path.is_file() else path.resolve().name
        listing = read_listing(path, test_path, reading)
        _require_few_enough(path, listing, reading)

    def fill(folder: Path) -> None:
        order = Order(name, listing, reading, size, user_prior(function, listing.cases), lung_size)
        preparer: Preparer
        if path is None:
            preparer, evidence = LungPreparer(order, PhantomScans()), "The phantom is lung CT."
        else:
            preparer, evidence = preparer_for(order)
        _require_space(folder, preparer)
        writer = Writer(folder, preparer)
        digest, identity = writer.write(progress or (lambda done, total: None))
        summary = summarize(order, preparer, writer, digest, identity, evidence, path is None)
        (folder / "summary.json").write_text(summary.model_dump_json(), encoding="utf-8")
        if function:
            (folder / RESPONSE).write_text(response_of(function, PreparedData(folder)))

    key = key_of(
        name, content_key(listing), size, lung_size, reading, version, code_version("data")
    )
    data = _cached(cache_folder() / "data" / key, fill)
    # The function may read a setting or weights that no source file shows.
    if function and (now := response_of(function, data)) != (data.folder / RESPONSE).read_text():
        return _cached(cache_folder() / "data" / key_of(key, now), fill)
    return data


def _require_few_enough(path: Path, listing: Listing, reading: Reading) -> None:
    samples = len(listing.cases) if reading.dims == 3 else sum(map(slices_in, listing.cases))
    if samples > MAX_SLICES:
        raise InputError(
            f"{path} has {samples:,} slices or images, over the limit of {MAX_SLICES:,}. "
            "Use a part of it."
        )


def _cached(folder: Path, fill: Callable[[Path], None]) -> PreparedData:
    try:
        folder.parent.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(
            f"The cache {folder.parent} cannot be made ({error.strerror}). "
            "Set FAMBENCH_CACHE to a folder that you can write to."
        ) from error
    with FileLock(folder.with_suffix(".lock")):
        if not _is_whole(folder):
            shutil.rmtree(folder, ignore_errors=True)
            folder.mkdir()
            try:
                # The cache may lie inside a data folder, where it must not be taken for data.
                (folder.parent / STORE_MARK).touch()
                fill(folder)
                (folder / CONTENTS).write_text(json.dumps(_sizes(folder)))
            except BaseException:
                shutil.rmtree(folder, ignore_errors=True)
                raise
    return PreparedData(folder)


def _sizes(folder: Path) -> dict[str, int]:
    return {file.name: file.stat().st_size for file in folder.iterdir() if file.name != CONTENTS}


def _is_whole(folder: Path) -> bool:
    try:
        return json.loads((folder / CONTENTS).read_bytes()).items() <= _sizes(folder).items()
    except (OSError, ValueError):
        return False


def _require_space(folder: Path, preparer: Preparer) -> None:
    pixel_bytes = sum(
        plane_dtype(name, preparer.is_8_bit).itemsize
        * (preparer.channels if name == "image" else 1)
        for name in preparer.planes
    )
    needed = pixel_bytes * sum(scan.length * prod(scan.grid) for scan in preparer.scans)
    if needed > shutil.disk_usage(folder).free:
        raise InputError(
            f"The prepared data needs {needed / 1e9:.1f} GB, more than is free in {folder.parent}. "
            "Free some space, set FAMBENCH_CACHE to a folder on another disk, or set a smaller "
            "train.size."
        )
