"""Local Dask clusters whose workers are bound. The cluster needs ``pip install rankbind[dask]``."""

from __future__ import annotations

import itertools
import warnings
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any, Literal

from rankbind import BindingWarning, _core

if TYPE_CHECKING:
    from distributed.deploy.cluster import Cluster

__all__ = ["build_gpu_cycler", "configure_dask_scheduler", "detect_available_gpus"]

GpuBackend = Literal["opencl", "cuda"]


def _is_cuda(gpu_backend: str) -> bool:
    if gpu_backend not in ("opencl", "cuda"):
        raise ValueError(f"gpu_backend must be 'opencl' or 'cuda', not {gpu_backend!r}")
    return gpu_backend == "cuda"


def _require_count(name: str, value: object, least: int) -> None:
    if not isinstance(value, int) or not least <= value <= 65536:
        raise ValueError(f"{name} must be an integer from {least} to 65536, not {value!r}")


def detect_available_gpus(
    gpu_backend: GpuBackend = "opencl", cuda_devices: list[int] | None = None
) -> list[int]:
    """The physical indices of the GPUs that the masks leave to this back end.

    With the "cuda" back end, a given ``cuda_devices`` is returned as it is.
    """
    cuda = _is_cuda(gpu_backend)
    if cuda and cuda_devices is not None:
        return cuda_devices
    return _core.list_gpus(cuda)[1]


def build_gpu_cycler(
    workers_per_gpu: int = 1, gpu_ids: Iterable[int] | None = None
) -> Iterator[int]:
    """Yields GPU ids round-robin for ever, or 0 for ever if there are none. None detects them.

    Round-robin gives every GPU the same number of workers, whatever that number is.
    """
    if workers_per_gpu < 0:
        raise ValueError(f"workers_per_gpu must not be negative, not {workers_per_gpu}")
    ids = detect_available_gpus() if gpu_ids is None else list(gpu_ids)
    return itertools.cycle(ids or [0])


def _require_gpus(gpu_backend: GpuBackend) -> None:
    vendor, ids = _core.list_gpus(_is_cuda(gpu_backend))
    if not ids:
        raise ImportError(f"GPU workers were asked for, but the {gpu_backend} back end has no GPU")
    if vendor == "Intel" and len(ids) > 1:
        raise ValueError(
            f"{len(ids)} Intel GPUs were found, but for OpenCL only NVIDIA and AMD can be masked"
        )


@contextmanager
def configure_dask_scheduler(
    scheduler_address: str | Cluster | None,
    name: str,
    workers_per_gpu: int = 0,
    nproc: int = 1,
    gpu_backend: GpuBackend = "opencl",
    **cluster_options: Any,
) -> Iterator[str | Cluster]:
    """Yields the given address or cluster, and never closes it. With None, yields a local cluster.

    That has ``workers_per_gpu`` workers for each GPU, or if that is 0, as many workers of ``nproc``
    cores as fit. Each runs one task at a time, sees only its GPU, and is bound to its own cores,
    memory and NICs before it imports your code. ``cluster_options`` are those of `LocalCluster`,
    such as ``dashboard_address``. The cluster is closed on exit.

    Raises:
        ImportError: GPU workers were asked for, and the back end has no GPU.
        ValueError: There are several GPUs that cannot be masked, or an argument is wrong.
        RuntimeError: The workers do not fit on this machine.
    """
    if scheduler_address is not None:
        yield scheduler_address
        return

    cuda = _is_cuda(gpu_backend)
    _require_count("workers_per_gpu", workers_per_gpu, 0)
    _require_count("nproc", nproc, 1)
    if workers_per_gpu > 0:
        _require_gpus(gpu_backend)
    plans, memory_shares, remarks = _core.plan_workers(cuda, workers_per_gpu, nproc)
    for remark in remarks:
        warnings.warn(remark, BindingWarning, stacklevel=3)

    try:
        from rankbind._dask_cluster import BoundCluster
    except ModuleNotFoundError as error:
        raise ImportError("a local cluster needs Dask: pip install 'rankbind[dask]'") from error
    with BoundCluster(name, plans, memory_shares, **cluster_options) as cluster:
        yield cluster
