"""Bad input gets one message that names the cause, status 2, and no rank."""

import pytest
from harness import EXAMPLE, rankbind
from topologies import example_node, machine


def assert_refused(result, words):
    assert (result.status, result.out) == (2, "")
    assert result.err.startswith("rankbind: ") and result.err.count("\n") == 1
    assert words in result.err


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ("--bind-too cpu", "unknown option '--bind-too'; did you mean '--bind-to'?"),
        ("-gpus 0", "did you mean '--gpus'?"),
        ("--frobnicate", "unknown option '--frobnicate'"),
        ("--map-by node", "'rankbind [options] mpirun --map-by ... PROGRAM'"),
        ("-genvall", "-genvall is mpirun's option"),
        ("-npernode 2", "-npernode is mpirun's option"),
        ("-tag-output", "(ours is --tag-output)"),
        ("--ppn 2 -n 3", "-n asks for 3 ranks, but the hosts take 2"),
        ("--wdir /nowhere", "'/nowhere' is not a directory"),
        ("--no-rrun -d /tmp", "--no-rrun cannot be combined"),
        ("--gpus-per-rank 0 -g 0", "--gpus-per-rank 0 uses none"),
        ("true : -n 1", "each of several programs needs its -n"),
        ("-n 1 true : -n 1 --strict", "--strict applies to all the programs"),
        ("-n 1 true : -n x", "after ':': -n: 'x' is not a whole number"),
        ("--reserve -n 1 true : -n 1", "--reserve is for one program"),
        ("--wired-b pmi", "unknown option '--wired-b'; see"),
        ("--cores splt", "--cores: 'splt' is not one of split, per-gpu, shared, socket"),
        ("--strict=no", "--strict takes no value"),
        ("-n 0", "rankbind: -n: '0' is not a whole number of at least 1"),
        ("-n -1", "'-1' is not a whole number"),
        ("-n 1 -n 2", "-n is given twice"),
        ("-n 99999999", "from 1 to 65536 ranks"),
        ("-g 9", "GPU 9 does not exist; this node has GPUs 0-1 (see 'rankbind topo')"),
        ("-g 0,,1", "has an empty entry"),
        ("-g 1-0", "is not a list"),
        ("-g 0,0", "GPU 0 is named twice"),
        ("-g one", "'one' is not a GPU id"),
        ("-g 0 -x CUDA_VISIBLE_DEVICES=1", "GPU 0 is hidden by CUDA_VISIBLE_DEVICES='1'"),
        ("--gpus-per-rank 3", "each rank needs 3 GPUs, but the job has 2"),
        ("--cpus 0-x", "--cpus: '0-x' is not a list"),
        ("--cpus 9999", "CPUs 9999 do not exist"),
        ("--cores-per-rank 2", "cannot fit"),
        ("--nics ib*", "no NIC matches 'ib*'"),
        ("--bind-to none --bind-to cpu", "'none' cannot be combined"),
        ("--bind-to core", "say 'cpu'"),
        ("--cores per-gpu --cores-per-rank 2", "a rank's share is 1 core"),
        ("-x =1", "neither VAR=value"),
        ("--timeout soon", "'soon' is not a time"),
        ("--slurm", "--slurm needs a task that srun started"),
    ],
)
def test_options(two_gpus, options, words):
    assert_refused(rankbind("--topology", two_gpus, *options.split(), "echo", "started"), words)


@pytest.mark.parametrize(
    ("arguments", "words"),
    [([], "no program"), (["-n"], "-n needs a value"), (["plan", "x"], "unexpected argument 'x'")],
)
def test_missing_or_stray_words(arguments, words):
    assert_refused(rankbind(*arguments), words)


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("", "it is empty"),
        (example_node()[:5000], "it is truncated at line"),
        (example_node().replace('"2.0"', '"9.0"'), "version 9.0, is too new"),
        ("<html/>", "it is not hwloc XML"),
        ('{"gpus": []}', "not valid XML at line 1"),
        ('<topology version="2.0"/>', "is unusable"),
        ("<topology>" + "<object>" * 1000, "nest deeper"),
        (machine([[]], cores=1, cpu_ids=[8000]), "has CPUs 8000, which this machine lacks"),
    ],
    ids=lambda value: value[-20:],
)
def test_topology_files(xml, text, words):
    assert_refused(rankbind("--topology", xml(text), "echo", "started"), words)


@pytest.mark.parametrize(
    ("path", "words"),
    [("/no/such.xml", "No such file"), ("/", "Is a directory"), ("/dev/zero", "larger than")],
)
def test_unreadable_topology_files(path, words):
    assert_refused(rankbind("topo", "--topology", path), words)


def test_a_users_text_cannot_break_the_message():
    assert_refused(rankbind("plan", "--topology", EXAMPLE, "-g", "a\nb\x1b[2J"), r"a\x0ab\x1b[2J")


def test_the_output_of_topo_is_no_expectation(two_gpus, tmp_path):
    saved = tmp_path / "topo.json"
    saved.write_text(rankbind("topo", "--json", "--topology", two_gpus).ok().out)
    assert_refused(rankbind("check", "--expected", saved), "save 'rankbind plan --json' instead")


def test_a_script_that_cannot_start_is_told_why(tmp_path):
    script = tmp_path / "train.sh"
    script.write_bytes(b"#!/bin/sh\r\ntrue\r\n")
    assert "put its interpreter first" in rankbind("-n", 1, "train.sh", cwd=tmp_path).err
    script.chmod(0o755)
    assert "ends in a carriage return" in rankbind("-n", 1, script).err


def test_help_for_a_command():
    assert rankbind("help", "plan").ok().out == rankbind("plan", "--help").ok().out
