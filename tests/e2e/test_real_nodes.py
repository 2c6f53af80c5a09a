"""Nodes that are not tidy, and a check that can disagree with the plan."""

import json
import os
import shlex
from pathlib import Path

import pytest
from harness import BUILD, CPUS, ROOT, need, rankbind, run
from topologies import Device, gpu, machine, rdma


def plan_of(path, *options, **more):
    return rankbind("plan", "--json", "--topology", path, *options, **more).json()


def with_kinds(text, *kinds):
    tags = "".join(
        f'<cpukind cpuset="{cpus}" forced_efficiency="{i}">'
        f'<info name="{name}" value="{value}"/></cpukind>'
        for i, (cpus, name, value) in enumerate(kinds)
    )
    return text.replace("</topology>", tags + "</topology>")


@pytest.mark.parametrize(
    ("name", "slow", "fast", "shares"),
    [
        ("CoreType", "IntelAtom", "IntelCore", ["0-1,4-5", "2-3,6-7"]),
        ("FrequencyMaxMHz", 3300, 5100, ["0-1,4-5", "2-3,6-7"]),
        ("FrequencyMaxMHz", 3438, 3474, ["0-3", "4-7"]),
    ],
)
def test_only_real_kinds_of_core_are_shared_out(xml, name, slow, fast, shares):
    text = with_kinds(
        machine([[[gpu(), gpu()]]], cores=8), ("0xf0", name, slow), ("0x0f", name, fast)
    )
    assert [rank["cpus"] for rank in plan_of(xml(text))["ranks"]] == shares


@pytest.mark.parametrize(
    ("devices", "masks"),
    [
        ([("1002", "164e"), ("1002", "744c")], [("ROCR", "1")]),
        ([("1002", "164e"), ("1002", "13c0"), ("10de", "2684")], [("CUDA", "0")]),
        ([("1002", "74a0"), ("1002", "74a0")], [("ROCR", "0"), ("ROCR", "1")]),
        ([("1002", "1586")], [("ROCR", "0")]),
    ],
)
def test_a_display_gpu_gets_a_rank_only_if_it_is_alone(xml, devices, masks):
    gpus = [gpu(vendor=vendor, pci_class="0300", device=device) for vendor, device in devices]
    ranks = plan_of(xml(machine([[gpus]], cores=4)))["ranks"]
    assert [
        (v, rank["env"][f"{v}_VISIBLE_DEVICES"]) for rank, (v, _) in zip(ranks, masks, strict=True)
    ] == masks


def test_an_hwloc_that_is_blind_to_pci_is_not_taken_for_a_node_without_gpus(vm):
    result = vm("HWLOC_COMPONENTS=-linux:pci rankbind true")
    assert result.status == 125 and "the kernel has a GPU at 0000:23:00.0" in result.err


def test_a_files_nics_have_their_fabric(xml):
    roce = Device(
        "0200 [15b3:0001] [0000:0000] 00", "mlx5_0", 3, {"Port1State": "4", "Port1LID": "0x0"}
    )
    ranks = plan_of(xml(machine([[[gpu(), roce]], [[gpu(), rdma("mlx5_1")]]], cores=2)))["ranks"]
    assert [rank["nics"] for rank in ranks] == [["mlx5_1"]] * 2


def test_a_gpu_outside_a_files_cpuset_is_far(xml):
    text = machine([[], [[gpu()]]], cores=2, sockets=2)
    start = text.index('<object type="Bridge"')
    end = text.index("</object>", text.index("</object>", start) + 1) + len("</object>")
    sets = 'cpuset="0x0" complete_cpuset="0x30" nodeset="0x0" complete_nodeset="0x4"'
    group = f'<object type="Group" {sets} gp_index="99">{text[start:end]}</object>'
    rest = text[:start] + text[end:]
    last = rest.rindex("</object>")
    plan = plan_of(xml(rest[:last] + group + rest[last:]))
    assert "far from GPU 0" in plan["ranks"][0]["reasons"][0] and "farther" in plan["warnings"][0]


