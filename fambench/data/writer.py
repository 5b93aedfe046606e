"""Writing a preparer's samples into a folder of the cache."""

import hashlib
import heapq
import os
import threading
import zlib
from array import array
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path
from typing import NamedTuple

import numpy as np

from fambench.data.decoding.masks import distinct
from fambench.data.identity import Identity, identify
from fambench.data.prepared import FOREGROUND_POINTS, IGNORED, PreparedData, Truth
from fambench.data.samples import Arrays, Preparer, Sample
from fambench.data.threads import in_threads

EXAMPLES = 6
TELLING_SHARE = 0.002  # of a picture; less foreground is hard to see on a contact sheet
OnPrepared = Callable[[int, int], None]


class _Written(NamedTuple):
    """What is left of a sample once its planes are on the disk."""

    digest: bytes
    packed_truth: bytes
    pictures: list[int]


class Writer:
    """Plain writes, because pages written through a memory map count against the process."""

    def __init__(self, folder: Path, preparer: Preparer) -> None:
        self._folder, self._preparer = folder, preparer
        scans = preparer.scans
        lengths = np.array([scan.length for scan in scans])
        self._starts = np.append(0, lengths.cumsum())
        shapes = np.array([scan.grid for scan in scans]).repeat(lengths, 0)
        count, dims = shapes.shape
        self.index: Arrays = {
            "shapes": shapes,
            "offsets": np.append(0, shapes.prod(1).cumsum()),
            "scan": np.arange(len(scans)).repeat(lengths),
            "part": np.array([scan.cases[0].part for scan in scans], np.uint8).repeat(lengths),
            "mean": np.zeros((count, preparer.channels), np.float32),
            "std": np.zeros((count, preparer.channels), np.float32),
            "category": np.zeros(count, np.int64),
            "positive": np.ones(count, bool),
            "own_shapes": np.zeros((count, dims), np.int32),
            "box": np.zeros((count, dims, 2), np.int32),
            "spacing_mm": np.zeros((count, 3)),
        }
        # Samples whose foreground is too small to show on the training grid.
        self.vanished = 0
        self._files: dict[str, int] = {}
        self._examples: list[tuple[tuple[bool, int, int], Arrays]] = []
        self._lock = threading.Lock()

    def write(self, progress: OnPrepared) -> tuple[str, Identity]:
        """Returns a digest of all arrays, and who is who."""
        digest, count = hashlib.sha256(), int(self._starts[-1])
        truth_offsets, owners, fingerprints = array("q", [0]), array("q"), array("q")
        with ExitStack() as stack:
            for name in (*self._preparer.planes, "foreground"):
                file = stack.enter_context((self._folder / f"{name}.bin").open("wb"))
                self._files[name] = file.fileno()
            truths = stack.enter_context((self._folder / "truth.bin").open("wb"))
            results = in_threads(self._write_scan, range(len(self._preparer.scans)))
            # The threads must have stopped before their files are closed.
            stack.callback(results.close)
            for scan in results:
                for written in scan:
                    digest.update(written.digest)
                    owners.extend([len(truth_offsets) - 1] * len(written.pictures))
                    fingerprints.extend(written.pictures)
                    truth_offsets.append(truth_offsets[-1] + truths.write(written.packed_truth))
                progress(len(truth_offsets) - 1, count)
        identity = identify(self._preparer.scans, np.asarray(owners), np.asarray(fingerprints))
        self.index |= {"group": identity.group, "picture": identity.picture}
        for column in self.index.values():
            digest.update(column.tobytes())
        columns = self.index | {"truth_offsets": np.asarray(truth_offsets)}
        np.savez(self._folder / "index.npz", allow_pickle=False, **columns)
        self._save_examples()
        return digest.hexdigest(), identity

    def _write_scan(self, number: int) -> list[_Written]:
        samples = self._preparer.samples(self._preparer.scans[number])
        return [self._write(*each) for each in enumerate(samples, int(self._starts[number]))]

    def _write(self, index: int, sample: Sample) -> _Written:
        digest, packed, is_telling = hashlib.sha256(), b"", True
        first, last = self.index["offsets"][index : index + 2].tolist()
        for name, plane in sample.planes.items():
            plane = np.ascontiguousarray(plane)
            self._put(name, plane, first * (plane.nbytes // (last - first)))
            digest.update(plane.data)
        self.index["mean"][index], self.index["std"][index] = sample.mean, sample.std
        self.index["category"][index] = sample.category
        if sample.truth:
            label = np.ascontiguousarray(sample.truth.label)
            digest.update(label.data)
            packed = zlib.compress(label.data, 1)
            is_telling = self._note_truth(index, sample.truth, sample.planes["label"])
        # A hash of the position picks examples, so they are not the flattering ones.
        rank = (is_telling, zlib.crc32(str(index).encode()), index)
        with self._lock:
            if len(self._examples) < EXAMPLES or rank > self._examples[-1][0]:
                copied = {name: np.array(values) for name, values in sample.example().items()}
                self._examples = heapq.nlargest(EXAMPLES, [*self._examples, (rank, copied)])
        return _Written(digest.digest(), packed, sample.pictures)

    def _note_truth(self, index: int, truth: Truth, on_grid: np.ndarray) -> bool:
        """Returns whether the sample would make a telling example."""
        area = np.count_nonzero(truth.label) - np.count_nonzero(truth.label == IGNORED)
        points = _foreground_points(on_grid, seed=index)
        self._put("foreground", points, index * points.nbytes)
        self.index["positive"][index] = area > 0
        self.index["own_shapes"][index] = truth.label.shape
        self.index["box"][index] = [(span.start, span.stop) for span in truth.box]
        self.index["spacing_mm"][index] = truth.spacing_mm or 0
        with self._lock:
            self.vanished += bool(area and points[0, 0] < 0)
        return bool(area > TELLING_SHARE * truth.label.size)

    def _put(self, name: str, values: np.ndarray, offset: int) -> None:
        rest = values.data.cast("B")
        while rest:  # one call writes at most 2 GB
            written = os.pwrite(self._files[name], rest, offset)
            rest, offset = rest[written:], offset + written

    def _save_examples(self) -> None:
        arrays = {
            f"{number}/{name}": values
            for number, (_, example) in enumerate(self._examples)
            for name, values in example.items()
        }
        np.savez_compressed(PreparedData(self._folder).examples, allow_pickle=False, **arrays)


def _foreground_points(label: np.ndarray, seed: int) -> np.ndarray:
    """The classes take turns, so that a small one is aimed at as often as a large one."""
    points = np.full((FOREGROUND_POINTS, label.ndim), -1, np.int32)
    classes = [each for each in distinct(label) if each not in (0, IGNORED)]
    if not classes:
        return points
    random = np.random.default_rng(seed)
    turns = random.permutation(classes)[:FOREGROUND_POINTS].tolist()
    for turn, each in enumerate(turns):
        rows = points[turn :: len(turns)]
        picked = random.choice(np.flatnonzero(label == each), len(rows))
        rows[:] = np.transpose(np.unravel_index(picked, label.shape))
    return points
