"""Running many jobs at once, on this machine's cores or on a Dask cluster."""

import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import Executor, Future, ThreadPoolExecutor, as_completed
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from typing import Any, TypeVar

from abipin.errors import AbipinError, NetworkError
from abipin.process import kill_children
from abipin.progress import progress

K = TypeVar("K")
T = TypeVar("T")
Results = Sequence[T | AbipinError]

_CONNECT_TIMEOUT = 10
_BATCHES_PER_WORKER = 2
_MAX_BATCH = 100


@dataclass(frozen=True)
class Workers:
    executor: Executor
    count: int  # how many jobs run at once

    def run(self, activity: str, jobs: Mapping[K, Callable[[], T]]) -> dict[K, T | AbipinError]:
        """Each job's result or error, by its key."""
        _announce(activity, len(jobs))
        futures = {key: self.executor.submit(attempt, job) for key, job in jobs.items()}
        for count, _ in enumerate(as_completed(futures.values()), start=1):
            progress(f"{activity}: {count} of {len(futures)}")
        return {key: future.result() for key, future in futures.items()}

    def run_batched(
        self, activity: str, items: Sequence[K], job: Callable[[Sequence[K]], Results[T]]
    ) -> dict[K, T | AbipinError]:
        """Each item's result, from a job that takes many because it is slow to start."""
        _announce(activity, len(items))
        count = min(len(items), max(_BATCHES_PER_WORKER * self.count, len(items) // _MAX_BATCH))
        batches = (items[start::count] for start in range(count))
        futures = {self.executor.submit(attempt, partial(job, each)): each for each in batches}
        results: dict[K, T | AbipinError] = {}
        for future in as_completed(futures):
            batch, found = futures[future], future.result()
            each = [found] * len(batch) if isinstance(found, AbipinError) else found
            results.update(zip(batch, each, strict=True))
            progress(f"{activity}: {len(results)} of {len(items)}")
        return {item: results[item] for item in items}


def _announce(activity: str, count: int) -> None:
    """A log gets only this line, so it gives the total, and no count that would never move."""
    if count:
        progress(activity if count == 1 else f"{activity} ({count:,} in all)", stage=True)


class _InTurn(Executor):
    """Runs each job at once, in the caller's thread."""

    def submit(self, fn: Callable[..., T], /, *args: Any, **kwargs: Any) -> Future[T]:
        future: Future[T] = Future()
        future.set_result(fn(*args, **kwargs))
        return future


IN_TURN = Workers(_InTurn(), 1)


def attempt(job: Callable[[], T]) -> T | AbipinError:
    """The job's result, or its error, which so never stops the other jobs."""
    try:
        return job()
    except AbipinError as error:
        return error


@contextmanager
def start_workers(scheduler: str | None = None) -> Iterator[Workers]:
    """Start threads, which fill all cores since jobs run child processes, or join a cluster."""
    with _cluster(scheduler) if scheduler else _threads() as (executor, count):
        yield Workers(executor, count)


@contextmanager
def _threads() -> Iterator[tuple[Executor, int]]:
    count = os.cpu_count() or 1
    with ThreadPoolExecutor(count) as pool:
        try:
            yield pool, count
        except BaseException:
            pool.shutdown(wait=False, cancel_futures=True)
            kill_children()
            raise


@contextmanager
def _cluster(scheduler: str) -> Iterator[tuple[Executor, int]]:
    import socket

    try:
        from distributed import Client
        from distributed.comm.addressing import get_address_host_port
    except ImportError:
        raise AbipinError("--scheduler needs Dask", "run `pip install 'abipin[dask]'`") from None
    try:
        # A Client that fails to connect hangs on its way out, so the address is tried first.
        socket.create_connection(get_address_host_port(scheduler), _CONNECT_TIMEOUT).close()
        client = Client(scheduler, timeout=_CONNECT_TIMEOUT, set_as_default=False)
        client.wait_for_workers(1, timeout=_CONNECT_TIMEOUT)
    except (OSError, ValueError, OverflowError):
        raise NetworkError(
            f"{scheduler}: no Dask scheduler with a worker answers there", "check the address"
        ) from None
    with client:
        yield client.get_executor(pure=False), sum(client.nthreads().values()) or 1
