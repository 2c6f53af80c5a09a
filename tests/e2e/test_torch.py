"""What --torch takes from torchrun, and the library's calls for ML workers. None needs torch."""

import sys

import pytest
from harness import BUILD, CPUS, EXAMPLE, python, rankbind, run
from topologies import gpu, machine

NUMBERS = ["RANK", "WORLD_SIZE", "LOCAL_RANK", "GROUP_RANK", "GROUP_WORLD_SIZE"]
POD = {
    "PET_NNODES": "3",
    "PET_NODE_RANK": "1",
    "PET_NPROC_PER_NODE": "auto",
    "PET_MASTER_ADDR": "first",
    "PET_MASTER_PORT": "23456",
}


def numbers(result, names=NUMBERS):
    return [" ".join(probe["env"][name] for name in names) for probe in result.probes()]


@pytest.mark.parametrize(
    ("options", "env"),
    [
        ("--torch", POD),
        ("--torch", POD | {"RANK": "1", "WORLD_SIZE": "3", "MASTER_ADDR": "other"}),
        ("--torch --node-rank 1", POD | {"PET_NODE_RANK": "2", "PET_MAX_RESTARTS": "0"}),
        ("--nnodes=3:3 --node_rank=1 --master_addr=first --master_port=23456", {}),
        ("--nnodes 3 --node-rank 1 -n 2", {"MASTER_ADDR": "first", "MASTER_PORT": "23456"}),
    ],
)
def test_a_pod_takes_its_place_in_the_job(two_gpus, options, env):
    result = rankbind("--topology", two_gpus, *options.split(), "probe", env=env)
    assert numbers(result) == ["2 6 0 1 3", "3 6 1 1 3"] and result.err == ""
    assert set(numbers(result, ["MASTER_ADDR", "MASTER_PORT"])) == {"first 23456"}


def test_pet_variables_need_torch_and_are_not_for_ranks(two_gpus):
    env = POD | {"RANKBIND_TOPOLOGY": str(two_gpus)}
    assert numbers(rankbind("probe", env=env), ["RANKBIND_RANK"]) == ["0", "1"]
    nested = rankbind("--torch", "rankbind", "--torch", "probe", env=env)
    assert numbers(nested) == ["2 6 0 1 3", "3 6 1 1 3"]
    env = {"PET_NPROC_PER_NODE": "1"}
    assert numbers(rankbind("--torch", "--mpi", "mpirun", "probe", env=env)) == ["0 1 0 0 1"]


@pytest.mark.parametrize(
    ("options", "env", "words"),
    [
        ("--nnodes 1:4", {}, "--nnodes: it is for an elastic job"),
        ("--max_restarts=3", {}, "--max-restarts: it is for an elastic job"),
        ("--rdzv-backend c10d", {}, "'rankbind torchrun ...'"),
        ("", {"PET_RDZV_ENDPOINT": "a:1"}, "PET_RDZV_ENDPOINT (torchrun's --rdzv-endpoint)"),
        ("--tee 3", {}, "only torchrun itself"),
        ("--nnodes 2 --node-rank 2", {}, "must be below --nnodes"),
        ("--nnodes 2 -H a,b", {}, "one rankbind on each node"),
        ("--master-port 70000", {}, "not a port"),
        ("--nproc-per-node many", {}, "'auto', 'gpu' or 'cpu'"),
        ("--threads 0", {}, "'keep'"),
    ],
)
def test_refusals(options, env, words):
    result = rankbind("--torch", *options.split(), "true", env=env)
    assert result.status == 2 and words in result.err


@pytest.mark.parametrize(
    ("options", "env", "words"),
    [
        ("--nnodes 2", {}, "no --master-addr"),
        ("", {"RANK": "1", "WORLD_SIZE": "2"}, "will train alone"),
    ],
)
def test_a_pod_that_may_be_alone_says_so(options, env, words):
    assert words in rankbind("--torch", "-n", 1, *options.split(), "true", env=env).ok().err


@pytest.mark.parametrize("compiler", ["mpicc.openmpi", "mpicc.mpich"])
def test_mpi_cannot_span_pods(mpi_hello, compiler):
    result = rankbind("--torch", "-n", 1, mpi_hello(compiler), env=POD)
    assert result.status == 2 and "MPI cannot span the nodes of --nnodes" in result.err


def test_scripts_and_modules_get_the_python_on_path(tmp_path):
    (tmp_path / "train.py").write_text("import sys; print(sys.prefix, sys.argv[1:])")
    (tmp_path / "own.py").write_text("#!/bin/sh\necho its own way")
    (tmp_path / "own.py").chmod(0o755)
    env = {"PATH": f"{sys.prefix}/bin:{BUILD}/bin"}

    def output(*words):
        return rankbind("--torch", "-n", 1, *words, cwd=tmp_path, env=env).ok().out

    assert output("train.py", "-m") == output("-m", "train", "-m") == f"{sys.prefix} ['-m']\n"
    assert output("./own.py") == "its own way\n"
    assert rankbind("-n", 1, "./train.py", cwd=tmp_path).status == 126


