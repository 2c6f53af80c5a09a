"""On a real kernel with five NUMA nodes: see scripts/rigs/numa-vm for the machine."""

import pytest
from harness import BUILD, memory_of

PLANNED = [("12-15", 3, "rxe0"), ("4-5", 1, "rxe1"), ("6-7", 1, "rxe1"), ("0-3", 0, "rxe1")]


def assert_bound(probes, planned):
    assert len(probes) == len(planned)
    for probe, (cpus, node, nic) in zip(probes, planned, strict=True):
        assert (probe["cpus"], memory_of(probe)) == (cpus, (f"prefer:{node}", [node]))
        assert probe["env"]["UCX_NET_DEVICES"] == f"{nic}:1,lo"


def in_cpuset(cpus, nodes):
    group = f"/sys/fs/cgroup/cpus-{cpus}"
    return f"""mkdir -p {group}; echo {cpus} >{group}/cpuset.cpus; echo {nodes} >{group}/cpuset.mems
               echo $$ >{group}/cgroup.procs
            """


def test_launched_directly(vm):
    result = vm("rankbind probe")
    assert_bound(result.probes(), PLANNED)
    assert result.err == ""


def test_under_mpiruns_one_core_pinning(vm):
    assert [one["cpus"] for one in vm("mpirun.openmpi -np 2 probe | sort -k4").ok().lines()] == [
        "0-1",
        "2-3",
    ]
    probes = vm("mpirun.openmpi -np 2 rankbind probe").probes()
    assert_bound(probes, [("12-15", 3, "rxe0"), ("4-7", 1, "rxe1")])


def test_a_wrapper_takes_no_more_than_mpirun_had(vm):
    probes = vm("taskset -c 4-5,12-13 mpirun.openmpi -np 2 rankbind probe").probes()
    assert_bound(probes, [("12-13", 3, "rxe0"), ("4-5", 1, "rxe1")])


def test_in_a_cpuset_without_one_gpus_cores(vm):
    result = vm(in_cpuset("0-11", "0-2") + "rankbind probe")
    assert_bound(result.probes(), [("8-11", 2, "rxe0"), *PLANNED[1:]])
    assert "none of the CPUs near GPU 0" in result.err
    vm(in_cpuset("0-11", "0-2") + "rankbind rankbind check").ok()


@pytest.mark.parametrize(
    ("options", "policy", "nodes"),
    [
        ("--memory strict", "bind:3", [3]),
        ("--memory interleave --cores socket", "interleave:2-3", [2, 3]),
    ],
)
def test_memory_policies(vm, options, policy, nodes):
    (probe,) = vm(f"rankbind -n 1 {options} probe").probes()
    assert memory_of(probe) == (policy, nodes)


def test_several_nodes_can_be_preferred(vm):
    (probe,) = vm("rankbind -n 1 --cores socket probe").probes()
    policy, nodes = memory_of(probe)
    assert policy == "prefer (many):2-3" and set(nodes) <= {2, 3}


def test_check_passes_every_rank(vm):
    lines = vm("rankbind rankbind check --json").ok().lines()
    assert [check["status"] for line in lines for check in line["checks"].values()] == ["pass"] * 16


@pytest.mark.parametrize(
    ("binding", "failures"),
    [
        ("rankbind -n 1 taskset -c 0", ["cpu"]),
        ("rankbind -n 1 numactl -m 0", ["memory"]),
        ("numactl -N 3 -m 3", []),
        ("UCX_NET_DEVICES=rxe0:1,lo taskset -c 13", []),
        ("numactl -N 3 -m 4", ["memory"]),
        ("numactl -N 0 -m 3", ["cpu"]),
        ("", ["cpu", "memory"]),
        ("UCX_NET_DEVICES=rxe0:7 numactl -N 3", ["network"]),
        ("UCX_NET_DEVICES=rxe2:1 numactl -N 3", ["network"]),
    ],
)
def test_check_fails_exactly_the_wrong_bindings(vm, binding, failures):
    result = vm(f"CUDA_VISIBLE_DEVICES=0 {binding} rankbind check --json")
    assert [name for name, status in result.statuses().items() if status == "fail"] == failures
    assert result.status == bool(failures)


def test_a_port_that_goes_down_is_avoided(vm):
    link = "$(cat /sys/class/infiniband/rxe0/parent)"
    script = f"ip link set {link} down; rankbind -n 1 probe; ip link set {link} up"
    assert vm(script).probes()[0]["env"]["RANKBIND_NICS"] == "rxe2"


@pytest.fixture(scope="module")
def driver(vm):
    """Runs a script beside a stand-in NVIDIA driver, whose minor numbers reverse PCI order."""
    addresses = [one["pci_bus_id"] for one in vm("rankbind topo --json").json()["gpus"]]
    files = "mount -t tmpfs none /proc/driver; mknod /dev/nvidiactl c 195 255; cd /proc/driver\n"
    for i, pci in enumerate(addresses):
        files += f"""mknod /dev/nvidia{3 - i} c 195 {3 - i}; mkdir -p nvidia/gpus/{pci}
            printf 'GPU UUID: \\t GPU-{i}{i}\\nDevice Minor: \\t {3 - i}\\n' >nvidia/gpus/{pci}/information
            echo pci=0000{pci} uuid=GPU-{i}{i} mig=MIG-{i}a mig=MIG-{i}b >>nvml
        """
    vm(files).ok()
    preamble = f"export LD_LIBRARY_PATH={BUILD}/stand_ins NVML_STAND_IN=/proc/driver/nvml\n"
    yield lambda script: vm(preamble + "rm -f $NVML_STAND_IN.opened\n" + script)
    vm("umount /proc/driver; rm /dev/nvidia*").ok()


def test_a_device_cgroup_renumbers_gpus_and_nvml_stays_closed(driver):
    (probe,) = driver("""
        mkdir -p /tmp/devices; mount -t cgroup -o devices none /tmp/devices; cd /tmp/devices
        mkdir job; for minor in 2 3; do echo "c 195:$minor rwm" >job/devices.deny; done
        echo $$ >job/cgroup.procs
        CUDA_VISIBLE_DEVICES=1 rankbind probe && test ! -e $NVML_STAND_IN.opened
    """).probes()
    assert (probe["cpus"], probe["env"]["CUDA_VISIBLE_DEVICES"]) == ("0-3", "GPU-33")


def test_nvml_finds_a_mig_instances_gpu(driver):
    probes = driver("CUDA_VISIBLE_DEVICES=MIG-3b,MIG-0a rankbind probe").probes()
    bindings = [(one["cpus"], one["env"]["CUDA_VISIBLE_DEVICES"]) for one in probes]
    assert bindings == [("0-3", "MIG-3b"), ("12-15", "MIG-0a")]
