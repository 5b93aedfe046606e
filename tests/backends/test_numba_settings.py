"""Numba reads its settings when it is imported, so this needs a process of its own."""

import os
import subprocess
import sys

TWO_THREADS = """
from concurrent.futures import ThreadPoolExecutor
import numba, torch
from fambench import use_backend
from fambench.attention.primitives import Gate
from fambench.backends.cpu.gate_kernels import gate

inputs = torch.rand(1, 16, 256, 256), torch.rand(1, 16), torch.rand(1, 1, 256, 256)
tuned, expected = use_backend(Gate(), "tuned"), Gate()(*inputs)

def agrees(_):
    torch.set_num_threads(2)
    return all([torch.equal(tuned(*inputs), expected) for _ in range(20)])

with ThreadPoolExecutor(2) as pool:
    print(list(pool.map(agrees, range(2))), numba.threading_layer(), gate.parallel.stats.cache_path)
"""


def test_two_threads_share_the_workqueue_without_a_writable_cache(tmp_path):
    (tmp_path / "file").touch()  # unlike a permission, this stops root too
    settings = {
        "NUMBA_CACHE_LOCATOR_CLASSES": "UserProvidedCacheLocator",
        "NUMBA_CACHE_DIR": str(tmp_path / "file" / "cache"),
        "NUMBA_THREADING_LAYER": "workqueue",
        "NUMBA_NUM_THREADS": "2",
    }
    command = [sys.executable, "-c", TWO_THREADS]
    done = subprocess.run(command, env=os.environ | settings, capture_output=True, text=True)
    assert done.stdout == "[True, True] workqueue None\n", done.stderr
