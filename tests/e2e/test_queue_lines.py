"""Job lines as people type them, and what jobs leave behind."""

import os
import resource
import signal
import time

import pytest
from harness import need, run
from jobs import status_field, wait_until

TRAIN = "sleep 0.4; echo trained >>ran; exit 3"


@pytest.mark.parametrize(
    "line",
    [
        "sh train &> log",
        "sh train &>>log",
        "sh train >& log",
        "sh train & # in the background",
        "(sh train &)",
        "{ sh train & } >log 2>&1",
        "nohup sh train >log & disown",
        "sh train & exit 0",
        "if true; then sh train & fi",
        "setsid sh train",
        "env A=1 setsid -f sh train",
        "sh train & 2>&1",
        "setsid -f sh train &",
        "set -o pipefail; sh train |& cat",
        "[[ -e train ]] && source ./train",
    ],
)
def test_the_work_is_waited_for_and_its_status_counts(node, line):
    node.write("train", [TRAIN])
    assert node.run("queue", node.write("jobs", [line])).status == 1
    assert node.lines("ran") == ["trained"] and node.records()[0]["status"] == 3


@pytest.mark.parametrize(
    ("lines", "words"),
    [
        (["for i in 1 2; do sh train & done"], "line 2: its loop"),
        (["bash -lc 'sh train &'"], "ends in the background"),
        (["if true; then a & else b & fi"], "its branches"),
        (["timeout -k 1 10 sh -c 'sh train &'"], "ends in the background"),
        (["train \\ ", "test"], "line 2 has a blank after"),
        (["screen -dmS run sh train"], "with screen"),
        (["train \\", "# --old 1 \\", "--new 2"], "line 3 is a comment within"),
        (["train \\"], "no line follows"),
    ],
)
def test_a_line_that_cannot_be_trusted_stops_the_file_before_it_starts(node, lines, words):
    result = node.run("queue", node.write("jobs", ["touch ran", *lines]))
    assert result.status == 2 and words in result.err and not (node.directory / "ran").exists()


BASH_ONLY = [
    "cat <(echo a) <<<b -",
    "for i in {1..3} {a,b}; do echo $i; done",
    "a=(x y); a+=(z); echo ${a[2]}",
    'v=a.txt; echo "${v/txt/csv}" ${v:2} ${v^^}',
    "echo $((2**5)) $(echo $'a\\tb')",
    "((1 < 2)) && [ a == a ] && echo yes",
    "echo ${RANDOM:+set}",
    "echo $[1+2]",
]
AS_IN_DASH = [
    r"echo 'a\tb'",
    "echo -e a",
    "echo '&> [[ {1..3} ${a/b/c}' \"{a,b} <(\" \\&\\>",
    "echo a & >/dev/null wait; v=abc; echo ${v:-x} ${v%c} ${#v} 2>&1",
    "echo {a,b}",
    "RANDOM=5; echo $RANDOM",
]


@pytest.mark.parametrize(("shell", "lines"), [("bash", BASH_ONLY), ("sh", AS_IN_DASH)])
def test_a_line_means_what_its_own_shell_says(node, shell, lines):
    result = node.run("queue", node.write("jobs", lines)).ok()
    assert ("line 5: sh passes '{a,b}' on" in result.err) == (shell == "sh")
    for record in node.records():
        expected = run(shell, "-c", lines[record["job"] - 1]).ok().out
        assert (node.directory / record["log"]).read_text() == expected


def test_a_continued_line_is_one_job(node):
    text = "echo a \\\r\n  b\\ \r\n c >>ran\n"
    text += "# a comment \\\necho d \\\\ >>ran # \\\necho >>ran e\\\\\n"
    (node.directory / "jobs").write_text(text)
    node.run("queue", "-g", 0, "jobs").ok()
    assert node.lines("ran") == ["a b c", "d \\", "e\\"]


@pytest.mark.parametrize(
    ("values", "words"),
    [
        (["a", "", "b"], "line 2 is blank"),
        (["#fff"], "line 1 starts with '#'"),
        (["a", " b\\"], "line 2 loses"),
        (["a\\", "b", ""], ""),
    ],
)
def test_values_are_changed_only_with_a_word_and_never_if_verbatim(node, values, words):
    queue = [
        "queue",
        "-g",
        0,
        "--no-journal",
        "--template",
        "printf '%s\\n' {} >>ran",
        node.write("jobs", values),
    ]
    result = node.run(*queue, "--verbatim").ok()
    assert node.lines("ran") == values and result.err == ""
    error = node.run(*queue).ok().err
    assert (words in error and "--verbatim" in error) if words else error == ""


