"""Spread many small linear-algebra jobs over the cores, which is faster than splitting each one."""

from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from typing import Any

import torch
from threadpoolctl import threadpool_limits

Map = Callable[..., Iterable[Any]]


def serial_numpy() -> threadpool_limits:
    """Keep numpy to one thread. Its idle threads spin, which halves the speed of torch between its calls."""
    return threadpool_limits(1, "blas")


@contextmanager
def workers() -> Iterator[Map]:
    """A `map` that keeps order. Each job runs on one thread, so results do not depend on the core count."""
    cores = torch.get_num_threads()
    torch.set_num_threads(1)
    pool = ThreadPoolExecutor(cores, initializer=torch.set_num_threads, initargs=(1,))
    try:
        with serial_numpy():
            yield pool.map
    finally:
        pool.shutdown(cancel_futures=True)
        torch.set_num_threads(cores)
