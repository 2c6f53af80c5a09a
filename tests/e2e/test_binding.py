"""Launching, wrapping and checking on this machine, with stand-in GPUs from a topology file."""

import pytest
from harness import CPUS, memory_of, need_programs, rankbind, run


def test_ranks_get_their_binding_and_their_numbers(two_gpus):
    probes = rankbind("--topology", two_gpus, "-x", "TEST_GREETING=a b", "probe", "-n", "").probes()
    for rank, probe in enumerate(probes):
        assert probe["cpus"] == str(CPUS[rank])
        assert memory_of(probe) == ("prefer:0", [0])
        assert probe["arguments"] == ["-n", ""]
        env = probe["env"]
        for name in ["RANKBIND_RANK", "RANKBIND_LOCAL_RANK", "RRUN_RANK", "CUDA_VISIBLE_DEVICES"]:
            assert env[name] == str(rank)
        assert env["RANKBIND_SIZE"] == env["RANKBIND_LOCAL_SIZE"] == env["RRUN_NRANKS"] == "2"
        assert env["UCX_NET_DEVICES"].startswith(f"mlx5_{rank}:1,")
        assert (env["TEST_GREETING"], env["OMP_NUM_THREADS"]) == ("a b", "1")
    assert len(probes) == 2


def test_the_pool_is_our_own_affinity():
    (probe,) = run("taskset", "-c", CPUS[-1], "rankbind", "-n", "1", "probe").probes()
    assert probe["cpus"] == str(CPUS[-1])


def test_bind_to_none_leaves_the_process_alone():
    (unbound,) = run("probe").probes()
    for probe in rankbind("-n", "2", "--bind-to", "none", "probe").probes():
        assert (probe["cpus"], memory_of(probe)[0]) == (unbound["cpus"], memory_of(unbound)[0])


def test_verbose_names_each_binding(two_gpus):
    err = rankbind("run", "-v", "--topology", two_gpus, "--", "true").ok().err
    assert f"GPU 1, CPUs {CPUS[1]}, NUMA 0, NICs mlx5_1" in err


def test_strict_stops_a_degraded_launch(two_gpus):
    crowded = ["--topology", two_gpus, "-n", "3", "echo", "started"]
    assert "shares a CPU" in rankbind(*crowded).ok().err
    result = rankbind("--strict", *crowded)
    assert (result.status, result.out) == (1, "")


def test_a_wrapped_rank_becomes_the_program(two_gpus):
    env = {"PALS_RANKID": "7", "PALS_LOCAL_RANKID": "1"}
    script = f'echo $$; exec rankbind --local-size 2 --topology "{two_gpus}" probe'
    pid, probe = run("sh", "-c", script, env=env).ok().lines()
    assert (probe["pid"], probe["cpus"], probe["env"]["RANKBIND_RANK"]) == (pid, str(CPUS[1]), "7")


@pytest.mark.parametrize("mpi", ["openmpi", "mpich"])
def test_a_real_mpi_program_runs_wrapped(mpi_hello, two_gpus, mpi):
    wrapped = [f"mpirun.{mpi}", "-np", "2", "rankbind", "--topology", two_gpus]
    out = run(*wrapped, mpi_hello(f"mpicc.{mpi}")).ok().out
    assert out.count("of 2: sum 1, 2 on node") == 2
    assert [probe["cpus"] for probe in run(*wrapped, "probe").probes()] == [
        str(c) for c in CPUS[:2]
    ]


def test_check_passes_a_bound_rank(two_gpus):
    lines = rankbind("check", "-n", "2", "--json", "--topology", two_gpus).ok().lines()
    assert sorted(line["rank"] for line in lines) == [0, 1]
    assert {check["status"] for line in lines for check in line["checks"].values()} == {"pass"}


