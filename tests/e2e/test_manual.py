"""Runs the manual's commands, with their counts scaled down to the rigs' two CPUs."""

import re

import pytest
from harness import BUILD, ROOT, TORCHRUN, need_programs, run

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]

# CI's scripts run these, but for the fuzzer, the benchmark and conda's, which take too long.
BUILDING = ("scripts/", ".ci/", "cmake --preset", "pip ", "conda ")
# These need a server, or each other. test_dask.py has the first.
APART = ("mpirun -np 16 rankbind dask", "cmake --install", "export PKG_CONFIG_PATH", "cc ")

SET_UP = """
cd {directory}; mkdir -p data docs/examples; touch data/a train.py
cp {topology} node.xml; cp {root}/docs/examples/8-gpu-node.xml docs/examples
ln -sf /bin/true app; ln -sf /bin/true train; ln -sf /bin/true python; ln -sf {torchrun} .
echo true >jobs.txt; printf 'lr\\n0.1\\n' >runs.csv
printf 'hostA:1\\nhostB:1\\n' >hosts
export PATH=$PWD:$PATH RANKBIND_TOPOLOGY={topology} RANKBIND_LEASE_DIR=leases
set -o pipefail
"""


def shell_lines(page):
    blocks = re.findall(r"^```sh\n(.*?)^```", page.read_text(), re.MULTILINE | re.DOTALL)
    return "".join(blocks).splitlines()


def commands(page):
    for line in shell_lines(page):
        # test_frameworks.py has the recipes.
        if line and not line.startswith(BUILDING + APART) and " train_" not in line:
            line = re.sub(r"\s+# .*| \[[^]]*\]", "", line).replace("PROGRAM", "./app")
            yield re.sub(r"\b[48]\b(?!-)", "2", line).replace("4711 4712", "$$")


@pytest.mark.parametrize(
    "page", [page for page in PAGES if any(commands(page))], ids=lambda p: p.name
)
def test_commands_work(slurm, two_hosts, two_gpus, tmp_path, page):
    need_programs(TORCHRUN)
    set_up = SET_UP.format(directory=tmp_path, topology=two_gpus, root=ROOT, torchrun=TORCHRUN)
    for command in commands(page):
        rig = slurm if re.search(r"\b(srun|sbatch|salloc) ", command) else two_hosts
        result = rig(set_up + command)
        # An audit of processes that nothing bound may well fail them.
        verdict = " check" in command and result.status == 1 and "FAIL" in result.out
        assert result.status == 0 or verdict, f"{command}\n{result.out}{result.err}"


def test_installing_and_linking(tmp_path):
    lines = [line for line in shell_lines(ROOT / "docs/installing.md") if line.startswith(APART)]
    (tmp_path / "build").symlink_to(BUILD)
    (tmp_path / "app.c").symlink_to(ROOT / "tests/programs/c_api.c")
    env = {"HOME": str(tmp_path), "CONDA_PREFIX": str(tmp_path / "conda")}
    run("bash", "-ec", "\n".join(lines), env=env, cwd=tmp_path).ok()
    assert f"{tmp_path}/.local/lib" in run("ldd", tmp_path / "a.out").ok().out


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            titles = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", t).lower().replace(" ", "-") for t in titles]
