"""Running totals and example slices, gathered while a data set is prepared."""

import heapq
import threading
import zlib
from collections import Counter
from pathlib import Path

import numpy as np

from fambench.data.lung_ct import prior
from fambench.data.lung_ct.scan_planes import FullSlice
from fambench.data.prepared import LESION_BIT

EXAMPLES = 6
MAX_MASK_GREYS = 4


class Tally:
    def __init__(self, slices: int) -> None:
        self.positive = np.zeros(slices, bool)
        self.totals: Counter[str] = Counter()
        self._examples: list[tuple[bool, int, int, FullSlice]] = []
        self._lock = threading.Lock()

    def add(self, index: int, full: FullSlice, masks: np.ndarray) -> None:
        count = np.count_nonzero
        fixed = prior.prior_support(full.image, full.lung, prior.RELEASED_THRESHOLD)
        used = full.stages.prior > 0
        lesion = int(count(full.lesion))
        totals = {
            "lesion": lesion,
            "lesion_in_lungs": int(count(full.lesion & full.lung)),
            # In millionths, since a sum of floats would depend on the threads' order.
            "lung_ppm": round(1e6 * count(full.lung) / full.lung.size),
            "mostly_lesion": int(lesion > full.lesion.size / 2),
            "has_greys": int(count(np.bincount(full.image[::4, ::4].ravel())) > MAX_MASK_GREYS),
            "lungless": int(lesion > 0 and not full.lung.any()),
            "vanished": int(lesion > 0 and not (masks & LESION_BIT).any()),
        }
        for name, guess in (("prior", used), ("fixed_prior", fixed)):
            totals |= {name: int(count(guess)), f"{name}_hits": int(count(guess & full.lesion))}
        # A hash of the position picks examples, so they are not the flattering ones.
        rank = (lesion > 0.002 * full.lesion.size, zlib.crc32(str(index).encode()), index, full)
        with self._lock:
            self.positive[index] = lesion > 0
            self.totals.update(totals)
            self._examples = heapq.nlargest(EXAMPLES, [*self._examples, rank])

    def dice(self, guess: str) -> float | None:
        totals = self.totals
        if not totals["lesion"]:
            return None
        return 2 * totals[f"{guess}_hits"] / (totals[guess] + totals["lesion"])

    def save_examples(self, path: Path) -> None:
        arrays: dict[str, np.ndarray] = {}
        for number, (*_, full) in enumerate(self._examples):
            planes = {"image": full.image, "lesion": full.lesion, "lung": full.lung}
            planes |= vars(full.stages)
            arrays |= {f"{number}/{name}": plane for name, plane in planes.items()}
        np.savez_compressed(path, allow_pickle=False, **arrays)
