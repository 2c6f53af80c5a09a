import os

import pytest
from harness import CPUS, ROOT, need, need_programs, run
from rigs import Rig
from shared_node import SharedNode
from topologies import gpu, machine, rdma


def pytest_collection_modifyitems(items):
    """Marks what `scripts/test --quick` leaves out: the rigs, and conda-forge's programs."""
    for item in items:
        if {"vm", "two_hosts", "slurm"} & set(item.fixturenames) or "openmpi5" in item.name:
            item.add_marker("rig")


@pytest.fixture(scope="session")
def vm():
    """Runs shell scripts on the emulated node that scripts/rigs/numa-vm describes."""
    need_programs("qemu-system-x86_64", "busybox", "cpio", "xz", "rdma")
    with Rig("numa-vm", "--stdin") as rig:
        yield rig


@pytest.fixture(scope="session")
def two_hosts():
    need(os.geteuid() == 0 and len(CPUS) >= 2, "root, for namespaces, and two CPUs")
    need_programs("ip", "mpirun.openmpi", "mpiexec.hydra")
    with Rig("two-hosts") as rig:
        yield rig


@pytest.fixture(scope="session")
def slurm():
    need(os.geteuid() == 0 and len(CPUS) >= 2, "root, for namespaces, and two CPUs")
    need_programs("ip", "slurmctld", "slurmd", "srun", "munged")
    with Rig("two-node-slurm") as rig:
        yield rig


@pytest.fixture
def node(tmp_path, two_gpus):
    return SharedNode(tmp_path, two_gpus)


@pytest.fixture
def xml(tmp_path):
    def write(text):
        path = tmp_path / "machine.xml"
        path.write_bytes(text if isinstance(text, bytes) else text.encode())
        return path

    return write


@pytest.fixture(scope="session")
def two_gpus(tmp_path_factory):
    """Two of this machine's CPUs, with two stand-in GPUs and a NIC for each."""
    need(len(CPUS) >= 2, "two CPUs")
    switches = [[gpu(f"nvml{i}"), rdma(f"mlx5_{i}")] for i in range(2)]
    path = tmp_path_factory.mktemp("topology") / "two-gpus.xml"
    path.write_text(machine([switches], cores=2, cpu_ids=CPUS[:2]))
    return path


@pytest.fixture(scope="session")
def four_gpus(tmp_path_factory):
    """Four GPUs on two cores, as the Slurm rig's nodes have."""
    path = tmp_path_factory.mktemp("topology") / "four-gpus.xml"
    path.write_text(machine([[[gpu() for _ in range(4)]]], cores=2, cpu_ids=CPUS[:2]))
    return path


@pytest.fixture(scope="session")
def mpi_hello(tmp_path_factory):
    """Builds the test's MPI program with the given compiler wrapper."""
    directory = tmp_path_factory.mktemp("mpi")

    def build(compiler):
        need_programs(compiler)
        path = directory / f"hello-{str(compiler).replace(os.sep, '_')}"
        if not path.exists():
            source = ROOT / "tests/programs/mpi_hello.c"
            run(compiler, source, "-o", path, env={"OMPI_CC": "gcc"}).ok()
        return path

    return build
