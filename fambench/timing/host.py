"""This machine's processor, and the cores and memory that its container lets us use."""

import platform
import re
import subprocess
import sys
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path, PurePosixPath

import psutil

# A control group's folder, its limit, its use and its cached files: in version 2, then version 1.
MEMORY_FILES = [
    ("", "memory.max", "memory.current", "inactive_file"),
    ("memory", "memory.limit_in_bytes", "memory.usage_in_bytes", "total_inactive_file"),
]


@cache
def usable_cores() -> int:
    from joblib import cpu_count  # knows of affinity and of containers' quotas

    return cpu_count()


def total_memory_bytes(root: Path = Path("/")) -> int:
    return min([psutil.virtual_memory().total, *(limit for limit, _ in _memory_limits(root))])


def free_memory_bytes(root: Path = Path("/")) -> int:
    left = (limit - used for limit, used in _memory_limits(root))
    return min([psutil.virtual_memory().available, *left])


def _memory_limits(root: Path) -> Iterator[tuple[int, int]]:
    """The limit and use of each control group above us. Cached files count as free."""
    listing = root / "proc/self/cgroup"
    groups = dict(
        re.findall(r"^\d+:(.*?):(.*)$", listing.read_text() if listing.exists() else "", re.M)
    )
    for controller, limit, use, cached in MEMORY_FILES:
        own = PurePosixPath(groups.get(controller, "/"))
        for group in (own, *own.parents):
            folder = root / "sys/fs/cgroup" / controller / group.relative_to("/")
            with suppress(OSError, ValueError):  # no such group here, or its limit is "max"
                statistics = dict(map(str.split, (folder / "memory.stat").read_text().splitlines()))
                used = int((folder / use).read_text()) - int(statistics.get(cached, 0))
                yield int((folder / limit).read_text()), used


@cache
def processor_name(cpuinfo: Path = Path("/proc/cpuinfo")) -> str:
    """With the numbers of its model, since virtual machines often give only a brand."""
    if sys.platform == "darwin":
        return subprocess.getoutput("sysctl -n machdep.cpu.brand_string")
    text = cpuinfo.read_text() if cpuinfo.exists() else ""
    fields = dict(re.findall(r"^(.+?)\s*: (.+)$", text, re.M))
    if "CPU part" in fields:
        parts = "+".join(sorted(set(re.findall(r"^CPU part\s*: (.+)$", text, re.M))))
        return f"Arm (implementer {fields['CPU implementer']}, part {parts})"
    if "cpu family" in fields:
        return f"{fields['model name']} (family {fields['cpu family']}, model {fields['model']})"
    return platform.processor() or platform.machine()
