"""Running many jobs at once, on this machine's cores or on a Dask cluster."""

import os
import socket
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import Executor, ThreadPoolExecutor, as_completed
from contextlib import contextmanager
from dataclasses import dataclass
from typing import TypeVar

from abipin.errors import AbipinError, NetworkError
from abipin.process import kill_children
from abipin.progress import Progress

K = TypeVar("K")
T = TypeVar("T")

_CONNECT_TIMEOUT = 10


@dataclass(frozen=True)
class Workers:
    executor: Executor
    progress: Progress

    def run(self, activity: str, jobs: Mapping[K, Callable[[], T]]) -> dict[K, T | AbipinError]:
        futures = {key: self.executor.submit(attempt, job) for key, job in jobs.items()}
        if futures:
            self.progress(f"{activity}: 0 of {len(futures)}", stage=True)
        for count, _ in enumerate(as_completed(futures.values()), start=1):
            self.progress(f"{activity}: {count} of {len(futures)}")
        return {key: future.result() for key, future in futures.items()}


def attempt(job: Callable[[], T]) -> T | AbipinError:
    """The job's result, or its error, which so never stops the other jobs."""
    try:
        return job()
    except AbipinError as error:
        return error


@contextmanager
def start_workers(progress: Progress, scheduler: str | None = None) -> Iterator[Workers]:
    """Start threads, which fill all cores since jobs run child processes, or join a cluster."""
    with _cluster(scheduler) if scheduler else _threads() as executor:
        yield Workers(executor, progress)


@contextmanager
def _threads() -> Iterator[Executor]:
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        try:
            yield pool
        except BaseException:
            pool.shutdown(wait=False, cancel_futures=True)
            kill_children()
            raise


@contextmanager
def _cluster(scheduler: str) -> Iterator[Executor]:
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
        yield client.get_executor(pure=False)
