"""A LocalCluster in which each worker has a plan."""

import warnings
from functools import partial
from itertools import count
from typing import Any

from distributed import LocalCluster, Nanny, Worker
from distributed.nanny import WorkerProcess
from distributed.system import MEMORY_LIMIT

from rankbind._binding import BindingWarning
from rankbind._worker_start import BindingName, bind_to_plan

# Dask sets these to 1, in our environment too. The plan sets the first, and the others follow it.
_THREAD_COUNTS = ("OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS")


def _bound_worker(plan: str, *arguments: Any, **options: Any) -> Worker:
    # A child that was forked unpickles nothing, and is bound only here.
    bind_to_plan(plan)
    return Worker(*arguments, **options)


# Dask has no hook between making a process and starting it, so these two watch for the assignments.
class _BoundWorkerProcess(WorkerProcess):
    plan: str

    def __setattr__(self, attribute: str, value: Any) -> None:
        if attribute == "process" and value is not None:
            name = BindingName(value._process.name)
            name.plan = self.plan
            value._process.name = name
        super().__setattr__(attribute, value)


class _BoundNanny(Nanny):
    def __init__(self, *arguments: Any, plan: str, **options: Any) -> None:
        self._plan = plan
        options["worker_class"] = partial(_bound_worker, plan)
        super().__init__(*arguments, **options)
        for name in _THREAD_COUNTS:
            self.pre_spawn_env.pop(name, None)
            self.env.pop(name, None)

    def __setattr__(self, attribute: str, value: Any) -> None:
        if attribute == "process" and value is not None:
            value.__class__ = _BoundWorkerProcess
            value.plan = self._plan
        super().__setattr__(attribute, value)


def _memory_limits(shares: list[int]) -> list[int]:
    """Each worker's part of its NUMA nodes, scaled down to the job's limit if that is less."""
    if not all(shares):
        return [MEMORY_LIMIT // len(shares)] * len(shares)
    return [min(share, MEMORY_LIMIT * share // sum(shares)) for share in shares]


class BoundCluster(LocalCluster):
    """Starts with a worker for each plan. Any beyond those take the plans again, in turn."""

    def __init__(self, name: str, plans: list[str], shares: list[int], **options: Any) -> None:
        limits = _memory_limits(shares)
        self._own_options: list[dict[str, Any]] = [
            {"plan": plan} | ({} if "memory_limit" in options else {"memory_limit": limit})
            for plan, limit in zip(plans, limits, strict=True)
        ]
        workers = options.pop("n_workers", len(plans))
        defaults = {
            "threads_per_worker": 1,
            "memory_limit": min(limits),
            "dashboard_address": "127.0.0.1:8787",
        }
        super().__init__(  # type: ignore[no-untyped-call]
            name=name, n_workers=0, processes=True, worker_class=_BoundNanny, **defaults | options
        )
        try:
            self.scale(workers)  # type: ignore[no-untyped-call]
            self.sync(self._correct_state)  # type: ignore[no-untyped-call]
            if workers > 0:
                self.wait_for_workers(workers)
        except BaseException:
            self.close()
            raise

    def new_worker_spec(self) -> dict[int, dict[str, Any]]:
        shares = len(self._own_options)
        # A name that was just given up may still be a worker that is closing.
        taken = {*self.worker_spec, *self.workers}
        users = [
            sum(name % shares == share for name in self.worker_spec) for share in range(shares)
        ]
        share = users.index(min(users))
        if users[share] > 0:
            warnings.warn(
                f"there are {shares} shares of this machine, so more workers use them twice",
                BindingWarning,
                stacklevel=3,
            )
        name = next(name for name in count(share, shares) if name not in taken)
        options = self.new_spec["options"] | self._own_options[share]
        return {name: self.new_spec | {"options": options}}