def test_doubled_braces_are_literal(node):
    node.run("queue", node.write("jobs", ["echo {{gpu}} '{{#}}' {gpu} {{other}} >ran"])).ok()
    assert node.lines("ran") == ["{gpu} {#} 0 {{other}}"]


@pytest.mark.parametrize("line", ["sh train >out && echo done", "setsid env -i sh train & wait"])
@pytest.mark.parametrize("by_signal", [False, True])
def test_a_job_behind_a_shell_gets_its_grace(node, line, by_signal):
    node.write(
        "train", ['trap "sleep 0.6; echo saved >ran; exit" TERM; echo >up; sleep 600 & wait']
    )
    options = [] if by_signal else ["--timeout", 0.5]
    with node.start("queue", *options, node.write("jobs", [line])) as job:
        wait_until(lambda: node.lines("up"))
        if by_signal:
            job.process.terminate()
        job.finish()
    assert node.lines("ran") == ["saved"] and not node.records()[0]["succeeded"]


DAEMON = (
    "(setsid env -i sh -c 'echo $$ >{}; exec sleep 600' &); until [ -s {} ]; do sleep 0.01; done"
)


def test_a_daemon_ends_with_its_own_job_and_not_with_another(node):
    alive = "kill -0 $(cat {})".format
    jobs = [
        f"{DAEMON.format('kept', 'kept')}; until [ -e go ]; do sleep 0.01; done; {alive('kept')}",
        f"until [ -s kept ]; do sleep 0.01; done; {DAEMON.format('left', 'left')}",
        f"! {alive('left')} && touch go",
    ]
    result = node.run("queue", "--timeout", 20, node.write("jobs", jobs)).ok()
    assert "job 2 left processes" in result.err and "job 1 left processes" in result.err
    assert "2 jobs that succeeded left processes" in result.out
    report = node.run("queue", "--status", "--json", "jobs").json()
    assert [job["left_processes"] for job in report["jobs"]] == [True, True, False]


def test_a_nested_queue_has_its_own_variables_and_its_jobs_gpu(node):
    node.write(
        "inner", ['echo "$RANKBIND_JOB ${RANKBIND_VALUE-none} $CUDA_VISIBLE_DEVICES" >>ran'] * 2
    )
    node.run(
        "queue",
        "-g",
        1,
        "--template",
        "rankbind queue {}",
        node.write("jobs", ["inner"]),
        timeout=30,
    ).ok()
    assert node.lines("ran") == ["1 none 1", "2 none 1"]


@pytest.mark.long
def test_ctrl_z_stops_everything_and_its_time_does_not_count(node):
    stubborn = "trap '' TSTP; echo $$ >pid; until [ -e go ]; do sleep 0.01; done"
    jobs = [stubborn, *["echo >>ran; sleep 0.01"] * 150]
    with node.start("queue", "--timeout", 1.5, node.write("jobs", jobs)) as job:
        wait_until(lambda: node.lines("pid") and node.lines("ran"))
        job.process.send_signal(signal.SIGTSTP)
        wait_until(lambda: status_field(node.lines("pid")[0], "State").startswith("T"))
        count = len(node.lines("ran"))
        time.sleep(1.6)
        assert len(node.lines("ran")) == count < 150
        node.write("go", [])
        job.process.send_signal(signal.SIGCONT)
        assert job.finish()[0] == 0


def test_a_log_at_the_size_limit_stops_the_queue(node):
    node.write("jobs", ["head -c 9000 /dev/zero; true", *["true"] * 5])
    result = node.run(
        "queue",
        "-g",
        0,
        "jobs",
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (5000, 5000)),
    )
    assert result.status == 125 and "limit on a file's size" in result.err
    assert [record["succeeded"] for record in node.records()] == [False]


def test_a_full_disk_under_the_logs_stops_the_queue(node):
    need(os.geteuid() == 0, "root, for a mount")
    node.write("jobs", ["head -c 99000 /dev/zero; true", *["true"] * 5])
    script = "mkdir jobs.logs; mount -t tmpfs -o size=16k none jobs.logs; rankbind queue -g 0 jobs"
    result = run("unshare", "-m", "sh", "-c", script, env=node.env, cwd=node.directory)
    assert result.status == 125 and "the disk is full" in result.err and len(node.records()) == 1


@pytest.mark.native
def test_a_pid_namespace_with_the_hosts_proc(node):
    need(os.geteuid() == 0, "root, for a namespace")
    node.write("jobs", [DAEMON.format("left", "left"), "! kill -0 $(cat left)"])
    for command in (["queue", "-g", 0, "jobs"], ["-n", 2, "sh", "-c", "setsid sleep 600 & true"]):
        inside = ["unshare", "-pf", "--kill-child", "rankbind", *command]
        result = run(*inside, env=node.env, cwd=node.directory, timeout=20).ok()
        assert "running" in result.err
