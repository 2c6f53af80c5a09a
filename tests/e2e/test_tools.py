"""OpenMP's places, spare cores, prefixes, MPS, and the report on a job that hangs."""

import json
import os
import re
import signal
import subprocess
from pathlib import Path

import psutil
import pytest
from harness import CPUS, ENVIRONMENT, ROOT, SILENCE, rankbind, run
from jobs import wait_until
from topologies import gpu, machine


def test_spare_cores_on_the_kernel(vm):
    probes = vm("rankbind -g 0,3 --spare-cores 1/numa probe").probes()
    assert [probe["cpus"] for probe in probes] == ["14-15", "2-3"]


@pytest.mark.parametrize(
    "runtime", ["", f"LD_LIBRARY_PATH={ROOT}/build/torch/lib"], ids=["gcc", "llvm"]
)
@pytest.mark.parametrize(
    ("places", "expected"), [("cores", ["12-13", "14-15"]), ("threads", ["12", "13", "14", "15"])]
)
def test_real_openmp_threads_are_pinned(vm, runtime, places, expected):
    shown = f"{runtime} OMP_DISPLAY_AFFINITY=true OMP_AFFINITY_FORMAT=on=%A openmp_threads"
    result = vm(f"KMP_AFFINITY=norespect rankbind -n 1 --omp-places {places} env {shown}").ok()
    found = re.findall(r"on=(\S+)", result.out + result.err)
    assert sorted(one.replace(",", "-") for one in found) == expected
    assert vm(f"rankbind check -n 4 --strict --omp-places {places}").status == 0


def test_a_prefix_gets_the_ranks_numbers_after_binding(two_gpus):
    tool = """sh -c 'echo "$0" $(taskset -cp $$ | sed s/.*://) >&2; exec "$@"'"""
    prefix = tool + " '{host} {rank}/{local_rank} %q{A}'"
    for launcher in ([], ["mpiexec.hydra", "-n", 2]):
        options = ["--topology", two_gpus, "--prefix", prefix, "--prefix-ranks", "1"]
        result = run(*launcher, "rankbind", *options, "probe", "{rank}", "a b")
        assert [probe["arguments"] for probe in result.probes()] == [["{rank}", "a b"]] * 2
        assert result.err == f"{os.uname().nodename} 1/1 %q{{A}} {CPUS[1]}\n"


@pytest.mark.parametrize(
    ("options", "status", "words"),
    [
        (["--prefix", "no-such-tool x"], 127, "'no-such-tool' not found"),
        (["--prefix", "env 'a"], 2, "not closed"),
        (["--prefix", "env >log"], 2, "is for a shell"),
        (["--prefix", "env", "--prefix-ranks", "2"], 2, "the job has 2 ranks"),
        (["--prefix-ranks", "0"], 2, "needs --prefix"),
        (["--mps"], 2, "nvidia-cuda-mps-control"),
        (["--mps", "--mpi", "mpirun"], 2, "start the node's ranks itself"),
    ],
)
def test_refusals(two_gpus, options, status, words):
    result = rankbind("--topology", two_gpus, *options, "echo", "ran")
    assert (result.status, result.out) == (status, "") and words in result.err


@pytest.fixture
def mps(tmp_path, xml):
    gpus = [gpu(f"nvml{i}", NVIDIAUUID=f"GPU-{i}a") for i in range(2)]
    return {
        "RANKBIND_TOPOLOGY": str(xml(machine([[gpus]], cores=2, cpu_ids=CPUS[:2]))),
        "PATH": f"{ROOT}/tests/stand_ins:{ENVIRONMENT['PATH']}",
        "MPS_STAND_IN_LOG": str(tmp_path / "log"),
    }


def assert_stopped(log):
    wait_until(lambda: "quit" in log.read_text())
    _, pid, _, pipes = log.read_text().splitlines()[0].split()
    wait_until(lambda: not Path(pipes).parent.exists())
    wait_until(
        lambda: not psutil.pid_exists(int(pid)) or psutil.Process(int(pid)).status() == "zombie"
    )