def test_a_queue_job_starts_a_rank_on_each_of_its_gpus(two_gpus, tmp_path):
    (tmp_path / "jobs").write_text("rankbind --torch probe >out\n")
    env = {"RANKBIND_TOPOLOGY": str(two_gpus), "RANKBIND_LEASE_DIR": str(tmp_path / "leases")}
    rankbind("queue", "--gpus-per-job", 2, "jobs", cwd=tmp_path, env=env).ok()
    assert numbers(run("cat", tmp_path / "out")) == ["0 2 0 0 1", "1 2 1 0 1"]


PBS = {"PBS_JOBID": "1", "NCPUS": "64", "OMP_NUM_THREADS": "64"}


@pytest.mark.parametrize(
    ("options", "env", "threads", "warns"),
    [
        ("", PBS, "4", False),
        ("", PBS | {"OMP_NUM_THREADS": "9"}, None, False),
        ("", PBS | {"NCPUS": "1", "OMP_NUM_THREADS": "1"}, None, True),
        ("--threads keep", PBS, None, False),
        ("--threads keep", {}, None, False),
        ("--threads 3 --bind-to none", {"OMP_NUM_THREADS": "9"}, "3", False),
    ],
)
def test_whose_thread_count_it_is(options, env, threads, warns):
    plan = rankbind("plan", "--json", "--topology", EXAMPLE, *options.split(), env=env).json()
    assert plan["ranks"][0]["env"].get("OMP_NUM_THREADS") == threads
    assert bool(plan["warnings"]) == warns


def test_tensorrt_is_told_to_keep_the_binding():
    name = "TLLM_NUMA_AWARE_WORKER_AFFINITY"
    command = ["-n", 1, "sh", "-c", f"echo ${{{name}-unset}}"]
    assert rankbind(*command).out == "0\n"
    assert rankbind(*command, env={name: "1"}).out == "1\n"
    assert rankbind("--bind-to", "none", *command).out == "unset\n"


@pytest.mark.parametrize(
    ("lines", "master"),
    [
        ("hostB:1 10.77.0.1:2", "10.77.0.1"),
        ("127.0.0.1:2 hostB:1", "10.77.0.1"),
        ("hostB:1 localhost:2", "10.77.0.1"),
    ],
)
def test_the_master_is_an_address_of_rank_0s_host(two_hosts, lines, master):
    result = two_hosts(f"rankbind --torch -f <(printf '%s\\n' {lines}) probe")
    assert [probe["host"] for probe in result.probes()] == ["hostA", "hostA", "hostB"]
    assert set(numbers(result, ["MASTER_ADDR"])) == {master}
    assert numbers(result) == ["0 3 0 0 2", "1 3 1 0 2", "2 3 0 1 2"]


@pytest.mark.parametrize("address", ["hostB", "localhost"])
def test_an_address_that_cannot_be_rank_0s_draws_a_warning(two_hosts, address):
    command = "rankbind --torch -H hostB:1,hostA:1 --master-addr {} true"
    assert "rank 0 will be on hostA" in two_hosts(command.format(address)).ok().err
    assert two_hosts(command.format("10.77.1.1")).ok().err == ""


def test_slurms_tasks_are_torchs_nodes(slurm):
    result = slurm("srun -N2 -c2 --ntasks-per-node=1 rankbind --nnodes 2 --nproc-per-node 2 probe")
    assert numbers(result) == ["0 4 0 0 2", "1 4 1 0 2", "2 4 0 1 2", "3 4 1 1 2"]
    uneven = slurm("srun -N2 -n3 rankbind --torch probe")
    assert numbers(uneven) == ["0 3 0 0 2", "1 3 1 0 2", "2 3 0 1 2"]


WORKER = """
import subprocess, sys
rank = int(os.environ.get("LOCAL_RANK", 0))
share = rankbind.bind_rank(local_rank=rank, local_size=2, **OPTIONS)
mask = os.environ["CUDA_VISIBLE_DEVICES"]
print(json.dumps([share.gpu_ids, share.device, mask, sorted(os.sched_getaffinity(0))]), flush=True)
if rank == 0:  # As Lightning does.
    subprocess.run(sys.orig_argv, env=os.environ | {"LOCAL_RANK": "1"}, check=True)
"""


@pytest.mark.parametrize(
    ("options", "second"), [({}, [[1], 1, "0,1"]), ({"visible": "own"}, [[1], 0, "1"])]
)
def test_a_worker_that_a_bound_worker_started_takes_its_own_share(two_gpus, options, second):
    env = {"RANKBIND_TOPOLOGY": str(two_gpus)}
    result = python(f"OPTIONS = {options}" + WORKER, env=env).ok()
    assert [line[3] for line in result.lines()] == [[CPUS[0]], [CPUS[1]]]
    assert result.lines()[1][:3] == second and result.err == ""


