"""A node and a plan for it, as values."""

from __future__ import annotations

import json
import os
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from rankbind import _core
from rankbind._binding import RankShare, share_from_json
from rankbind._options import MemoryPolicy, PlacementOptions, as_command_line

if TYPE_CHECKING:
    from typing_extensions import Unpack


@dataclass(frozen=True)
class Gpu:
    """``cpus`` are the CPUs near it. A container or cgroup withholds one that is not ``usable``."""

    id: int
    model: str
    pci_bus_id: str
    uuid: str
    cpus: str
    usable: bool


@dataclass(frozen=True)
class Nic:
    """``kind`` is rdma, slingshot or ethernet, and ``cpus`` are the CPUs near it."""

    name: str
    kind: str
    fabric: str
    cpus: str
    up: bool


@dataclass(frozen=True)
class NumaNode:
    """``cpus`` is empty for GPU memory, HBM beside DRAM and the like."""

    id: int
    cpus: str
    bytes: int


@dataclass(frozen=True)
class Topology:
    """One machine. CPU lists are strings such as ``0-19,40-59``."""

    cpus: str
    allowed_cpus: str
    sockets: tuple[str, ...]
    cores: tuple[str, ...] = field(repr=False)
    numa_nodes: tuple[NumaNode, ...]
    vendor: str
    gpus: tuple[Gpu, ...]
    nics: tuple[Nic, ...]
    _json: str = field(repr=False)
    _svg: str = field(repr=False, compare=False)
    _is_here: bool = field(repr=False, compare=False)

    def _repr_svg_(self) -> str:
        return self._svg


@dataclass(frozen=True)
class Plan:
    """Where ranks would go. It prints as a table, and shows as a picture in a notebook."""

    ranks: tuple[RankShare, ...]
    idle_cpus: str
    reasons: tuple[str, ...]
    warnings: tuple[str, ...]
    _json: str = field(repr=False, compare=False)
    _text: str = field(repr=False, compare=False)
    _svg: str = field(repr=False, compare=False)

    def to_json(self) -> str:
        """What ``rankbind plan --json`` prints."""
        return self._json

    def __str__(self) -> str:
        return self._text.rstrip()

    def _repr_svg_(self) -> str:
        return self._svg


def _gpu(saved: dict[str, Any]) -> Gpu:
    names = saved["id"], saved["model"], saved["pci"], saved["uuid"]
    return Gpu(*names, saved["locality"]["cpus"], saved["mask_index"] is not None)


def _nic(saved: dict[str, Any]) -> Nic:
    names = saved["name"], saved["kind"], saved["fabric"]
    return Nic(*names, saved["locality"]["cpus"], bool(saved["active_ports"]))


def discover(file: str | os.PathLike[str] | None = None) -> Topology:
    """This machine as this process may use it, or the one in an hwloc XML file or a recording."""
    text, svg = _core.describe_node(os.fspath(file or ""))
    saved = json.loads(text)
    return Topology(
        saved["cpus"],
        saved["allowed_cpus"],
        tuple(saved["sockets"]),
        tuple(saved["cores"]),
        tuple(NumaNode(node["id"], node["cpus"], node["bytes"]) for node in saved["numa_nodes"]),
        saved["vendor"],
        tuple(map(_gpu, saved["gpus"])),
        tuple(map(_nic, saved["nics"])),
        text,
        svg,
        not file and not os.environ.get("RANKBIND_TOPOLOGY"),
    )


def plan(
    topology: Topology | str | os.PathLike[str] | None = None,
    *,
    ranks: int | None = None,
    n: int | None = None,
    memory: MemoryPolicy | None = None,
    **options: Unpack[PlacementOptions],
) -> Plan:
    """What ``rankbind plan`` would say, for this machine by default. It binds nothing.

    ``ranks``, or ``n`` as on the command line, is the number of ranks.

    Raises:
        TypeError, ValueError: An option's name, or its value, is wrong.
        RuntimeError: The ranks do not fit the machine.
    """
    if ranks is not None and n is not None:
        raise TypeError("ranks and n are one option; give one of them")
    ranks = n if ranks is None else ranks
    if ranks is not None and ranks < 1:
        raise ValueError(f"ranks must be at least 1, not {ranks}")
    node = topology if isinstance(topology, Topology) else discover(topology)
    given = as_command_line({**options, "memory": memory})
    text, table, svg = _core.plan_node(node._json, node._is_here, ranks, given)
    saved = json.loads(text)
    shares = tuple(map(share_from_json, saved["ranks"]))
    remarks = tuple(saved["reasons"]), tuple(saved["warnings"])
    return Plan(shares, saved["idle"]["cpus"], *remarks, text, table, svg)
