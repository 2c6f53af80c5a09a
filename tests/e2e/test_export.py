"""Each form of `plan --export`, through the program that is meant to read it."""

import shlex

import pytest
from harness import CPUS, EXAMPLE, memory_of, need_programs, rankbind, run
from topologies import gpu, machine, rdma


def test_srun_binds_as_the_plan_says(slurm, xml):
    topology = xml(machine([[[gpu() for _ in range(4)]]], cores=2, cpu_ids=CPUS[:2]))
    exported = rankbind("plan", "--topology", topology, "-g", "3,1", "--export", "slurm").ok()
    assert exported.err == ""
    step = f"srun -l -N2 {exported.out.strip()} probe"
    probes = slurm(f"salloc -Q -N2 --exclusive --gpus-per-node=4 {step} | sort | cut -c4-")
    bindings = [
        (one["env"]["CUDA_VISIBLE_DEVICES"], one["cpus"], memory_of(one)[0])
        for one in probes.ok().lines()
    ]
    assert bindings == [("3", str(CPUS[1]), "prefer:0"), ("1", str(CPUS[0]), "prefer:0")] * 2


def test_masks_may_be_wider_than_a_word():
    out = rankbind("plan", "--topology", EXAMPLE, "-g", "0,5", "--export", "slurm").ok().out
    assert "mask_cpu:0xff000000ff00,0xff000000ff000000 --mem-bind=prefer,mask_mem:0x2,0x8 " in out


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ("--export slurm", "the NICs"),
        ("--export slurm --memory interleave", "the memory policy"),
        ("--export slurm --visible rotate", "the GPU masks"),
        ("--export slurm -n 1", "srun ignores --gpu-bind"),
        ("--export rankfile --no-smt", "hardware threads within a core; the GPUs"),
    ],
)
def test_what_a_form_cannot_carry_is_named(options, words):
    command = ["plan", "--topology", EXAMPLE, *options.split()]
    assert words in rankbind(*command).ok().err
    assert rankbind(*command, "--strict").status == 1


@pytest.fixture
def script(tmp_path):
    def export(topology, *options):
        path = tmp_path / "bind.sh"
        path.write_text(
            rankbind("plan", "--topology", topology, *options, "--export", "shell").ok().out
        )
        path.chmod(0o755)
        return path

    return export


def test_the_script_keeps_names_and_arguments_as_text(script, xml):
    name = "a'$(echo)`echo`;b"
    path = script(
        xml(machine([[[gpu("nvml0", NVIDIAUUID="GPU-aa"), rdma(name)]]], 1, cpu_ids=CPUS[-1:]))
    )
    (probe,) = run("mpiexec.hydra", "-np", "1", path, "probe", "-x", "a b", "$HOME").probes()
    assert (probe["cpus"], probe["arguments"]) == (str(CPUS[-1]), ["-x", "a b", "$HOME"])
    assert probe["env"]["UCX_NET_DEVICES"] == f"{name}:1,lo"
    assert probe["env"]["CUDA_VISIBLE_DEVICES"] == "0", "a UUID would hold on one node only"
    need_programs("shellcheck")
    run("shellcheck", "--severity=warning", path).ok()


@pytest.mark.parametrize(
    ("variables", "words"),
    [
        ("", "no launcher gave this process a local rank"),
        ("SLURM_LOCALID=8", "the plan has no local rank 8"),
        ("SLURM_LOCALID=1 CUDA_VISIBLE_DEVICES=0", "the plan needs GPU 1"),
        ("SLURM_LOCALID=1 CUDA_VISIBLE_DEVICES=", "the plan needs GPU 1"),
    ],
)
def test_the_script_stops_where_the_plan_does_not_fit(script, variables, words):
    result = run("env", *shlex.split(variables), script(EXAMPLE), "echo", "started")
    assert (result.status, result.out) == (125, "") and words in result.err


def test_the_script_reads_its_cpus_back(script, xml):
    path = script(xml(machine([[]], cores=2, cpu_ids=[CPUS[0], 8000])))
    result = run(path, "echo", "started", env={"SLURM_LOCALID": "0"})
    assert (result.status, result.out) == (125, "") and f"but got {CPUS[0]};" in result.err


def test_the_planning_shells_settings_do_not_drop_the_scripts_defaults():
    env = {"UCX_NET_DEVICES": "eth0", "OMP_NUM_THREADS": "7"}
    text = rankbind("plan", "--topology", EXAMPLE, "--export", "shell", env=env).ok().out
    assert "UCX_NET_DEVICES=mlx5_0:1" in text and "OMP_NUM_THREADS=4" in text


def test_a_rotated_mask_from_the_script_passes_check(script, two_gpus):
    command = [script(two_gpus, "--visible", "rotate"), "rankbind", "check", "--topology", two_gpus]
    assert "FAIL" not in run("mpiexec.hydra", "-np", 2, *command).ok().out
