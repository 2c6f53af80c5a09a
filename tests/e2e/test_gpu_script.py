"""scripts/test-gpu, carried as to a GPU machine, and run against the stand-ins."""

import json

import pytest
from harness import BUILD, ROOT, run
from shared_node import ADDRESSES

UUIDS = ["GPU-aaaaaaaa-1111", "GPU-bbbbbbbb-2222"]

NVIDIA_SMI = f"""#!/bin/sh
case $1 in
*=pci.bus_id) printf '%s\\n' {" ".join(ADDRESSES)} ;;
*=uuid) printf '%s\\n' {" ".join(UUIDS)} ;;
*=name) printf 'A100\\nA100\\n' ;;
*=memory.*) printf '40960\\n40960\\n' ;;
*=driver_version) echo stand-in ;;
esac
"""


@pytest.mark.long
def test_it_passes_on_agreement_and_fails_when_cuda_counts_otherwise(tmp_path, two_gpus):
    run(ROOT / "scripts/test-gpu", "--pack", tmp_path / "carried").ok()
    (tmp_path / "nvidia-smi").write_text(NVIDIA_SMI)
    (tmp_path / "nvidia-smi").chmod(0o755)
    gpus = list(zip(ADDRESSES, UUIDS, strict=True))
    rows = (
        f"pci={pci} uuid={uuid} name=A100 total=40960 minor={i}\n"
        for i, (pci, uuid) in enumerate(gpus)
    )
    (tmp_path / "nvml").write_text("".join(rows))

    def test_gpu(order):
        env = {
            "PATH": f"{tmp_path}:/usr/bin:/bin",
            "HWLOC_XMLFILE": str(two_gpus),
            "LD_LIBRARY_PATH": str(BUILD / "stand_ins"),
            "NVML_STAND_IN": str(tmp_path / "nvml"),
            "CUDA_STAND_IN": ",".join(f"{pci[4:]}={uuid}" for pci, uuid in order),
        }
        return run(tmp_path / "carried/test-gpu", "report", env=env, cwd=tmp_path)

    result = test_gpu(gpus)
    assert result.status == 0, result.out
    assert (tmp_path / "report/report.txt").read_text().count("\nok    ") > 25
    assert json.loads((tmp_path / "report/recording.json").read_text())["recording"] == 1
    result = test_gpu(gpus[::-1])
    assert result.status == 1 and "FAIL  check --cuda" in result.out
