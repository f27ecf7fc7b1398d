"""Stand-ins for nvidia-smi, amd-smi and rocm-smi, which answer in the formats of the real ones."""

import json
import os
import sys

H100 = {
    "name": "NVIDIA H100 80GB HBM3",
    "memory.total": "81559",
    "uuid": "GPU-5d6f0b1e-8c3a-4f0e-9a55-3f1f6c2d7b90",
    "driver_version": "580.65.06",
    "compute_cap": "9.0",
    "utilization.gpu": "0",
    "memory.used": "1",
    "persistence_mode": "Enabled",
    "ecc.errors.uncorrected.volatile.total": "0",
    "clocks_throttle_reasons.hw_slowdown": "Not Active",
    "clocks_throttle_reasons.sw_thermal_slowdown": "Not Active",
}
_NVIDIA_SMI = """
import sys
fields = sys.argv[1].removeprefix("--query-gpu=").split(",")
assert sys.argv[2:] == ["--format=csv,noheader,nounits"]
for index, gpu in enumerate(gpus):
    if gpu is None:
        print(f"Unable to determine the device handle for GPU{index}: 0000:3B:00.0: Unknown Error")
        continue
    for field in set(fields) - {"index", *gpu}:
        print(f'Field "{field}" is not a valid field to query.\\n')
        sys.exit(2)
    print(", ".join({"index": str(index), **gpu}[field] for field in fields))
sys.exit(15 if None in gpus else 0)
"""


def install_tool(folder, name, code):
    """Returns the variables under which it is found."""
    folder.mkdir(exist_ok=True)
    (folder / f"{name}.py").write_text(code)
    (folder / name).write_text(f'#!/bin/sh\nexec "{sys.executable}" -IS "$0.py" "$@"\n')
    (folder / name).chmod(0o755)
    return {"PATH": f"{folder}{os.pathsep}{os.environ['PATH']}"}


def install_nvidia_smi(folder, gpus):
    """A GPU that is None has fallen off the bus."""
    return install_tool(folder, "nvidia-smi", f"gpus = {gpus!r}\n{_NVIDIA_SMI}")


def install_printer(folder, name, report, above=""):
    return install_tool(folder, name, f"print({above + json.dumps(report, indent=4)!r})")


def amd_smi_card(index, architecture="gfx90a", name="AMD Instinct MI250X"):
    return {
        "gpu": index,
        "asic": {"market_name": name, "asic_serial": f"0x7D8EA22D{index:08X}", "target_graphics_version": architecture},
        "driver": {"name": "amdgpu", "version": "6.12.12"},
        "vram": {"type": "HBM", "size": {"value": 65520, "unit": "MB"}},
    }
