"""Several programs in one job, and ranks without a GPU."""

import pytest
from harness import BUILD, CPUS, rankbind


def test_each_program_has_its_own_ranks_and_variables():
    first = ["-n", 1, "-genv", "TEST_ALL", "x", "-x", "TEST_OWN=a", "probe", "a"]
    probes = rankbind(
        *first, ":", "-np", 2, "probe", "b", ":", "-x", "TEST_OWN=c", "-n1", "probe"
    ).probes()
    assert [one["arguments"] for one in probes] == [["a"], ["b"], ["b"], []]
    assert [one["env"].get("TEST_OWN") for one in probes] == ["a", None, None, "c"]
    assert {(one["env"]["TEST_ALL"], one["env"]["RANKBIND_SIZE"]) for one in probes} == {("x", "4")}


@pytest.mark.parametrize(
    ("before", "arguments"),
    [
        ([], ["-d", ":", "-f", "2"]),
        ([], [":", "word", "-n", "2", ":"]),
        ([], [":", "-x", "-n", "2"]),
        (["--"], [":", "-n", "2", "probe"]),
    ],
)
def test_any_other_colon_is_an_argument(before, arguments):
    (probe,) = rankbind("-n", 1, *before, "probe", *arguments).probes()
    assert probe["arguments"] == arguments


def test_a_launcher_keeps_its_own_colons():
    line = ["mpiexec.hydra", "-n", 1, "probe", ":", "-n", 2, "probe"]
    assert [one["env"]["RANKBIND_SIZE"] for one in rankbind("-n", 1, *line).probes()] == ["1"] * 3


def test_a_rank_without_a_gpu_has_cores_of_its_own(two_gpus):
    line = ["--topology", two_gpus, "--strict", "-n", 1, "--gpus-per-rank", 0]
    probes = rankbind(*line, "probe", ":", "-n", 1, "probe").probes()
    shares = [(one["env"]["CUDA_VISIBLE_DEVICES"], one["cpus"]) for one in probes]
    assert shares == [("", str(CPUS[1])), ("0", str(CPUS[0]))]
    rankbind(*line, "rankbind", "check", ":", "-n", 1, "rankbind", "check").ok()


def test_programs_take_gpus_in_turn_within_their_own_masks(four_gpus):
    parts = ["-n 1 --gpus-per-rank 2", "-n 1 -x CUDA_VISIBLE_DEVICES=3", "-n 1"]
    words = " probe : ".join(parts).split()
    probes = rankbind("--topology", four_gpus, *words, "probe").probes()
    assert [one["env"]["CUDA_VISIBLE_DEVICES"] for one in probes] == ["0,1", "3", "2"]


def test_a_relative_program_is_found_in_its_working_directory(tmp_path):
    (tmp_path / "work").mkdir()
    (tmp_path / "work/here").symlink_to("/bin/pwd")
    line = ["-n", 1, "--wdir", "work", "./here", ":", "-n", 1, "pwd"]
    out = rankbind(*line, cwd=tmp_path, env={"PATH": f"{BUILD}/bin:/bin"}).ok().out
    assert sorted(out.split()) == [str(tmp_path.resolve()), str(tmp_path.resolve() / "work")]