STRAY_FIRST = """
import subprocess, sys
rankbind.bind_rank(local_rank=0, local_size=2)
second = "import rankbind as r; r.bind_rank(local_rank=1, local_size=2); print(flush=True); input()"
with subprocess.Popen([sys.executable, "-c", second], stdin=-1, stdout=-1) as child:
    child.stdout.readline()
    os.sched_setaffinity(0, os.sched_getaffinity(child.pid))
    subprocess.run(["sh", "-c", "(setsid rankbind check --all --json &) | cat"])
    child.communicate(b"\\n")
"""


def test_check_sees_what_a_worker_did_to_itself(two_gpus):
    lines = python(STRAY_FIRST, env={"RANKBIND_TOPOLOGY": str(two_gpus)}).ok().lines()
    ours = [
        line for line in lines if line["against"] == "plan" and line["name"].startswith("python")
    ]
    assert {line["rank"]: line["checks"]["cpu"]["status"] for line in ours} == {
        0: "fail",
        1: "pass",
    }


def test_a_gpu_that_is_only_assumed_fails_nobody(vm):
    guessed = vm("numactl -N 0 -m 0 rankbind check --json").ok()
    assert guessed.statuses()["cpu"] == "unavailable"
    assert [one["kind"] for one in guessed.lines()[0]["findings"]] == ["guessed-gpu"]
    assert vm("numactl -N 2 -m 2 rankbind check").status == 1  # No GPU is near that node.


def test_options_under_an_outer_rankbind_draw_a_warning():
    result = python("rankbind.bind_rank(no_smt=True)", "rankbind", "-n", 1).ok()
    assert "keeps that share despite no-smt=True" in result.err


def test_bind_rank_takes_placement_options_and_agrees_with_plan(two_gpus):
    script = """
options = dict(gpus_per_rank=2, gpus=[1, 0], no_smt=True, threads=5, memory="strict")
planned = rankbind.plan(**options).ranks[0]
share = rankbind.bind_rank(**options)
print(json.dumps([share == planned, share.gpu_ids, os.environ["OMP_NUM_THREADS"],
                  open("/proc/self/numa_maps").readline().split()[1]]))
"""
    env = {"RANKBIND_TOPOLOGY": str(two_gpus)}
    assert python(script, env=env).json() == [True, [1, 0], "5", "bind:0"]


@pytest.mark.parametrize(
    ("call", "error"),
    [
        ("bind_rank(gpus_per_rnk=2)", "TypeError: 'gpus_per_rnk' is not a placement option; did"),
        ("bind_rank(cores='all')", "ValueError: cores: 'all' is not one of"),
        ("bind_rank(local_rank=1)", "ValueError: local_rank and local_size go together"),
        ("bind_rank(local_rank=2, local_size=2)", "ValueError: local_rank 2"),
        ("plan().ranks[0].rank = 1", "dataclasses.FrozenInstanceError"),
        ("plan(gpus=[99])", "RuntimeError: "),
    ],
)
def test_bad_calls(call, error):
    assert python(f"rankbind.{call}").err.splitlines()[-1].startswith(error)


def test_discover_and_plan_say_what_the_program_does(tmp_path):
    script = f"""
import pickle
node = pickle.loads(pickle.dumps(rankbind.discover("{EXAMPLE}")))
plan = rankbind.plan(node, ranks=4, cores="socket")
assert len(node.gpus) == 8 and node.gpus[0].cpus == "8-15,40-47" and "<svg" not in repr(plan)
assert hash(plan) and hash(node) and "RankShare(rank=3" in repr(plan)
print(json.dumps([plan.to_json(), plan._repr_svg_(), str(plan)]))
"""
    as_json, svg, table = python(script).json()
    command = ["plan", "--topology", EXAMPLE, "-n", 4, "--cores", "socket"]
    assert rankbind(*command, "--json", "--svg", tmp_path / "a.svg").out == as_json + "\n"
    assert (tmp_path / "a.svg").read_text() == svg and rankbind(*command).out.startswith(table)


SCHEDULED = """
from rankbind.scheduler import Scheduler
with Scheduler() as scheduler:
    tasks = [scheduler.submit(lambda device: [device, *os.sched_getaffinity(0)]) for _ in range(2)]
    print(sorted(task.result() for task in tasks))
"""


def test_the_schedulers_ordinal_is_cudas_among_unlike_gpus(xml):
    gpus = [gpu("nvml0", GPUModel="Slow"), gpu("nvml1", GPUModel="Fast")]
    env = {
        "RANKBIND_TOPOLOGY": str(xml(machine([[gpus]], cores=2, cpu_ids=CPUS[:2]))),
        "LD_LIBRARY_PATH": str(BUILD / "stand_ins"),
        "CUDA_STAND_IN": "0000:13:00.0,0000:12:00.0",
    }
    assert python(SCHEDULED, env=env).json() == [[0, CPUS[1]], [1, CPUS[0]]]
