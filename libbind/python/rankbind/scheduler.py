"""Runs tasks on a thread for each GPU, bound near it."""

import atexit
import json
import os
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from contextlib import contextmanager
from dataclasses import asdict, dataclass
from typing import Literal, TypeVar

from rankbind import _core
from rankbind._core import SchedulerFull

__all__ = ["DeviceStats", "Scheduler", "SchedulerConfig", "SchedulerFull"]

_Result = TypeVar("_Result")
Strategy = Literal[
    "round-robin", "least-utilized", "shortest-queue", "weighted-capacity", "adaptive"
]


@contextmanager
def _as_value_error() -> Iterator[None]:
    try:
        yield
    except RuntimeError as error:
        raise ValueError(*error.args) from None


@dataclass(frozen=True)
class SchedulerConfig:
    """The manual's page on sharing GPUs explains each field. A bad one raises ValueError."""

    num_devices: int = 0
    strategy: Strategy = "round-robin"
    max_queue_depth: int = 64
    utilization_sample_interval_ms: int = 100
    device_affinity: bool = True
    overload_threshold: float = 0.85
    adaptive_warmup_tasks: int = 50
    async_execution: bool = True
    device_memory_budget_mb: int = 0

    def __post_init__(self) -> None:
        self.to_json()

    def to_json(self) -> str:
        with _as_value_error():
            return _core.check_settings(json.dumps(asdict(self)))

    @classmethod
    def from_json(cls, text: str) -> "SchedulerConfig":
        with _as_value_error():
            fields = json.loads(_core.check_settings(text))
        del fields["schema"]
        return cls(**fields)

    def save(self, path: str | os.PathLike[str]) -> None:
        _core.save_settings(self.to_json(), os.fspath(path))

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> "SchedulerConfig":
        with _as_value_error():
            return cls.from_json(_core.load_settings(os.fspath(path)))


@dataclass(frozen=True)
class DeviceStats:
    pending: int
    finished: int
    mean_seconds: float


class Scheduler:
    """Its threads last until `close`, the end of a with block, or the program's exit."""

    def __init__(self, config: SchedulerConfig | None = None) -> None:
        self._native = _core.Scheduler((config or SchedulerConfig()).to_json())
        atexit.register(self.close)

    def submit(
        self, task: Callable[[int], _Result], *, key: str = "", memory_mb: int = 0
    ) -> Future[_Result]:
        """The task gets its device's ordinal. Raises `SchedulerFull` if no device can take it."""
        future: Future[_Result] = Future()

        def run(device: int) -> None:
            if not future.set_running_or_notify_cancel():
                return
            try:
                future.set_result(task(device))
            except BaseException as error:
                future.set_exception(error)

        self._native.submit(run, key, memory_mb)
        return future

    def wait(self) -> None:
        """Until no task is pending. A task must not call this, or `close`."""
        self._native.wait()

    def stats(self) -> list[DeviceStats]:
        return [DeviceStats(*row) for row in self._native.stats()]

    def close(self) -> None:
        """Finishes the tasks that were submitted, and ends the threads."""
        atexit.unregister(self.close)
        self._native.close()

    def __enter__(self) -> "Scheduler":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
