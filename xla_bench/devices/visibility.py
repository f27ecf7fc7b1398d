"""Which of the host's accelerators a process may use, by each vendor's variables."""

from collections.abc import Mapping, Sequence

from xla_bench.devices.gpus import Device, find_accelerators, mig_instance
from xla_bench.system.errors import InputError

# A later variable counts among what the earlier ones leave. HIP reads CUDA's variable where it has none of its own.
_LAYERS: dict[str, list[tuple[str, ...]]] = {
    "cuda": [("CUDA_VISIBLE_DEVICES",)],
    "rocm": [("ROCR_VISIBLE_DEVICES",), ("HIP_VISIBLE_DEVICES", "CUDA_VISIBLE_DEVICES")],
    "tpu": [("TPU_VISIBLE_CHIPS", "TPU_VISIBLE_DEVICES")],
}
_TPU_BOUNDS = {1: "1,1,1", 2: "1,2,1", 4: "2,2,1", 8: "2,4,1"}
_FIRST_TPU_PORT = 8476


def visible_devices(backend: str, variables: Mapping[str, str]) -> list[Device]:
    """In the order that a process under `variables` numbers them. `backend` may be auto."""
    devices = _devices_of(backend)
    for _, entries in _restrictions(devices[0].backend, variables) if devices else ():
        named = []
        for entry in entries:
            match = next((each for at, each in enumerate(devices) if _matches(entry, at, each)), None)
            if entry.startswith("MIG-"):
                match = mig_instance(entry)
            if match is None:
                break  # as the drivers do
            named.append(match)
        devices = named
    return devices


def selection_variables(positions: Sequence[int], backend: str, variables: Mapping[str, str]) -> dict[str, str]:
    """The variables that narrow a process to `positions` among the devices that `variables` allow it now."""
    devices = _devices_of(backend)
    if not devices:
        raise InputError("--devices chooses among GPUs or TPU chips, and there is none.", "Leave it out.")
    vendor = devices[0].backend
    restrictions = _restrictions(vendor, variables)
    name, entries = restrictions[-1] if restrictions else (_LAYERS[vendor][0][0], list(map(str, range(len(devices)))))
    if max(positions) >= len(entries):
        limit = f"{name} allows" if restrictions else "this machine has"
        raise InputError(f"there is no device {max(positions)}: {limit} {len(entries)}.", "Devices count from 0.")
    chosen = {name: ",".join(entries[position] for position in positions)}
    if vendor == "cuda" and not restrictions and "CUDA_DEVICE_ORDER" not in variables:
        chosen["CUDA_DEVICE_ORDER"] = "PCI_BUS_ID"  # as nvidia-smi counts; CUDA's own order is fastest first
    if vendor == "tpu" and len(positions) < len(devices):
        chosen |= _tpu_slice(len(positions), int(entries[positions[0]]))
    return chosen


def _devices_of(backend: str) -> list[Device]:
    devices = [] if backend == "cpu" else [each for each in find_accelerators() if backend in ("auto", each.backend)]
    return [each for each in devices if each.backend == devices[0].backend]


def _restrictions(vendor: str, variables: Mapping[str, str]) -> list[tuple[str, list[str]]]:
    names = (next((name for name in layer if name in variables), None) for layer in _LAYERS[vendor])
    return [(name, [each.strip() for each in variables[name].split(",") if each.strip()]) for name in names if name]


def _matches(entry: str, position: int, device: Device) -> bool:
    return entry == str(position) or (not entry.isdecimal() and (device.uuid or "").startswith(entry))


def _tpu_slice(chips: int, first_chip: int) -> dict[str, str]:
    """Makes the chips a TPU of their own, so that another process can have the rest."""
    if chips not in _TPU_BOUNDS:
        raise InputError(f"{chips} chips do not form a TPU slice.", "Choose 1, 2, 4 or 8 that lie next to each other.")
    port = str(_FIRST_TPU_PORT + first_chip)
    return {
        "TPU_CHIPS_PER_PROCESS_BOUNDS": _TPU_BOUNDS[chips],
        "TPU_PROCESS_BOUNDS": "1,1,1",
        "TPU_PROCESS_PORT": port,
        "TPU_PROCESS_ADDRESSES": f"localhost:{port}",
        "ALLOW_MULTIPLE_LIBTPU_LOAD": "true",
    }
