"""Helpers for jobs that other launchers start."""

import shlex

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


def batch(options, command):
    """Runs the command as a batch script, and prints its output."""
    script = shlex.quote(f"{command}; echo $? >status")
    return f"""cd "$(mktemp -d)"; trap 'rm -r "$PWD"' EXIT
        sbatch {options} -o out -e err --wrap {script} >/dev/null || exit
        until [ -s status ]; do sleep 0.05; done
        cat out; cat err >&2; exit "$(<status)"
    """
