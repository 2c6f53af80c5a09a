"""Two stand-in GPUs with a stand-in NVML and a lease directory of their own."""

import json

from harness import BUILD, python, rankbind
from jobs import Job

ADDRESSES = ["00000000:12:00.0", "00000000:16:00.0"]


class SharedNode:
    def __init__(self, directory, topology):
        self.directory = directory
        self.env = {
            "RANKBIND_TOPOLOGY": str(topology),
            "RANKBIND_LEASE_DIR": str(directory / "leases"),
            "LD_LIBRARY_PATH": str(BUILD / "stand_ins"),
            "NVML_STAND_IN": str(directory / "nvml"),
        }
        self.set_gpus("", "")

    def set_gpus(self, *states):
        """GPU 0 is an A100 and GPU 1 a P100. `states` are more words for tests/stand_ins."""
        models = ["name=A100 total=40960 uuid=GPU-a", "name=P100 total=16384 uuid=GPU-p"]
        rows = zip(ADDRESSES, models, states, strict=True)
        (self.directory / "nvml.new").write_text("".join("pci={} {} {}\n".format(*r) for r in rows))
        (self.directory / "nvml.new").replace(self.directory / "nvml")

    def run(self, *arguments, **options):
        return rankbind(*arguments, env=self.env, cwd=self.directory, **options)

    def start(self, *arguments, **options):
        return Job(*arguments, env=self.env, cwd=self.directory, **options)

    def python(self, script):
        return python(script, env=self.env, cwd=self.directory)

    def gpus(self):
        return self.run("gpus", "--json").json()["gpus"]

    def write(self, name, lines):
        (self.directory / name).write_text("".join(f"{line}\n" for line in lines))
        return name

    def lines(self, name):
        path = self.directory / name
        return path.read_text().splitlines() if path.exists() else []

    def records(self, name="jobs"):
        records = [json.loads(line) for line in self.lines(f"{name}.journal")]
        return [record for record in records if "job" in record]