def test_unknown_locality_is_called_unknown(xml):
    text = machine([[], [[gpu()]]], cores=2, sockets=2)
    start = text.index('<object type="Bridge"')
    end = text.index("</object>", text.index("</object>", start) + 1) + len("</object>")
    rest = text[:start] + text[end:]
    last = rest.rindex("</object>")
    plan = plan_of(xml(rest[:last] + text[start:end] + rest[last:]))
    assert (
        "unknown distance" in plan["ranks"][0]["reasons"][0]
        and "no locality" in plan["warnings"][0]
    )


def test_a_kernel_without_numa_draws_no_warning():
    if Path("/sys/devices/system/node/node1").exists():
        pytest.skip("a kernel with several nodes cannot pass for one without NUMA")
    forbid = ["forbid_mempolicy", "--enosys"]
    result = run(
        *forbid, "rankbind", "--strict", "-n", 1, "rankbind", "check", "--strict", "--json"
    )
    assert result.ok().statuses()["memory"] == "unavailable" and result.err == ""
    assert "SYS_NICE" not in result.out


@pytest.mark.native
def test_gvisors_affinity_is_no_pass(tmp_path):
    """A library stands in for the sandbox, by giving its uname."""
    source = """#include <string.h>
        #include <sys/utsname.h>
        int uname(struct utsname* it) { return !strcpy(it->release, "4.19.0-gvisor"); }"""
    run("gcc", "-shared", "-fPIC", "-xc", "-", "-o", tmp_path / "uname.so", stdin=source).ok()
    result = rankbind(
        "-n", 1, "rankbind", "check", "--json", env={"LD_PRELOAD": f"{tmp_path}/uname.so"}
    )
    assert result.ok().statuses()["cpu"] == "unavailable" and "gVisor" in result.err


def test_a_job_that_lacks_a_gpu_or_rank_of_its_plan_fails(four_gpus, two_gpus, tmp_path):
    saved = tmp_path / "plan.json"
    saved.write_text(json.dumps(plan_of(four_gpus, "-g", "0,3")))
    check = ["check", "--bind-to", "all", "--expected", saved, "--topology"]
    rankbind(*check, four_gpus, "-g", "0,3").ok()
    fewer = rankbind(*check, four_gpus, env={"CUDA_VISIBLE_DEVICES": "0"})
    assert fewer.status == 1 and "the job has 1 rank on this node" in fewer.out
    lost = rankbind(*check, two_gpus)
    assert lost.status == 1 and "lacks GPU 3 of the saved plan" in lost.out


@pytest.mark.parametrize("visible", ["own", "all"])
def test_a_saved_plan_with_uuids_passes_on_the_same_gpus(xml, tmp_path, visible):
    need(len(CPUS) >= 2, "two CPUs")
    gpus = [gpu(f"nvml{i}", NVIDIAUUID=f"GPU-{i}abc") for i in range(2)]
    options = [
        "--topology",
        xml(machine([[gpus]], cores=2, cpu_ids=CPUS[:2])),
        "--visible",
        visible,
    ]
    saved = rankbind("plan", "--json", *options, "--mask-form", "uuid").ok().out
    assert '"CUDA_VISIBLE_DEVICES": "GPU-' in saved
    (tmp_path / "plan.json").write_text(saved)
    rankbind("check", *options, "--expected", tmp_path / "plan.json").ok()
    assert (
        rankbind("check", *options, "-g", "1,0", "--expected", tmp_path / "plan.json").status == 1
    )


def test_openmp_that_will_pile_ranks_on_one_core_fails(two_gpus):
    check = ["check", "--topology", two_gpus, "-n", 2]
    env = {"OMP_PLACES": "cores", "OMP_NUM_THREADS": "1"}
    rankbind(*check, "--strict", env=env).ok()
    piled = rankbind(*check, "--cores", "shared", env=env)
    assert piled.status == 1 and "OpenMP will pin several ranks' threads" in piled.out


