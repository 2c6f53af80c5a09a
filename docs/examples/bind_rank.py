"""mpirun -np 4 python bind_rank.py"""

import rankbind

share = rankbind.bind_rank()  # Before importing mpi4py, torch or numpy, which start threads.

from mpi4py import MPI  # noqa: E402

print(
    f"rank {MPI.COMM_WORLD.rank} has CPUs {share.cpu_affinity} and GPUs {share.gpu_ids}\n", end=""
)
