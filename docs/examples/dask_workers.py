"""python dask_workers.py"""

from distributed import Client

import rankbind
from rankbind.dask import configure_dask_scheduler, detect_available_gpus

if __name__ == "__main__":
    per_gpu = 1 if detect_available_gpus("cuda") else 0
    with (
        configure_dask_scheduler(None, "example", per_gpu, gpu_backend="cuda") as cluster,
        Client(cluster) as client,
    ):
        for binding in client.run(rankbind.check_binding).values():
            print(f"a worker has CPUs {binding.cpu_affinity} and GPU {binding.gpu_id}")
