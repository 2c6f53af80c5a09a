"""Hand-over and wrapping, against the real mpirun, Hydra, Slurm and UCX."""

import shlex

import pytest
from harness import CPUS, need_programs, rankbind, run

AWKWARD = ["", ":", "a b", "--mca", "-np", 'it\'s "$HOME" `x` ;|&\\', "100%41", "line\nbreak", "é"]


def places(probes):
    return [(probe["host"], probe["env"]["RANKBIND_LOCAL_RANK"]) for probe in probes]


def assert_words_arrive(rig, options):
    settings = [word for i, text in enumerate(AWKWARD) for word in ("-x", f"TEST_{i}={text}")]
    command = shlex.join(["rankbind", *options, *settings, "-x", "TEST_KEPT", "probe", *AWKWARD])
    probes = rig(f"TEST_KEPT=yes {command}").probes()
    assert len({probe["host"] for probe in probes}) == 2
    for probe in probes:
        assert probe["arguments"] == AWKWARD
        assert [probe["env"][f"TEST_{i}"] for i in range(len(AWKWARD))] == AWKWARD
        assert probe["env"]["TEST_KEPT"] == "yes"


@pytest.mark.parametrize("mpi", ["openmpi", "mpich"])
def test_one_world_spans_two_hosts(two_hosts, mpi_hello, mpi):
    out = two_hosts(f"rankbind -H hostA:2,hostB:2 {mpi_hello(f'mpicc.{mpi}')}").ok().out
    assert out.count("of 4: sum 6, 2 on node") == 4


def test_ranks_are_bound_by_us_on_every_host(two_hosts, two_gpus, tmp_path):
    (tmp_path / "hosts").write_bytes(
        b"\xef\xbb\xbf# rack 1\r\nhostA slots=2\r\n\r\nhostB\r\nhostB\r\n"
    )
    command = (
        f"RANKBIND_TOPOLOGY={two_gpus} rankbind --hostfile {tmp_path}/hosts -g 1,0 --torch probe"
    )
    probes = two_hosts(command).probes()
    assert places(probes) == [("hostA", "0"), ("hostA", "1"), ("hostB", "0"), ("hostB", "1")]
    assert [probe["cpus"] for probe in probes] == [str(CPUS[1]), str(CPUS[0])] * 2
    masters = {(one["env"]["MASTER_ADDR"], one["env"]["MASTER_PORT"]) for one in probes}
    assert [host for host, _ in masters] == ["hostA"]


@pytest.mark.parametrize("mode", ["pmix", "pmi"])
def test_words_arrive_intact_through_mpirun(two_hosts, mode):
    assert_words_arrive(two_hosts, ["-H", "hostA:1,hostB:1", "--mpi", mode])


def test_tags_and_time_limits_hold_on_other_hosts(two_hosts):
    result = two_hosts("rankbind -H hostB:1 --tag-output --timeout 0.3 sh -c 'hostname; sleep 99'")
    assert (result.status, result.out) == (124, "[0] hostB\n")


@pytest.mark.parametrize(
    ("mode", "mpi", "advice"), [("pmix", "mpich", "MPICH"), ("pmi", "openmpi", "Open_MPI")]
)
def test_a_hidden_mpi_of_the_other_family_fails_aloud(two_hosts, mpi_hello, mode, mpi, advice):
    hello = mpi_hello(f"mpicc.{mpi}")
    result = two_hosts(f"rankbind -H hostA:1,hostB:1 --mpi {mode} sh -c 'exec {hello}'")
    assert result.status != 0 and "of 1" not in result.out
    assert f"this_is_{advice}" in result.out + result.err


@pytest.mark.parametrize(("chosen", "other"), [("nic0", "nic1"), ("nic1", "nic0")])
def test_nics_decides_which_link_carries_ucx_traffic(two_hosts, mpi_hello, chosen, other):
    need_programs("ucx_info")
    counters = f"cat /sys/class/net/{{{chosen},{other}}}/statistics/tx_bytes"
    settings = ["pml=ucx", "pml_ucx_tls=any", "pml_ucx_devices=any"]
    options = " ".join(f"-x OMPI_MCA_{setting}" for setting in settings)
    launch = (
        f"rankbind -H hostA:1,hostB:1 --nics {chosen} {options} {mpi_hello('mpicc.openmpi')} bulk"
    )
    counts = [int(n) for n in two_hosts(f"{counters}; {launch} >&2 && {counters}").ok().out.split()]
    assert counts[2] - counts[0] > 32 << 20
    assert counts[3] - counts[1] < 1 << 20


def test_torchs_master_is_rank_0s_host_in_any_order(two_hosts):
    first = two_hosts("rankbind -H hostB:1,hostA:1 --torch probe").probes()[0]
    assert first["env"]["MASTER_ADDR"] == first["host"]


def test_dry_run_prints_a_command_that_works(two_hosts):
    command = two_hosts("rankbind -H hostA,hostB -n 3 --dry-run probe 'a b'").ok().out
    assert "--bind-to none" in command and "-H hostA:2,hostB:1" in command
    assert places(two_hosts(command).probes()) == [("hostA", "0"), ("hostA", "1"), ("hostB", "0")]


def test_dry_run_on_one_node_prints_the_plan():
    out = rankbind("-H", "localhost:3", "--dry-run", "echo", "started").ok().out
    assert out.startswith("RANK") and "\n2 " in out and "started" not in out


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ("-H a:x", "'x' is not a whole number"),
        ("-H -oProxyCommand=x", "is not a host name"),
        ("-H a:1,b:1 -n 3", "the hosts take 2"),
        ("--hostfile /dev/null", "names no host"),
        ("--hostfile /etc/passwd", "line 1"),
        ("-H a:1 --keep-going", "does not work through mpirun"),
    ],
)
def test_bad_hosts(options, words):
    result = run("rankbind", "--dry-run", *options.split(), "true")
    assert result.status == 2 and words in result.err