def test_cpus_beyond_the_file_get_a_verdict(xml):
    need(len(CPUS) >= 2, "two CPUs")
    path = xml(machine([[[gpu()]]], cores=1, cpu_ids=CPUS[:1]))
    result = rankbind("check", "--topology", path)
    assert result.status == 1 and "which the topology file lacks" in result.out


@pytest.mark.parametrize("launcher", ["mpirun.openmpi", "mpiexec.hydra", "rankbind"])
def test_a_failing_rank_costs_no_other_its_verdict(launcher):
    script = '[ "$OMPI_COMM_WORLD_RANK$PMI_RANK" -eq 0 ] && export UCX_NET_DEVICES=none || sleep 2'
    result = run(launcher, "-n", 2, "sh", "-c", f"{script}; exec rankbind check --json")
    lines = [json.loads(line) for line in result.out.splitlines() if line.startswith("{")]
    assert result.status != 0 and [line["ok"] for line in lines] == [False, True]


def test_check_gives_one_report_for_many_hosts(two_hosts, two_gpus):
    check = f"rankbind check --topology {two_gpus} -H hostA:2,hostB:2"
    result = two_hosts(f"{check} --strict").ok()
    assert "2 nodes alike: hostA, hostB" in result.out and result.err == ""
    failed = two_hosts(f"UCX_NET_DEVICES=none {check} -n 3 --json")
    assert failed.status == 1 and sorted(line["rank"] for line in failed.lines()) == [0, 1, 2]


def test_check_covers_a_whole_allocation(each_slurm, four_gpus):
    check = f"rankbind check -n 4 --strict --topology {four_gpus}"
    assert (
        each_slurm(f"salloc -Q -N2 -c2 --gres=gpu:2 {check}")
        .ok()
        .out.endswith("4 ranks on 2 nodes: ok\n")
    )


def test_a_recording_replays_to_the_same_plan(tmp_path, two_gpus):
    env = {"HWLOC_XMLFILE": str(two_gpus), "SECRET": "s3cret"}
    rankbind("topo", "--record", tmp_path / "node.json", env=env).ok()
    assert plan_of(tmp_path / "node.json") == rankbind("plan", "--json", env=env).json()
    assert len(rankbind("--topology", tmp_path / "node.json", "probe").probes()) == 2
    text = (tmp_path / "node.json").read_text()
    assert "s3cret" not in text and f'"{os.uname().nodename}"' not in text


@pytest.mark.parametrize(
    "path", sorted((ROOT / "tests/recordings").glob("*.json")), ids=lambda p: p.stem
)
def test_each_kept_recording_gives_its_plan(path):
    assert (
        rankbind("plan", "--topology", path).ok().out.split("\n\n")[0] + "\n"
        == path.with_suffix(".plan").read_text()
    )


def test_doctor_yields_to_a_program_of_its_name(tmp_path):
    (tmp_path / "doctor").symlink_to(BUILD / "bin/probe")
    env = {"PATH": f"{tmp_path}:{BUILD}/bin"}
    theirs = rankbind("doctor", env=env)
    assert theirs.probes() and "'rankbind --doctor' is our command" in theirs.err
    assert "findings" in rankbind("--doctor", "--json", env=env).json()