def test_mps_serves_the_ranks_gpus_from_a_private_directory(mps):
    script = "p=$CUDA_MPS_PIPE_DIRECTORY; echo $CUDA_VISIBLE_DEVICES $p $(stat -c %a $p/..)"
    result = rankbind("--mps", "-g", 1, "-n", 2, "sh", "-c", script, env=mps).ok()
    start, stop = Path(mps["MPS_STAND_IN_LOG"]).read_text().splitlines()
    assert result.out.splitlines() == [f"GPU-1a {start.split()[3]} 700"] * 2 and result.err == ""
    assert (start.split()[2], stop) == ("GPU-1a", "quit")

    failed = rankbind("--mps", "echo", env=mps | {"MPS_STAND_IN_FAULT": "no driver"})
    assert (failed.status, failed.out) == (125, "") and "no driver" in failed.err


@pytest.mark.parametrize("how", ["term", "kill", "kill both"])
def test_mps_stops_however_the_job_ends(mps, how):
    command = ["rankbind", "--mps", "-n", "4", "sh", "-c", "echo up; sleep 60"]
    with subprocess.Popen(command, env=ENVIRONMENT | mps, stdout=subprocess.PIPE) as job:
        job.stdout.readline()
        for process in psutil.Process(job.pid).children() if how == "kill both" else []:
            process.kill()
        job.send_signal(signal.SIGTERM if how == "term" else signal.SIGKILL)
    assert_stopped(Path(mps["MPS_STAND_IN_LOG"]))


MIXED = "case $RANKBIND_RANK in 0) exit;; 2) while :; do :; done;; *) exec sleep 60;; esac"


def test_a_timeout_says_what_each_rank_did():
    result = rankbind("-n", 4, "--cores", "shared", "--timeout", 1, "sh", "-c", MIXED)
    assert result.status == 124
    lines = result.err.splitlines()[1:]
    assert re.search(r"rank 2 \(pid \d+\): running, \d+% CPU, .* not reached MPI_Init", lines[0])
    assert "rank 0: ended" in lines[1] and "ranks 1,3: blocked" in lines[2] and len(lines) == 3


def test_the_first_wrapped_rank_to_time_out_reports_for_its_node():
    script = MIXED.replace("exit", "exec sleep 60")
    late = f"[ $PMI_RANK = 0 ] || sleep 0.5; exec rankbind --timeout 1 sh -c '{script}'"
    first_report = run("mpiexec.hydra", "-n", 3, "sh", "-c", late).err.split("timed out")[1]
    assert re.search(r"rank 2 \(pid \d+\): running.*\n.*ranks 0-1: blocked", first_report)


STRAGGLER = """
#include <mpi.h>
#include <stdio.h>
#include <unistd.h>
int main(void) {
  int rank;
  MPI_Init(0, 0);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  if (rank == 1) puts("stuck"), fflush(stdout), pause();
  return MPI_Finalize();
}
"""


@pytest.mark.parametrize(
    ("compiler", "others"), [("mpicc.openmpi", "in-finalize"), ("mpicc.mpich", "at-barrier")]
)
def test_status_finds_the_rank_that_holds_the_others_up(tmp_path, compiler, others):
    run(compiler, "-xc", "-", "-o", tmp_path / "app", stdin=STRAGGLER).ok()
    command = ["rankbind", "-n", "3", "--cores", "shared", tmp_path / "app"]
    with subprocess.Popen(command, env=ENVIRONMENT, stdin=SILENCE, stdout=subprocess.PIPE) as job:
        try:
            job.stdout.readline()

            def stages():
                (found,) = json.loads(rankbind("status", "--json", job.pid).ok().out)["jobs"]
                return [rank["mpi"] for rank in found["ranks"]]

            wait_until(lambda: stages() == [others, "running", others])
            odd = rankbind("status", job.pid).out.splitlines()[1]
            assert re.match(r"  rank 1 \(pid \d+\): blocked.* has not reached MPI_Finalize", odd)
            assert job.poll() is None
        finally:
            job.terminate()
