import os

import pytest
from harness import CPUS, RIGS, ROOT, need, need_programs, run
from rigs import Rig
from shared_node import SharedNode
from topologies import gpu, machine, rdma


def pytest_collection_modifyitems(items):
    """Marks what `scripts/test --quick` leaves out: the rigs, and the large downloads."""
    for item in items:
        rigs = {"vm", "two_hosts", "slurm", "each_slurm", "rapidsmpf"} & set(item.fixturenames)
        if rigs or any(name in item.name for name in ("openmpi5", "mpich5", "intelmpi")):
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


@pytest.fixture(scope="session")
def newer_slurm():
    need(os.geteuid() == 0 and len(CPUS) >= 2, "root, for namespaces, and two CPUs")
    need((ROOT / "build/debian-13/complete").exists(), "Debian 13 (scripts/setup ci)")
    with Rig("debian-13", RIGS / "two-node-slurm") as rig:
        yield rig


@pytest.fixture(scope="module", params=["22.05", "24.11"])
def each_slurm(request):
    """The newer one's rig has no MPI or Python."""
    return request.getfixturevalue("slurm" if request.param == "22.05" else "newer_slurm")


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
            # conda-forge's MPICH leaves it to its own compiler to say where the library is.
            rpath = [f"-Wl,-rpath,{compiler.parents[1]}/lib"] if os.sep in str(compiler) else []
            run(
                compiler, source, *rpath, "-o", path, env={"OMPI_CC": "gcc", "MPICH_CC": "gcc"}
            ).ok()
        return path

    return build
