"""Containers' limits, processors' names, and systems that are not supported."""

import pytest
import torch

from fambench import InputError
from fambench.execution.resources import find_resources
from fambench.runs.suite import load_suite
from fambench.timing.calls import module_call
from fambench.timing.host import free_memory_bytes, processor_name, total_memory_bytes

VERSION_2 = {
    "proc/self/cgroup": "0::/job/step\n",
    "sys/fs/cgroup/job/step/memory.max": "max\n",
    "sys/fs/cgroup/job/step/memory.current": "1\n",
    "sys/fs/cgroup/job/step/memory.stat": "inactive_file 0\n",
    "sys/fs/cgroup/job/memory.max": "4000\n",
    "sys/fs/cgroup/job/memory.current": "1500\n",
    "sys/fs/cgroup/job/memory.stat": "anon 1000\ninactive_file 500\n",
}
VERSION_1 = {
    "proc/self/cgroup": "5:cpu:/docker/a\n4:memory:/docker/a\n",
    "sys/fs/cgroup/memory/memory.limit_in_bytes": "4000\n",
    "sys/fs/cgroup/memory/memory.usage_in_bytes": "1500\n",
    "sys/fs/cgroup/memory/memory.stat": "total_inactive_file 500\n",
}


@pytest.mark.parametrize("files", [VERSION_1, VERSION_2])
def test_memory_is_the_containers(tmp_path, files):
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    assert (total_memory_bytes(tmp_path), free_memory_bytes(tmp_path)) == (4000, 3000)


def test_arm_processors_are_told_apart(tmp_path):
    def name(part):
        (tmp_path / part).write_text(
            f"processor\t: 0\nCPU implementer\t: 0x41\nCPU part\t: {part}\n"
        )
        return processor_name(tmp_path / part)

    assert name("0xd0c") == "Arm (implementer 0x41, part 0xd0c)" != name("0xd4f")


def test_windows_is_refused_with_what_to_do(monkeypatch):
    suite = load_suite("smoke")
    monkeypatch.setattr("sys.platform", "win32")
    with pytest.raises(InputError, match="WSL"):
        find_resources(suite, "cpu", None, None, "local")


def test_a_misspelt_mode_does_not_time_the_backward_pass():
    with pytest.raises(InputError, match="Did you mean 'inference'"):
        module_call(torch.nn.Identity(), [torch.ones(1)], "infer")
