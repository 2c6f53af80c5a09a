"""A LocalCluster in which each worker has a plan."""

from functools import partial
from typing import Any

from distributed import LocalCluster, Nanny, Worker
from distributed.nanny import WorkerProcess
from distributed.system import MEMORY_LIMIT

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


class BoundCluster(LocalCluster):
    """Has a worker for each plan. It can be scaled down and up again, but not beyond that."""

    def __init__(self, name: str, plans: list[str]) -> None:
        self._plans = plans
        super().__init__(  # type: ignore[no-untyped-call]
            name=name,
            n_workers=0,
            threads_per_worker=1,
            processes=True,
            worker_class=_BoundNanny,
            memory_limit=MEMORY_LIMIT // len(plans),
            dashboard_address="127.0.0.1:0",
        )
        try:
            self.scale(len(plans))  # type: ignore[no-untyped-call]
            self.sync(self._correct_state)  # type: ignore[no-untyped-call]
            self.wait_for_workers(len(plans))
        except BaseException:
            self.close()
            raise

    def new_worker_spec(self) -> dict[int, dict[str, Any]]:
        for number, plan in enumerate(self._plans):
            if number not in self.worker_spec:
                options = self.new_spec["options"] | {"plan": plan}
                return {number: self.new_spec | {"options": options}}
        raise ValueError(f"this machine has room for {len(self._plans)} bound workers")
