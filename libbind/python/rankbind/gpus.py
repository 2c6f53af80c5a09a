"""A node's GPUs: their state, leases on them, and a monitor. Memory is in bytes."""

import logging
import weakref
from collections.abc import Callable
from typing import TypeVar

from rankbind import _core
from rankbind._core import (
    GpuStatus,
    Grant,
    Inventory,
    is_rated_model,
    models_with_slots,
    slots_of_model,
)

__all__ = [
    "GpuStatus",
    "Grant",
    "Inventory",
    "Monitor",
    "is_rated_model",
    "models_with_slots",
    "slots_of_model",
]

_Value = TypeVar("_Value")


def _never_raising(callback: Callable[[_Value], object] | None) -> Callable[[_Value], None]:
    def call(value: _Value) -> None:
        try:
            if callback:
                callback(value)
        except BaseException:
            logging.getLogger(__name__).exception("a monitor's callback failed")

    return call


class Monitor:
    """Watches GPUs from a thread of its own, until `close` or the end of a with block.

    ``on_status`` gets every GPU at each ``interval`` (seconds). ``on_fault`` gets a GPU when it
    has a fault that it did not have before. Neither may close the monitor.
    """

    def __init__(
        self,
        inventory: Inventory | None = None,
        *,
        interval: float = 1.0,
        on_status: Callable[[list[GpuStatus]], object] | None = None,
        on_fault: Callable[[GpuStatus], object] | None = None,
    ) -> None:
        callbacks = _never_raising(on_status), _never_raising(on_fault)
        native = _core.Monitor(inventory or Inventory(), round(interval * 1000), *callbacks)
        self.close = weakref.finalize(self, native.close)

    def __enter__(self) -> "Monitor":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
