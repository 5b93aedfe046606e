"""The process that runs cells: `python -m fambench.execution.worker PIPE LIFELINE`."""

import ctypes
import gc
import os
import signal
import sys
import threading
from multiprocessing.connection import Connection

PR_SET_PDEATHSIG = 1


def die_with_parent(lifeline: int) -> None:
    """The thread works everywhere, but needs the GIL, which hung native code may hold."""
    if sys.platform == "linux":
        ctypes.CDLL(None).prctl(PR_SET_PDEATHSIG, signal.SIGKILL)

    def watch() -> None:
        os.read(lifeline, 1)
        os._exit(1)

    threading.Thread(target=watch, daemon=True).start()


def main() -> None:
    pipe, lifeline = map(int, sys.argv[1:])
    die_with_parent(lifeline)
    os.register_at_fork(after_in_child=lambda: die_with_parent(lifeline))
    # Terminals and Slurm signal every process. The parent decides, so no cell is blamed for it.
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGUSR2):
        signal.signal(number, signal.SIG_IGN)
    parent = Connection(pipe)
    sys.path[:] = parent.recv()
    gc.disable()  # it would rescan torch's modules as they load, and in every later collection
    from fambench.errors import StorageError
    from fambench.execution.turns import serve

    gc.freeze()
    gc.enable()
    try:
        serve(parent)
    except StorageError as error:
        parent.send(("", "stop", str(error)))
    except (EOFError, ConnectionError):
        return


if __name__ == "__main__":
    main()
