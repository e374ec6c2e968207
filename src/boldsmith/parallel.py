"""Threads: for many small jobs, which is faster than splitting each one, and for working ahead."""

import os
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial
from typing import Any

from threadpoolctl import threadpool_limits

Map = Callable[..., Iterable[Any]]


def cores() -> int:
    """How many this process may use."""
    return int(os.environ.get("OMP_NUM_THREADS", "").partition(",")[0] or 0) or os.process_cpu_count() or 1


def serial_numpy() -> threadpool_limits:
    """Keep numpy to one thread. Its idle threads spin, which halves the speed of torch between its calls."""
    return threadpool_limits(1, "blas")


@contextmanager
def threads(count: int, start: Callable[[], None] | None = None) -> Iterator[ThreadPoolExecutor]:
    """An error or an interruption drops the jobs that have not begun."""
    pool = ThreadPoolExecutor(count, initializer=start)
    try:
        yield pool
    finally:
        pool.shutdown(cancel_futures=True)


def ahead[T, R](work: Callable[[T], R], items: Iterable[T]) -> Generator[R]:
    """A `map` whose `work` runs in order on another thread, one item ahead of the caller."""
    with threads(1) as pool:
        yield from pool.map(work, items, buffersize=1)


@contextmanager
def workers() -> Iterator[Map]:
    """A `map` that keeps order. Each job runs on one thread, so results do not depend on the core count."""
    import torch

    count = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        with serial_numpy(), threads(count, partial(torch.set_num_threads, 1)) as pool:
            yield pool.map
    finally:
        torch.set_num_threads(count)
