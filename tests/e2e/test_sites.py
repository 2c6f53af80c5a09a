"""The manual's settings for real sites, against those sites' published tables on made-up nodes."""

import json
import re

import pytest
from harness import ROOT, rankbind
from topologies import gpu, machine, slingshot

SETTINGS = dict(
    re.findall(
        r"^## (\w+)[^\n]*\n(?:(?!^## ).)*?^```toml\n(.*?)^```",
        (ROOT / "docs/sites.md").read_text(),
        re.M | re.S,
    )
)


def amd(*ids):
    return [gpu(f"rsmi{i}", vendor="1002", pci_class="0380") for i in ids]


def lumi():
    pairs = [(4, 2), (2, 1), (6, 3), (0, 0)]
    nodes = [[[*amd(first, first + 1), slingshot(f"hsi{nic}")]] for first, nic in pairs]
    return machine(nodes, cores=16, threads=2, caches=2)


def reversed_gpus(cores, nics):
    nodes = [
        [[gpu(f"nvml{3 - node}"), *([slingshot(f"hsi{nics[node]}")] if node in nics else [])]]
        for node in range(4)
    ]
    return machine(nodes, cores=cores, threads=2)


def aurora():
    def socket(first):
        names = [f"ze{2 * card} ze{2 * card + 1}" for card in range(3 * first, 3 * first + 3)]
        cards = [[gpu(name, vendor="8086", pci_class="0380")] for name in names]
        return cards + [[slingshot(f"hsi{4 * first + nic}")] for nic in range(4)]

    return machine([socket(0), socket(1)], cores=52, threads=2, sockets=2)


@pytest.fixture
def planned(xml, tmp_path):
    def plan(site, node, *options, **env):
        (tmp_path / "site.toml").write_text(SETTINGS.get(site, ""))
        env["RANKBIND_CONFIG"] = str(tmp_path / "site.toml")
        return rankbind("plan", "--json", "--topology", xml(node), *options, env=env).json()

    return plan


def column(plan, key):
    assert plan["warnings"] == []
    return [rank[key] if key in rank else rank["env"].get(key) for rank in plan["ranks"]]


def test_lumi_and_frontier(planned):
    plan = planned("LUMI", lumi())
    table = "49-55 57-63 17-23 25-31 1-7 9-15 33-39 41-47"
    assert column(plan, "cpus") == table.split()
    assert column(plan, "ROCR_VISIBLE_DEVICES") == list("01234567")
    assert column(plan, "numa_nodes") == [[node] for node in (3, 3, 1, 1, 0, 0, 2, 2)]
    assert set(column(plan, "MPICH_OFI_NIC_MAPPING")) == {"0:0-1;1:2-3;2:4-5;3:6-7"}
    assert set(column(plan, "MPICH_OFI_NIC_POLICY")) == {"USER"}


def test_cores_that_slurm_withheld_count_as_spared(planned):
    given = ",".join(f"{first + 1}-{first + 7}" for first in range(0, 64, 8))
    assert column(planned("LUMI", lumi(), "--cpus", given), "cpus") == column(
        planned("LUMI", lumi()), "cpus"
    )


def test_polaris(planned):
    plan = planned("Polaris", reversed_gpus(8, {0: 0, 2: 1}))
    assert column(plan, "CUDA_VISIBLE_DEVICES") == list("0123")
    assert column(plan, "cpus") == ["24-31", "16-23", "8-15", "0-7"]
    assert [column(plan, "nics")[gpu] for gpu in (1, 3)] == [["hsi1"], ["hsi0"]]


def test_perlmutter(planned):
    plan = planned("Polaris", reversed_gpus(16, {node: 3 - node for node in range(4)}))
    assert column(plan, "cpus") == ["48-63", "32-47", "16-31", "0-15"]
    assert column(plan, "MPICH_OFI_NIC_MAPPING")[0] == "0:0;1:1;2:2;3:3"


TWELVE = "1-8:9-16:17-24:25-32:33-40:41-48:53-60:61-68:69-76:77-84:85-92:93-100"
SIX = "1-16:17-32:33-48:53-68:69-84:85-100"


@pytest.mark.parametrize(
    ("hierarchy", "options", "cpus", "masks"),
    [
        ("COMPOSITE", "-n 12", TWELVE, [f"{rank // 2}.{rank % 2}" for rank in range(12)]),
        ("COMPOSITE", "--tiles", TWELVE, [f"{rank // 2}.{rank % 2}" for rank in range(12)]),
        ("COMPOSITE", "-n 6", SIX, list("012345")),
        ("FLAT", "", TWELVE, [str(rank) for rank in range(12)]),
        ("FLAT", "--gpus-per-rank 2", SIX, [f"{2 * card},{2 * card + 1}" for card in range(6)]),
    ],
)
def test_aurora(planned, tmp_path, hierarchy, options, cpus, masks):
    plan = planned("Aurora", aurora(), *options.split(), ZE_FLAT_DEVICE_HIERARCHY=hierarchy)
    (tmp_path / "plan.json").write_text(json.dumps(plan))
    again = planned(
        "", aurora(), "--plan", tmp_path / "plan.json", ZE_FLAT_DEVICE_HIERARCHY=hierarchy
    )
    for one in (plan, again):
        assert ":".join(column(one, "cpus")) == cpus and column(one, "ZE_AFFINITY_MASK") == masks
        assert set(column(one, "ZE_FLAT_DEVICE_HIERARCHY")) == {hierarchy}
        assert set(column(one, "ZE_ENABLE_PCI_ID_DEVICE_ORDER")) == {"1"}


@pytest.mark.parametrize(
    ("options", "env", "words"),
    [
        ("", {"MPICH_OFI_NIC_POLICY": "NUMA"}, None),
        ("--gpus-per-rank 4", {"MPICH_OFI_NIC_POLICY": "NUMA"}, "aborts a rank that spans"),
        ("--gpus-per-rank 0", {"MPICH_OFI_NIC_POLICY": "GPU"}, "needs a GPU"),
        ("", {"MPICH_OFI_NIC_POLICY": "USER", "MPICH_OFI_NIC_MAPPING": "0:0-3"}, "ranks 4-7"),
        ("", {"MPICH_OFI_NIC_MAPPING": "0:0-7"}, "has no effect"),
    ],
)
def test_a_nic_policy_is_kept_and_judged(planned, options, env, words):
    plan = planned("", lumi(), *options.split(), **env)
    assert not any("MPICH" in name for rank in plan["ranks"] for name in rank["env"])
    assert [words in warning for warning in plan["warnings"]] == ([True] if words else [])


@pytest.mark.parametrize(
    ("value", "words"), [("1", "is not K/l3"), ("1/l2", "did you mean"), ("8/l3", "leaves none")]
)
def test_bad_spare_cores(xml, value, words):
    result = rankbind("plan", "--topology", xml(lumi()), "--spare-cores", value)
    assert result.status == 2 and words in result.err
