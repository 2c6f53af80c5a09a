"""Runs the manual's commands, with their counts scaled down to the rigs' two CPUs."""

import re

import pytest
from harness import ROOT

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]

# These are run by CI's scripts, or by the test named.
ELSEWHERE = (
    *("scripts/", ".ci/", "cmake ", "pip ", "conda "),
    *("export PKG_CONFIG_PATH", "cc "),  # test_install.py
    "torchrun ",  # test_mpi.py
    "mpirun -np 16 rankbind dask",  # test_dask.py
)

SET_UP = """
cd {directory}; mkdir -p data docs/examples; touch data/a train.py
cp {topology} node.xml; cp {root}/docs/examples/8-gpu-node.xml docs/examples
ln -sf /bin/true app; ln -sf /bin/true train; ln -sf /bin/true python
echo true >jobs.txt; printf 'hostA:1\\nhostB:1\\n' >hosts
export PATH=$PWD:$PATH RANKBIND_TOPOLOGY={topology} RANKBIND_LEASE_DIR=leases
set -o pipefail
"""


def commands(page):
    blocks = re.findall(r"^```sh\n(.*?)^```", page.read_text(), re.MULTILINE | re.DOTALL)
    for line in "".join(blocks).splitlines():
        if line and not line.startswith(ELSEWHERE):
            line = re.sub(r"\s+# .*| \[[^]]*\]", "", line).replace("PROGRAM", "./app")
            yield re.sub(r"\b[48]\b(?!-)", "2", line).replace("4711 4712", "$$")


@pytest.mark.parametrize(
    "page", [page for page in PAGES if any(commands(page))], ids=lambda p: p.name
)
def test_commands_work(slurm, two_hosts, two_gpus, tmp_path, page):
    set_up = SET_UP.format(directory=tmp_path, topology=two_gpus, root=ROOT)
    for command in commands(page):
        rig = slurm if re.search(r"\b(srun|sbatch|salloc) ", command) else two_hosts
        result = rig(set_up + command)
        # An audit of processes that nothing bound may well fail them.
        verdict = " check" in command and result.status == 1 and "FAIL" in result.out
        assert result.status == 0 or verdict, f"{command}\n{result.out}{result.err}"


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            titles = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", t).lower().replace(" ", "-") for t in titles]
