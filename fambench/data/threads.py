"""Reading many files at once, in order and in bounded memory."""

from collections import deque
from collections.abc import Callable, Generator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

from joblib import cpu_count

MAX_THREADS = 8  # each may hold a whole volume
MAX_CHUNK = 32
Item = TypeVar("Item")
Result = TypeVar("Result")


def in_threads(
    work: Callable[[Item], Result], items: Sequence[Item]
) -> Generator[Result, None, None]:
    """Like `map`. joblib counts the cores that a container or a scheduler really grants."""
    count = min(MAX_THREADS, cpu_count())
    # Handing a small picture to a thread takes as long as decoding it.
    chunk = min(MAX_CHUNK, 1 + len(items) // 256)

    def work_on_chunk(first: int) -> list[Result]:
        return [work(item) for item in items[first : first + chunk]]

    with ThreadPoolExecutor(count) as threads:
        pending: deque[Future[list[Result]]] = deque()
        for first in range(0, len(items), chunk):
            pending.append(threads.submit(work_on_chunk, first))
            if len(pending) > 2 * count:
                yield from pending.popleft().result()
        for future in pending:
            yield from future.result()
