import json
import subprocess
import sys

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.devices.vendor_tools import H100, amd_smi_card, install_nvidia_smi, install_printer, install_tool
from tests.support import ROOT
from xla_bench.devices import gpus
from xla_bench.devices.gpus import Device, driver_versions, find_accelerators
from xla_bench.devices.probe import describe_machine
from xla_bench.system import processes

MI250X = Device("rocm", 0, "AMD Instinct MI250X", "gfx90a", 65520 << 20, "0x7D8EA22D00000000")


@pytest.fixture(autouse=True)
def only_our_tools(tmp_path, monkeypatch):
    monkeypatch.setattr(gpus, "find_tool", lambda name: str(tmp_path / name) if (tmp_path / name).exists() else None)
    monkeypatch.setattr(gpus, "find_tpus", lambda root=tmp_path, find=gpus.find_tpus: find(root))


def test_a_host_without_tools_has_no_accelerator():
    assert (find_accelerators(), driver_versions()) == ([], {})


def test_the_description_records_nvidia_gpus_and_their_driver(tmp_path):
    install_nvidia_smi(tmp_path, [H100, H100])
    machine = describe_machine(tmp_path / "not" / "made yet")
    assert find_accelerators()[1] == Device("cuda", 1, H100["name"], "sm_90", 81559 << 20, H100["uuid"])
    assert machine.drivers == {"nvidia": "580.65.06"}
    assert machine.one_line().startswith("2 x NVIDIA H100 80GB HBM3, ")
    assert 0 < machine.disk.free_bytes <= machine.disk.total_bytes
    assert 0 < machine.cpu.usable_cores <= machine.cpu.logical_cores


def test_what_nvidia_smi_does_not_know_is_absent(tmp_path):
    old = {field: value for field, value in H100.items() if field != "compute_cap"} | {"memory.total": "[N/A]"}
    install_nvidia_smi(tmp_path, [old])
    assert find_accelerators() == [Device("cuda", 0, H100["name"], uuid=H100["uuid"])]


def test_healthy_gpus_are_listed_beside_a_lost_one(tmp_path):
    install_nvidia_smi(tmp_path, [H100 | {"compute_cap": "10.0"}, None])
    assert [device.architecture for device in find_accelerators()] == ["sm_100"]
    assert "Unable to determine the device handle" in gpus.inventories()[0].failure


def test_a_tool_that_hangs_is_given_up(tmp_path, monkeypatch):
    monkeypatch.setattr(processes, "TIMEOUT_SECONDS", 0.2)
    install_tool(tmp_path, "nvidia-smi", "import time; time.sleep(600)")
    assert find_accelerators() == []
    assert gpus.inventories()[0].failure == "timed out after 0.2 s"


@pytest.mark.parametrize("report", [[amd_smi_card(0)], {"gpu_data": [amd_smi_card(0)]}])
def test_amd_smi_is_read_in_its_old_and_new_shape_below_a_warning(tmp_path, report):
    install_printer(tmp_path, "amd-smi", report, above="[WARNING] User is missing the following groups: render\n")
    assert (find_accelerators(), driver_versions()) == ([MI250X], {"amdgpu": "6.12.12"})


@pytest.mark.parametrize(
    ("printed", "architecture"),
    [("gfx90a", "gfx90a"), ("gfx9010", "gfx90a"), ("gfx9402", "gfx942"), ("gfx1100", "gfx1100"), ("N/A", None)],
)
def test_rocm_smi_stands_in_for_a_broken_amd_smi(tmp_path, printed, architecture):
    install_tool(tmp_path, "amd-smi", "raise SystemExit('Unable to import the amdsmi library')")
    card = {"Card series": "N/A", "Card SKU": "D67301V", "GFX Version": printed, "VRAM Total Memory (B)": "1024"}
    install_printer(tmp_path, "rocm-smi", {"card3": card | {"Unique ID": "0x0"}, "system": {"Driver version": "6.7.0"}})
    assert find_accelerators() == [Device("rocm", 3, "D67301V", architecture, 1024)]
    assert driver_versions() == {"amdgpu": "6.7.0"}


def test_tpu_chips_are_told_from_googles_other_pci_devices(system):
    functions = {"00:04.0": "0x006f", "00:04.1": "0x006f", "00:05.0": "0x006f", "00:06.0": "0x0042"}
    system({f"sys/bus/pci/devices/0000:{address}/device": device for address, device in functions.items()})
    system({f"sys/bus/pci/devices/0000:{address}/vendor": "0x1ae0" for address in functions})
    assert find_accelerators() == [Device("tpu", 0, "TPU v6e", "v6e"), Device("tpu", 1, "TPU v6e", "v6e")]


KEYS = st.sampled_from(["gpu_data", "gpu", "asic", "vram", "size", "value", "driver", "card0", "system", "GFX Version"])
REPORTS = st.recursive(
    st.none() | st.integers() | st.text(max_size=8),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(KEYS, inner, max_size=4),
)


@settings(derandomize=True, max_examples=150, deadline=None, database=None)
@given(REPORTS.map(json.dumps) | st.text(alphabet='0129,.[{"N/A \n', max_size=40))
def test_no_answer_makes_a_parser_raise(output):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(gpus, "capture", lambda *_: processes.Captured(output.encode(errors="replace")))
        for parse in (gpus._nvidia_smi_inventory, gpus._amd_smi_inventory, gpus._rocm_smi_inventory):
            assert all(device.name for device in parse.__wrapped__("tool").devices)


def test_what_a_bare_python_imports_needs_no_package():
    modules = "xla_bench.devices.gpus, xla_bench.devices.memory, xla_bench.devices.cpu, tools.bootstrap"
    code = f"import sys; sys.path.append({str(ROOT)!r}); import {modules}"
    assert subprocess.run([sys.executable, "-IS", "-c", code]).returncode == 0