@pytest.mark.parametrize(
    ("meddler", "resource"),
    [
        (["taskset", "-c", CPUS[-1]], "cpu"),
        (["numactl", "--interleave=0"], "memory"),
        (["env", "CUDA_VISIBLE_DEVICES=1"], "gpu"),
        (["env", "-u", "UCX_NET_DEVICES"], "network"),
    ],
)
def test_check_fails_what_was_changed_and_nothing_else(two_gpus, meddler, resource):
    need_programs(meddler[0])
    launch = ["--topology", two_gpus, "-n", "1", "--cores-per-rank", "1", *meddler]
    result = rankbind(*launch, "rankbind", "check", "--json")
    assert result.status == 1
    assert [name for name, status in result.statuses().items() if status != "pass"] == [resource]
    assert {"expected", "actual", "cause", "fix"} < result.lines()[0]["checks"][resource].keys()
    assert f"{resource} fix: " in rankbind(*launch, "rankbind", "check").out


def test_check_tells_skipped_from_unavailable(two_gpus):
    options = ["--topology", two_gpus, "-n", "1", "--bind-to", "cpu", "--json"]
    result = rankbind("check", *options, env={"CUDA_VISIBLE_DEVICES": ""}).ok()
    assert list(result.statuses().values()) == ["unavailable", "pass", "skipped", "skipped"]


def test_under_seccomp_memory_is_unavailable_and_the_rest_is_bound(two_gpus):
    launch = ["forbid_mempolicy", "rankbind", "--topology", two_gpus]
    result = run(*launch, "probe")
    assert [probe["cpus"] for probe in result.probes()] == [str(cpu) for cpu in CPUS[:2]]
    assert result.err.count("memory binding is unavailable") == 1

    statuses = run(*launch, "-n", "1", "rankbind", "check", "--json").ok().statuses()
    assert statuses == {"gpu": "pass", "cpu": "pass", "memory": "unavailable", "network": "pass"}
    assert run(*launch, "--strict", "true").status == 1
    assert run(*launch, "--strict", "--bind-to", "cpu", "true").status == 0


def test_a_rank_that_is_wrapped_again_keeps_its_share(two_gpus):
    twice = ["--topology", two_gpus, "-g", "1", "-n", "2", "rankbind"]
    assert [probe["cpus"] for probe in rankbind(*twice, "probe").probes()] == [
        str(c) for c in CPUS[:2]
    ]
    result = rankbind(*twice, "--no-smt", "probe")
    assert result.status == 2 and "an outer rankbind has placed this rank" in result.err


def test_check_launches_probes_even_for_an_option_at_its_default(two_gpus):
    lines = rankbind("check", "--json", "--map", "cyclic", "--topology", two_gpus).ok().lines()
    assert [line["against"] for line in lines] == ["plan", "plan"]


def test_check_fails_a_mask_that_hides_every_gpu_by_mistake(two_gpus):
    env = {"CUDA_VISIBLE_DEVICES": "9"}
    result = rankbind("check", "-np=1", "--json", "--topology", two_gpus, env=env)
    assert (result.status, result.statuses()["gpu"]) == (1, "fail")


def test_a_job_size_that_the_launcher_does_not_give_is_not_made_up():
    env = {"PALS_RANKID": "5", "PALS_LOCAL_RANKID": "0", "PALS_LOCAL_SIZE": "1"}
    (wrapped,) = rankbind("probe", env=env).probes()
    assert wrapped["env"]["RRUN_RANK"] == "5" and "RRUN_NRANKS" not in wrapped["env"]
    assert "does not say how many tasks" in rankbind("-n", 1, "true", env=env).ok().err
    env |= {"MASTER_ADDR": "a", "MASTER_PORT": "1"}
    torch = rankbind("--torch", "true", env=env)
    assert torch.status == 2 and "set PMI_SIZE" in torch.err
    (told,) = rankbind("--torch", "probe", env=env | {"WORLD_SIZE": "8"}).probes()
    assert told["env"]["WORLD_SIZE"] == told["env"]["RRUN_NRANKS"] == "8"


def test_a_check_takes_the_local_size(two_gpus):
    env = {"PALS_LOCAL_RANKID": "1", "RANKBIND_TOPOLOGY": str(two_gpus)}
    result = rankbind("check", "--local-size", 2, "--json", env=env)
    assert result.err == "" and result.json()["checks"]["cpu"]["actual"] == str(CPUS[1])
