"""Builds hwloc XML for invented machines. Run it to write the manual's examples."""

from dataclasses import dataclass, field
from itertools import count
from pathlib import Path
from xml.etree import ElementTree


@dataclass
class Device:
    pci_type: str
    name: str = ""
    osdev_type: int = 1
    info: dict = field(default_factory=dict)
    speed: float = 31.5


def gpu(name="", vendor="10de", pci_class="0302", device="0001", **info):
    return Device(f"{pci_class} [{vendor}:{device}] [0000:0000] 00", name, 1, info)


def rdma(name, state="4", speed=31.5):
    return Device("0207 [15b3:0001] [0000:0000] 00", name, 3, {"Port1State": state}, speed)


def slingshot(name):
    return Device("0200 [17db:0501] [0000:0000] 00", name, 2)


def mask(ids):
    value = sum(1 << i for i in set(ids))
    words = max(1, (value.bit_length() + 31) // 32)
    return ",".join(f"0x{value >> 32 * i & 0xFFFFFFFF:08x}" for i in reversed(range(words)))


def machine(nodes, cores, threads=1, sockets=1, cpu_ids=None, extra_memory=None, caches=1):
    """`nodes` has a list of PCIe switches for each NUMA node, and a switch is a list of devices.

    `extra_memory` is the subtype of a second NUMA node beside each, with a lower number.
    `caches` is the number of L3 caches in each NUMA node.
    """
    total = len(nodes) * cores
    cpu_ids = cpu_ids or range(total * threads)
    buses, serials = count(0x10), count(1)
    first_dram = len(nodes) if extra_memory else 0

    def add(parent, kind, **attributes):
        attributes = {"type": kind, **attributes, "gp_index": next(serials)}
        return ElementTree.SubElement(parent, "object", {k: str(v) for k, v in attributes.items()})

    def add_cpus(parent, kind, core_ids, only_thread=None, memory=None, **attributes):
        used = range(threads) if only_thread is None else [only_thread]
        cpus = mask(cpu_ids[core + thread * total] for core in core_ids for thread in used)
        memory = memory or [c // cores + first for c in core_ids for first in (0, first_dram)]
        sets = {"cpuset": cpus, "nodeset": mask(memory)}
        sets |= {f"complete_{name}": value for name, value in sets.items()}
        return add(parent, kind, **attributes, **sets)

    def add_switch(parent, devices):
        bus = next(buses)
        ends = [next(buses) for _ in range(len(devices) + 1)]
        span = f"0000:[{bus:02x}-{ends[-1]:02x}]"
        host = add(parent, "Bridge", bridge_type="0-1", depth=0, bridge_pci=span)
        switch = add(
            host,
            "Bridge",
            bridge_type="1-1",
            depth=1,
            bridge_pci=f"0000:[{ends[0]:02x}-{ends[-1]:02x}]",
            pci_busid=f"0000:{bus:02x}:00.0",
            pci_type="0604 [1000:0001] [0000:0000] 00",
        )
        for device, end in zip(devices, ends[1:], strict=True):
            function = add(
                switch,
                "PCIDev",
                pci_busid=f"0000:{end:02x}:00.0",
                pci_type=device.pci_type,
                pci_link_speed=device.speed,
            )
            for name in device.name.split():
                child = add(function, "OSDev", name=name, osdev_type=device.osdev_type)
                for key, value in device.info.items():
                    ElementTree.SubElement(child, "info", name=key, value=value)

    root = ElementTree.Element("topology", version="2.0")
    top = add_cpus(root, "Machine", range(total), os_index=0)
    per_socket = total // sockets
    for node, switches in enumerate(nodes):
        own = range(node * cores, (node + 1) * cores)
        if own[0] % per_socket == 0:
            span = range(own[0], own[0] + per_socket)
            socket = add_cpus(top, "Package", span, os_index=own[0] // per_socket)
        l3 = {"cache_size": 32 << 20, "depth": 3, "cache_type": 0}
        cache = (
            add_cpus(socket, "L3Cache", own, **l3)
            if caches == 1
            else add_cpus(socket, "Group", own)
        )
        dram = first_dram + node
        add_cpus(cache, "NUMANode", own, memory=[dram], os_index=dram, local_memory=256 << 30)
        if extra_memory:
            add_cpus(cache, "NUMANode", own, memory=[node], os_index=node, subtype=extra_memory)
        above = cache
        for core in own:
            if caches > 1 and core % (cores // caches) == 0:
                above = add_cpus(cache, "L3Cache", range(core, core + cores // caches), **l3)
            holder = add_cpus(above, "Core", [core], os_index=core)
            for thread in range(threads):
                add_cpus(holder, "PU", [core], thread, os_index=cpu_ids[core + thread * total])
        for devices in switches:
            add_switch(cache, devices)
    ElementTree.indent(root, " ")
    return ElementTree.tostring(root, "unicode", xml_declaration=True) + "\n"


def example_node():
    """Eight GPUs whose numbers do not follow the NUMA nodes, with a NIC to each pair."""
    nodes = [
        [[*(gpu(f"nvml{i}", GPUModel="Example GPU") for i in (first, first + 1)), rdma(nic)]]
        for first, nic in [(2, "mlx5_1"), (0, "mlx5_0"), (6, "mlx5_3"), (4, "mlx5_2")]
    ]
    return machine(nodes, cores=8, threads=2, sockets=2)


def small_example_node():
    """Two GPUs on CPUs 0 and 1, so that a launch works on nearly any machine."""
    switches = [[gpu(f"nvml{i}", GPUModel="Example GPU"), rdma(f"mlx5_{i}")] for i in range(2)]
    return machine([switches], cores=2)


if __name__ == "__main__":
    examples = Path(__file__).resolve().parents[2] / "docs/examples"
    (examples / "8-gpu-node.xml").write_text(example_node())
    (examples / "2-gpu-node.xml").write_text(small_example_node())
