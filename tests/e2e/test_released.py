"""What each release stored, as it wrote it, still opens whole. Never edit tests/released."""

import json
import shutil

import pytest
from harness import CPUS, ROOT, need, python, rankbind


@pytest.fixture(params=sorted((ROOT / "tests/released").iterdir()), ids=lambda path: path.name)
def stored(request):
    return request.param


def test_a_journal_resumes_with_only_the_job_that_failed(stored, node):
    for name in ("jobs", "jobs.journal"):
        shutil.copy(stored / name, node.directory)
    (node.directory / "mended").touch()
    assert node.run("queue", "--resume", "jobs").ok().err == ""
    assert node.lines("ran") == ["b"]


def test_a_saved_plan_passes_its_own_launch_and_fails_another(stored, two_gpus):
    need(CPUS[:2] == [0, 1], "CPUs 0 and 1, which the plan names")
    check = ["check", "--json", "--topology", two_gpus, "--expected", stored / "plan.json"]
    for line in rankbind(*check, "-n", 2).ok().lines():
        assert {line["checks"][name]["status"] for name in ("gpu", "cpu", "network")} == {"pass"}
    assert rankbind(*check, "-g", "1,0").status == 1


def test_scheduler_settings_keep_every_value(stored):
    path = stored / "scheduler.json"
    script = f"from rankbind.scheduler import *; print(SchedulerConfig.load('{path}').to_json())"
    assert python(script).json().items() >= json.loads(path.read_text()).items()


def test_the_lines_of_a_check_merge(stored):
    summary = rankbind("check", "--merge", "--json", stored / "check.jsonl").json()
    assert (summary["ranks"], summary["findings"]) == (2, [])
