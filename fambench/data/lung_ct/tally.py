"""How well lungs and priors fit the lesions, summed over slices at their own size."""

import threading
from collections import Counter
from typing import Any

import numpy as np

from fambench.data.lung_ct import prior
from fambench.data.lung_ct.scan_planes import FullSlice
from fambench.errors import InputError


class Tally:
    def __init__(self) -> None:
        self._totals: Counter[str] = Counter()
        self._spacings_mm: Counter[tuple[float, ...]] = Counter()
        self._lock = threading.Lock()

    def add(self, full: FullSlice) -> None:
        count = np.count_nonzero
        (image, lung), lesion = full.own, full.read.label == 1
        area = int(count(lesion))
        totals = {
            "slices": 1,
            "lesion": area,
            "lesion_in_lungs": int(count(lesion & lung)),
            # In millionths, since a sum of floats would depend on the threads' order.
            "lung_ppm": round(1e6 * count(lung) / lung.size),
            "mostly_lesion": int(area > lesion.size / 2),
            "lungless": int(area > 0 and not lung.any()),
        }
        fixed = prior.prior_support(image, lung, prior.RELEASED_THRESHOLD)
        for name, guess in (("prior", full.own_stages.prior > 0), ("fixed_prior", fixed)):
            totals |= {name: int(count(guess)), f"{name}_hits": int(count(guess & lesion))}
        with self._lock:
            self._totals.update(totals)
            self._spacings_mm.update(filter(None, [full.read.spacing_mm]))

    def require_plausible(self, name: str, has_lung_masks: bool) -> None:
        if self._totals["mostly_lesion"] > self._totals["slices"] / 2:
            raise InputError(
                f"In {name}, most lesion masks cover over half of their image. They may be "
                "inverted, or be images: lesions must be non-zero on a background of 0."
            )
        if has_lung_masks and self._misses_most_lesions:
            raise InputError(
                f"In {name}, most lesion pixels lie outside the lung masks, where the image is "
                "blanked. Make them non-zero over lungs and lesions, or remove them, or set "
                "--task (data.task) to segmentation."
            )

    def notes(self) -> list[str]:
        notes = []
        if self._misses_most_lesions:
            notes.append("The automatic lung masks, and so the prior, miss most lesion pixels.")
        if lungless := self._totals["lungless"]:
            notes.append(f"In {lungless} slice(s) with a lesion the lung mask is empty.")
        return notes

    def facts(self, has_own_prior: bool) -> dict[str, Any]:
        totals, spacings = self._totals, list(self._spacings_mm.elements())
        facts: dict[str, Any] = {
            "lung_coverage": totals["lung_ppm"] / totals["slices"] / 1e6,
            "spacing_mm": tuple(np.median(spacings, 0).tolist()) if spacings else None,
        }
        if totals["lesion"]:
            facts["lesion_in_lungs"] = totals["lesion_in_lungs"] / totals["lesion"]
        # The shape prior's Dice says nothing about a prior of the user's.
        if totals["lesion"] and not has_own_prior:
            for guess in ("prior", "fixed_prior"):
                hits = totals[f"{guess}_hits"]
                facts[f"{guess}_dice"] = 2 * hits / (totals[guess] + totals["lesion"])
        return facts

    @property
    def _misses_most_lesions(self) -> bool:
        return self._totals["lesion_in_lungs"] < self._totals["lesion"] / 2
