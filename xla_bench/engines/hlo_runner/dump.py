"""What the runner does not print, from the files that --xla_dump_to makes it write."""

import dataclasses
from pathlib import Path
from typing import Any

from google.protobuf.message import DecodeError

from xla_bench.hlo.messages import HLO
from xla_bench.hlo.shapes import HOST_MEMORY_SPACE
from xla_bench.system.protos import text_of


@dataclasses.dataclass(frozen=True)
class Dump:
    module: bytes  # the optimized HloModuleProto
    text: Path | None
    memory: dict[str, int]  # by metric, for one device


def read_dump(folder: Path, module_name: str | None) -> Dump | None:
    """The autotuner's modules can be there too. They are numbered after the one that it works for."""
    found = []
    for path in sorted(folder.glob("module_*after_optimizations.hlo.pb")):
        try:
            proto = HLO.parse("HloProto", path.read_bytes())
        except DecodeError:
            continue
        found.append((path, proto))
        if text_of(proto.hlo_module.name) == module_name:
            found = found[-1:]
            break
    if len(found) != 1:
        return None
    path, proto = found[0]
    text = path.with_name(path.name.removesuffix(".hlo.pb") + ".txt")
    memory = _planned(proto.buffer_assignment.buffer_allocations)
    return Dump(proto.hlo_module.SerializeToString(), text if text.is_file() else None, memory)


def _planned(allocations: Any) -> dict[str, int]:
    """Sorts the buffers as XLA's own CompiledMemoryStats does, so that both engines mean the same."""
    on_device = [each for each in allocations if each.color != HOST_MEMORY_SPACE]
    on_device = [each for each in on_device if each.maybe_live_out or not (each.is_constant or each.is_thread_local)]
    if not on_device:
        return {}
    return {
        "planned_memory": sum(each.size for each in on_device),
        "argument_bytes": sum(each.size for each in on_device if each.is_entry_computation_parameter),
        "output_bytes": sum(each.size for each in on_device if each.maybe_live_out),
        "temp_bytes": sum(
            each.size for each in on_device if not (each.is_entry_computation_parameter or each.maybe_live_out)
        ),
    }