class TestOnTheEmulatedNode:
    """Each script has mounts of its own, and takes back what else it changes."""

    @staticmethod
    def apart(script):
        return f"unshare --mount bash -ec {shlex.quote(script)}"

    @staticmethod
    def nics(result):
        return [line.split(":")[0] for line in sorted(result.ok().out.splitlines())]

    RANKS = "rankbind --tag-output sh -c 'echo $UCX_NET_DEVICES'"
    POD = "mount -t tmpfs none /dev/infiniband; mknod -m 666 /dev/infiniband/uverbs1 c 231 193; "

    @pytest.mark.parametrize(
        "ucx_info", ["ucx_info", ROOT / "build/ucx/bin/ucx_info"], ids=["debian", "conda"]
    )
    def test_ucx_opens_what_we_name_in_a_pod(self, vm, ucx_info):
        result = vm(self.apart(f"{self.POD} rankbind -n 1 {ucx_info} -p -u t")).ok()
        assert "rxe1:1" in result.out and "WARN" not in result.out + result.err
        stale = vm(
            self.apart(
                f"{self.POD} export UCX_NET_DEVICES=rxe0:1,lo; {ucx_info} -p -u t; rankbind check"
            )
        )
        assert (
            stale.status == 1
            and "not available" in stale.out
            and "rxe0 cannot be used" in stale.out
        )

    def test_a_roce_port_with_an_address_wins(self, vm):
        change = "ip address {} 10.9.0.1/24 dev $(cat /sys/class/infiniband/rxe2/parent)"
        result = vm(f"{change.format('add')}; sleep 1; {self.RANKS}; {change.format('del')}")
        assert self.nics(result) == [f"[{rank}] rxe2" for rank in range(4)]

    def test_a_quota_limits_threads(self, vm):
        script = """cd /sys/fs/cgroup; echo +cpu >cgroup.subtree_control; mkdir -p quota/inner
            echo '450000 100000' >quota/cpu.max; echo $$ >quota/inner/cgroup.procs
            rankbind --strict -n 2 printenv OMP_NUM_THREADS; rankbind doctor --json"""
        *threads, doctor = vm(script).ok().out.splitlines()
        assert threads == ["2", "2"] and "cpu-quota" in doctor

    def test_doctor(self, vm):
        def kinds(script):
            report = vm(self.apart(f"{script} rankbind doctor --json")).json()
            return [finding["kind"] for finding in report["findings"]]

        assert kinds("ulimit -l unlimited;") == []
        spoilt = f"{self.POD} mount -t tmpfs -o size=64m none /dev/shm; ulimit -l 64;"
        assert kinds(spoilt) == ["nic-unusable", "memlock", "small-shm"]

    def test_openmp_settings_are_judged_by_what_real_threads_do(self, vm):
        llvm = f"LD_PRELOAD={ROOT}/build/torch/lib/libomp.so"
        settings = [
            "OMP_PLACES=cores OMP_PROC_BIND=close",
            "OMP_PLACES=threads OMP_PROC_BIND=spread",
            "OMP_PLACES=threads",
            "OMP_PROC_BIND=master",
            "OMP_PLACES={0},{1}",
            "OMP_PLACES={12:2}",
            "GOMP_CPU_AFFINITY=0-15",
            "GOMP_CPU_AFFINITY=12,14",
            "GOMP_CPU_AFFINITY=0-1 OMP_PROC_BIND=false",
            "KMP_AFFINITY=compact",
            "KMP_AFFINITY=granularity=fine,compact,1,0",
            "KMP_AFFINITY=norespect,scatter",
        ]
        for setting in settings:
            words = shlex.join(setting.split())
            program = f"env {llvm * ('KMP' in setting)} openmp_threads"
            result = vm(f"env {words} rankbind -n 1 sh -c '{program}; rankbind check --strict >&2'")
            cpus = set(map(int, result.out.split()))
            harmless = cpus <= set(range(12, 16)) and len({cpu // 2 for cpu in cpus}) == 2
            assert result.status == (0 if harmless else 1), (setting, cpus, result.err)
            assert ("rankbind: warning" in result.err) != harmless, setting

    def test_fix_moves_threads_children_and_pages(self, vm):
        script = """
            exec 3< <(CUDA_VISIBLE_DEVICES=0 exec taskset -c 0 resident touch=16 child=1 idle=2)
            read -r pid <&3; child=$(pgrep -P $pid)
            show() { sed -n 's/Cpus_allowed_list://p' /proc/{$pid,$child}/task/*/status | uniq; }
            rankbind check --pid $pid --fix --dry-run >&2; echo $? $(show)
            rankbind check --pid $pid --fix >&2; echo $? $(show)
            grep 'anon=4[0-9]\\{3\\} ' /proc/$pid/numa_maps | grep -o 'N[0-9]'; kill $pid"""
        result = vm(script)
        assert result.out.splitlines() == ["1 0", "0 12-15", "N3"], result.err
        assert "would move 4 threads in 2 processes to CPUs 12-15" in result.err

    def test_fix_leaves_a_healthy_launchers_ranks_alone(self, vm):
        script = """exec 3< <(exec rankbind resident); launcher=$!
            pids=$(head -4 <&3); rankbind check --fix --pid $launcher; echo $?
            kill $launcher; wait"""
        out = vm(script).out
        assert out.startswith("There is nothing to rebind.") and out.endswith(
            "4 ranks on 1 node: ok\n0\n"
        )

    def test_a_far_nic_that_the_plan_kept_is_named(self, vm):
        result = vm("UCX_NET_DEVICES=rxe1:1 rankbind check -n 1 -g 0 --strict")
        assert result.status == 1 and "far-nic" in result.out

    def test_fix_divides_cores_spares_the_healthy_and_names_what_needs_a_restart(self, vm):
        script = """
            start() {
              exec 3< <(CUDA_VISIBLE_DEVICES=$1 exec numactl ${@:2} resident)
              read -r pid <&3; pids+=($pid)
            }
            start 1 -C 0; start 2 -C 0 -m 0; start 0 -N 3
            rankbind check --fix --pid ${pids[@]} >&2; echo $?
            for pid in ${pids[@]}; do grep Cpus_allowed_list /proc/$pid/status | cut -f2; done
            kill ${pids[@]}"""
        result = vm(script)
        assert result.out.split() == ["1", "4-5", "6-7", "12-15"], result.err
        assert result.err.count("only a restart can change its memory policy (strict 0)") == 1


SYSFS = """mount -t tmpfs none /sys/class; mount -t tmpfs none /dev; mknod -m 666 /dev/null c 1 3
mkdir /dev/shm /dev/infiniband; ip link set lo up; ip link add br0 type veth peer name net0
for name in br0 net0; do ip link set $name up; done
ip address add 10.1.0.1/24 dev br0; ip address add 10.2.0.1/24 dev net0
ip route add default dev br0
for i in 0 1; do
  mkdir -p /sys/class/infiniband/mlx5_$i/ports/1 /sys/class/infiniband_verbs/uverbs$i
  echo mlx5_$i >/sys/class/infiniband_verbs/uverbs$i/ibdev; mknod /dev/infiniband/uverbs$i c 1 3
done
cd /sys/class/infiniband
"""


@pytest.mark.parametrize(
    ("change", "devices"),
    [
        (":", "mlx5_0:1,br0"),
        ("mkdir -p ../net/br0/bridge", "mlx5_0:1,net0"),
        ("ip address flush br0; ip address add 169.254.0.1/16 dev br0", "mlx5_0:1,net0"),
        ("rm /dev/infiniband/uverbs0; touch /dev/infiniband/uverbs0", "mlx5_1:1,br0"),
        ("cd mlx5_0/ports; mkdir 2; echo InfiniBand >2/link_layer", "mlx5_0:2,br0"),
        ("echo '4: RNIC' >mlx5_0/node_type", "mlx5_1:1,br0"),
        ("echo Ethernet >mlx5_0/ports/1/link_layer", "mlx5_1:1,br0"),
        ("echo '7: unspecified' | tee mlx5_0/node_type >mlx5_1/node_type", ""),
        (
            "echo '7: unspecified' | tee mlx5_0/node_type >mlx5_1/node_type; PATH=$UCX:$PATH",
            "mlx5_0:1,br0",
        ),
    ],
)
@pytest.mark.rig
def test_what_sysfs_says_of_a_nic(two_gpus, change, devices):
    """Files stand in for adapters that the emulated node lacks. Debian's UCX is from before EFA."""
    need(os.geteuid() == 0 and (ROOT / "build/ucx").exists(), "root, and UCX (scripts/setup ci)")
    script = f"{SYSFS}{change}; rankbind -n 1 sh -c 'echo $UCX_NET_DEVICES'"
    env = {"RANKBIND_TOPOLOGY": str(two_gpus), "UCX": str(ROOT / "build/ucx/bin")}
    assert (
        run("unshare", "--mount", "--net", "bash", "-ec", script, env=env).ok().out
        == devices + "\n"
    )
