"""Kills, interrupts and a full disk: the run resumes, and ends as an unbroken one does."""

import os
import random
import resource
import signal
import subprocess
import time
from contextlib import suppress

import psutil
import pytest

from fambench import load
from tests.commands import command, fambench, repeatable, tiny_suite

PATIENCE_SECONDS = 180


def arguments(folder, out, steps):
    suite = tiny_suite(
        folder, ("steps = 12", f"steps = {steps}"), ('["unet"]\nblock', '["pspnet"]\nblock')
    )
    return "run", suite, "--only", "count,train", "--jobs", 2, "--out", folder / out


def checkpoints(out):
    found = set()
    for path in (out / "store" / "checkpoints").glob("*.safetensors"):
        with suppress(FileNotFoundError):
            found.add((path.name, path.stat().st_mtime_ns))
    return found


def interrupt(words, number, delay, after_a_checkpoint):
    """Whether the run was still going. Ctrl-C reaches the whole group, other signals the parent."""
    before, deadline = checkpoints(words[-1]), time.monotonic() + PATIENCE_SECONDS
    process = subprocess.Popen(
        command(*words), start_new_session=True, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE
    )
    while after_a_checkpoint and process.poll() is None and not checkpoints(words[-1]) - before:
        assert time.monotonic() < deadline
        time.sleep(0.01)
    time.sleep(delay)
    if process.poll() is not None:
        process.communicate()
        return False
    workers = psutil.Process(process.pid).children(recursive=True)
    (os.killpg if number == signal.SIGINT else os.kill)(process.pid, number)
    errors = process.communicate(timeout=PATIENCE_SECONDS)[
        1
    ].decode()  # ends when no worker holds it
    assert process.returncode in (-number, 128 + number), errors
    assert "Traceback" not in errors
    time.sleep(0.2)
    for worker in workers:
        with suppress(psutil.NoSuchProcess):
            assert worker.status() == psutil.STATUS_ZOMBIE
    return True


def assert_ends_as_if_unbroken(folder, steps):
    for out in ("broken", "whole"):
        fambench(*arguments(folder, out, steps))
    assert repeatable(load(folder / "broken").results) == repeatable(load(folder / "whole").results)
    assert not checkpoints(folder / "broken")


def test_a_few_kills_a_full_disk_and_a_damaged_checkpoint(tmp_path):
    words = arguments(tmp_path, "broken", 150)
    for number in (signal.SIGKILL, signal.SIGINT, signal.SIGTERM):
        assert interrupt(words, number, 0.03, after_a_checkpoint=True)
    fambench("report", words[-1])
    assert "Partial:" in (words[-1] / "report.md").read_text()

    # A limit on file size makes the checkpoint's write fail halfway, as a full disk does.
    def small_files():
        resource.setrlimit(resource.RLIMIT_FSIZE, (200_000, 200_000))

    full = subprocess.run(command(*words), preexec_fn=small_files, capture_output=True, text=True)
    assert (full.returncode, "could not be written" in full.stderr) == (2, True), full.stderr
    assert load(words[-1]).failures == []

    damaged = words[-1] / "store" / "checkpoints" / min(checkpoints(words[-1]))[0]
    damaged.write_bytes(damaged.read_bytes()[:1000])
    assert f"{damaged.name} is damaged" in fambench(*words).stderr
    assert_ends_as_if_unbroken(tmp_path, 150)


@pytest.mark.faults
def test_fifty_kills_at_random_moments(tmp_path):
    moments, steps = random.Random(0), 1000
    words = arguments(tmp_path, "broken", steps)
    for _ in range(50):
        in_training = moments.random() < 0.6
        delay = moments.uniform(0, 0.3) if in_training else moments.uniform(0, 7)
        assert interrupt(words, signal.SIGKILL, delay, in_training)
    assert_ends_as_if_unbroken(tmp_path, steps)
