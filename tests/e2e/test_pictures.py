"""The pictures that `topo` and `plan` draw."""

import shlex
from collections import Counter
from xml.etree import ElementTree

import pytest
from harness import EXAMPLE, ROOT, need_programs, rankbind, run
from topologies import gpu, machine, rdma


def picture_in(text):
    return [line for line in text.splitlines() if line.startswith(("+-", "| "))]


def test_the_picture_puts_each_rank_on_its_cores_and_devices():
    lines = picture_in(
        rankbind("plan", "--topology", EXAMPLE, "-g", "3,0", "--cpus", "0-13").ok().out
    )
    assert [line.strip("|+- ") for line in lines[:7]] == [
        "socket 0",
        "NUMA 0, 256 GiB, CPUs 0-7,32-39",
        "cores  0 0 0 0 0 0 0 0",
        "PCIe   [GPU 2] [GPU 3: rank 0] [mlx5_1: rank 0]",
        "NUMA 1, 256 GiB, CPUs 8-15,40-47",
        "cores  1 1 1 1 1 1 x x",
        "PCIe   [GPU 0: rank 1] [GPU 1] [mlx5_0: rank 1]",
    ]


@pytest.mark.parametrize("command", ["topo", "plan -n 1000"])
def test_a_crowded_node_fits_80_columns(xml, command):
    devices = [*(gpu() for _ in range(16)), rdma("n" * 200)]
    out = rankbind(*command.split(), "--topology", xml(machine([[devices]], cores=200))).ok().out
    assert {len(line) for line in picture_in(out)} == {80}
    assert "".join(picture_in(out)).count("[GPU ") == 16 and "\x1b" not in out


@pytest.mark.parametrize(("env", "coloured"), [({}, True), ({"NO_COLOR": "1"}, False)])
def test_a_terminal_gets_colour_and_its_own_width(env, coloured):
    need_programs("script")
    command = f"stty cols 50; rankbind plan --topology {shlex.quote(str(EXAMPLE))}"
    out = run("script", "-qec", command, "/dev/null", env=env).ok().out
    assert ("\x1b[" in out) == coloured and len(picture_in(out)[0]) == 50


def test_names_stay_text_in_svg(xml, tmp_path):
    name = "</text><b>&amp;"
    path = tmp_path / "node.svg"
    rankbind("topo", "--topology", xml(machine([[[rdma(name)]]], cores=1)), "--svg", path).ok()
    assert name in [element.text for element in ElementTree.parse(path).iter()]


@pytest.mark.parametrize(
    ("cores", "caches", "rows"),
    [(16, 1, [16]), (16, 4, [16]), (21, 1, [11, 10]), (56, 1, [19, 19, 18]), (24, 3, [16, 8])],
)
def test_svg_rows_of_cores_are_even_and_keep_caches_whole(xml, tmp_path, cores, caches, rows):
    path = tmp_path / "node.svg"
    rankbind("topo", "--topology", xml(machine([[]], cores, caches=caches)), "--svg", path).ok()
    boxes = ElementTree.parse(path).findall(".//{*}rect[@rx='3']")
    assert list(Counter(box.get("y") for box in boxes).values()) == rows


def test_the_manuals_picture_is_what_plan_draws(tmp_path):
    rankbind("plan", "--topology", EXAMPLE, "--json", "--svg", tmp_path / "node.svg").json()
    assert (tmp_path / "node.svg").read_text() == (
        ROOT / "docs/examples/8-gpu-node.svg"
    ).read_text()


def test_a_picture_that_cannot_be_saved_is_an_error():
    result = rankbind("topo", "--svg", "/no/such/node.svg")
    assert (result.status, result.out) == (2, "") and "No such file" in result.err