def batch(options, command):
    """Runs the command as a batch script, and prints its output."""
    script = shlex.quote(f"{command}; echo $? >status")
    return f"""cd "$(mktemp -d)"; trap 'rm -r "$PWD"' EXIT
        sbatch {options} -o out -e err --wrap {script} >/dev/null || exit
        until [ -s status ]; do sleep 0.05; done
        cat out; cat err >&2; exit "$(<status)"
    """


@pytest.mark.parametrize("mpi", ["openmpi", "mpich"])
def test_an_allocation_of_two_nodes_hands_over_to_srun(slurm, mpi_hello, mpi):
    out = slurm(batch("-N2 -n4", f"rankbind -n 4 {mpi_hello(f'mpicc.{mpi}')}")).ok().out
    assert out.count("of 4: sum 6, 2 on node") == 4


def test_by_default_each_gpu_of_the_allocation_gets_a_rank(slurm, four_gpus):
    launch = f"rankbind --topology {four_gpus} probe"
    probes = slurm(batch("-N2 --ntasks-per-node=1 -c2 --gpus-per-node=2", launch)).probes()
    assert places(probes) == [("n1", "0"), ("n1", "1"), ("n2", "0"), ("n2", "1")]
    assert [one["env"]["CUDA_VISIBLE_DEVICES"] for one in probes] == ["0", "1"] * 2
    assert [one["cpus"] for one in probes] == [str(cpu) for cpu in CPUS[:2]] * 2


def test_words_arrive_intact_through_srun(slurm):
    assert_words_arrive(lambda line: slurm(f"salloc -Q -N2 sh -c {shlex.quote(line)}"), ["-n", "2"])


def test_a_batch_script_on_one_node_launches_its_own_ranks(slurm, mpi_hello):
    out = (
        slurm(batch("-N1 -c2", f"rankbind -n 2 {mpi_hello('mpicc.openmpi')}; rankbind probe"))
        .ok()
        .out
    )
    assert out.count("of 2: sum 1") == 2 and "SLURM_STEP_ID" not in out and '"PMI_FD"' in out


@pytest.mark.parametrize("gpus", ["--gpus-per-task=1", "--gpus-per-node=2"])
def test_srun_wraps(slurm, four_gpus, gpus):
    probes = slurm(f"srun -N2 -n4 {gpus} rankbind --topology {four_gpus} --strict probe").probes()
    assert [one["env"]["CUDA_VISIBLE_DEVICES"] for one in probes] == ["0", "1"] * 2
    assert [one["cpus"] for one in probes] == [str(cpu) for cpu in CPUS[:2]] * 2


def test_a_step_keeps_to_its_own_cpus(slurm, four_gpus):
    step = "srun -N1 -n1 -c1"
    (alone,) = slurm(f"{step} probe").probes()
    (wrapped,) = slurm(f"{step} rankbind --topology {four_gpus} probe").probes()
    assert wrapped["cpus"] == alone["cpus"] and alone["cpus"].isdigit()


def test_under_mpirun_in_an_allocation_mpirun_numbers_the_ranks(slurm):
    probes = slurm(batch("-N2 -n4", "mpirun.openmpi -np 4 rankbind probe")).probes()
    assert places(probes) == [("n1", "0"), ("n1", "1"), ("n2", "0"), ("n2", "1")]


def test_hybrid_mode_numbers_ranks_across_nodes(slurm):
    probes = slurm("srun -N2 -c2 --ntasks-per-node=1 rankbind -n 4 --torch probe").probes()
    assert places(probes) == [(host, str(rank)) for host in ("n1", "n2") for rank in range(4)]
    assert [one["env"]["RRUN_RANK"] for one in probes] == [str(rank) for rank in range(8)]
    names = ["RANKBIND_SIZE", "MASTER_ADDR", "MASTER_PORT"]
    (common,) = {tuple(one["env"][name] for name in names) for one in probes}
    assert common[:2] == ("8", "n1")


@pytest.mark.parametrize("mpi", ["openmpi", "mpich"])
def test_hybrid_mode_tells_an_mpi_program_what_to_use(slurm, mpi_hello, mpi):
    result = slurm(f"srun -N2 --ntasks-per-node=1 rankbind -n 2 {mpi_hello(f'mpicc.{mpi}')}")
    assert (result.status, result.out) == (2, "")
    plugin = "pmix" if mpi == "openmpi" else "pmi2"
    assert f"srun --mpi={plugin} --ntasks-per-node=2 rankbind PROGRAM" in result.err


def test_mpich_under_slurms_pmix_is_never_silently_alone(slurm, mpi_hello):
    hello = mpi_hello("mpicc.mpich")
    assert "may be a job of size 1" in slurm(f"srun -N2 --mpi=pmix rankbind env {hello}").err
    assert slurm(f"SLURM_MPI_TYPE=pmix salloc -Q -N2 rankbind -n 2 {hello}").out.count("of 2") == 2


def test_an_allocation_with_fewer_cpus_than_gpus_runs_and_warns(slurm, four_gpus):
    result = slurm(batch("-N2 --gpus-per-node=2", f"rankbind --topology {four_gpus} probe"))
    assert len(result.probes()) == 4 and "shares a CPU" in result.err
