"""Lists what a build offers to programs, a line for each name. Run it to record a release."""

import json
import re
import subprocess
import tempfile
from pathlib import Path

from harness import BUILD, CPUS, ENVIRONMENT, python, rankbind, run
from topologies import gpu, machine, rdma

PYTHON_NAMES = """
import dataclasses, importlib, inspect
def show(name, thing):
    print(name)
    if inspect.isfunction(thing):
        for place, one in enumerate(inspect.signature(thing).parameters.values()):
            print(f"{name}({'*' if one.kind == one.KEYWORD_ONLY else place}: {one.name})")
    elif inspect.isclass(thing):
        for field in dataclasses.fields(thing) if dataclasses.is_dataclass(thing) else []:
            print(f"{name}.{field.name}")
        for member, value in vars(thing).items():
            if not member.startswith("_") or member in ("__init__", "__enter__"):
                show(f"{name}.{member}", value)
for name in ("rankbind", "rankbind.dask", "rankbind.gpus", "rankbind.scheduler"):
    module = importlib.import_module(name)
    for member in module.__all__:
        show(f"{name}.{member}", getattr(module, member))
"""


def symbols():
    for line in (
        run("nm", "-DC", "--defined-only", BUILD / "lib/librankbind.so").ok().out.splitlines()
    ):
        yield "symbol " + line.split(maxsplit=2)[2]


def python_names():
    return ("python " + name for name in python(PYTHON_NAMES).ok().out.splitlines())


def options():
    for command in ("run", "plan", "check", "topo", "gpus", "queue", "doctor", "bench", "status"):
        for line in re.findall(r"^  (-.*)", rankbind(command, "--help").ok().out, re.MULTILINE):
            names = re.findall(r"(?:^|, )(-[\w-]+)", line.split("  ")[0])
            yield from (f"option {command} {name}" for name in names)
            for choices in re.findall(r"[\w-]+(?:\|[\w-]+)+", line):
                yield from (f"option {command} {names[-1]} {one}" for one in choices.split("|"))


def key_paths(value, path=""):
    for item in value if isinstance(value, list) else []:
        yield from key_paths(item, path + "[]")
    for key, item in value.items() if isinstance(value, dict) else []:
        yield f"{path}.{key}"
        if key != "busy":  # Its keys are CPU lists.
            yield from key_paths(item, f"{path}.{key}")


def json_keys(directory, env):
    def lines(*arguments, more=None, **options):
        return rankbind(*arguments, env=env | (more or {}), cwd=directory, **options).out

    # Much is wrong with these ranks, so that their lines have every key.
    wrong = {"UCX_NET_DEVICES": "none", "NCCL_IB_HCA": "mlx5_0"}
    checks = lines("check", "-n", 3, "--json", "--cuda", more=wrong)
    busy = subprocess.Popen(["resident", "busy=1"], env=ENVIRONMENT, stdout=subprocess.PIPE)
    checks += lines("check", "--json", "--pid", int(busy.stdout.readline()))
    busy.kill()
    busy.communicate()
    lines("queue", "--journal", "journal", "-", stdin="false\n")
    settings = "from rankbind.scheduler import *; print(SchedulerConfig().to_json())"
    documents = {
        "plan": [lines("plan", "--json")],
        "topo": [lines("topo", "--json")],
        "gpus": [lines("--reserve", "rankbind", "gpus", "--json")],
        "check": checks.splitlines(),
        "merge": [lines("check", "--merge", "--json", stdin=checks)],
        "journal": (directory / "journal").read_text().splitlines(),
        "settings": [python(settings).ok().out],
    }
    for name, texts in documents.items():
        yield from (f"json {name} {path}" for text in texts for path in key_paths(json.loads(text)))


def variables(directory, env):
    rankbind(
        "queue",
        "--no-journal",
        "--template",
        "env X={} env",
        "-",
        stdin="x\n",
        env=env,
        cwd=directory,
    )
    outputs = {
        "rank": rankbind("--torch", "--libfabric", "-n", 1, "env", env=env).ok().out,
        "job": "".join(path.read_text() for path in directory.glob("*.logs/*")),
        "bind": python("rankbind.bind(0); os.execvp('env', ['env'])", env=env).ok().out,
    }
    for where, text in outputs.items():
        # The settings of PMIx and Open MPI are between them and us.
        for name in re.findall(r"^(?!PMIX_|OMPI_MCA_|LC_|PWD=|X=)(\w+)=", text, re.MULTILINE):
            if name not in ENVIRONMENT | env:
                yield f"variable {where} {name}"


def interface():
    with tempfile.TemporaryDirectory() as name:
        directory = Path(name)
        switches = [[gpu(f"nvml{i}", NVIDIAUUID=f"GPU-{i}"), rdma(f"mlx5_{i}")] for i in range(2)]
        (directory / "node.xml").write_text(machine([switches], cores=2, cpu_ids=CPUS[:2]))
        env = {"RANKBIND_TOPOLOGY": f"{name}/node.xml", "RANKBIND_LEASE_DIR": f"{name}/leases"}
        found = {*symbols(), *python_names(), *options(), *json_keys(directory, env)}
        found |= set(variables(directory, env))
        private = r"(\.|: )_[a-z]|RANKBIND_AS_"
        return {name for name in found if not re.search(private, name)}


if __name__ == "__main__":
    print(*sorted(interface()), sep="\n")
