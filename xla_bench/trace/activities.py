"""Works out what an event is from its name, its stats and the module that it came from."""

import dataclasses
import math
import re
from collections.abc import Mapping

from xla_bench.hlo.graph import HloGraph
from xla_bench.hlo.messages import HLO
from xla_bench.hlo.op_facts import Describer, OpFacts, facts_from_text
from xla_bench.hlo.opcodes import CONTROL_FLOW, collective_in
from xla_bench.hlo.shapes import leaves_of
from xla_bench.hlo.stack_frames import stack_from_stats
from xla_bench.trace.decode import StatValue
from xla_bench.trace.demangle import demangled
from xla_bench.trace.model import Activity, Role
from xla_bench.trace.xspace import EventMetadata, XSpace

OP_LABELS = ("hlo_op", "hlo_module", "program_id", "hlo_category", "flops", "bytes_accessed")
DEVICE_LABELS = (*OP_LABELS, "tf_op", "name", "memcpy_details", "memset_details", "cuda_graph_id", "level 0")

UNKNOWN_DIRECTION = "unknown"
NAME_AND_PROGRAM = re.compile(r"(.*)\((-?\d{1,20})\)", re.S)
_LIBRARY_COLLECTIVE = re.compile(r"(nccl|rccl|msccl)\w*?Kernel(?:_(AllReduce|AllGather|ReduceScatter|Broadcast))?")
_LIBRARY_KINDS = {"AllReduce": "all-reduce", "AllGather": "all-gather", "ReduceScatter": "reduce-scatter"}
# For names in lower case: ignoring case is many times slower, and a kernel's name can be long.
_KERNEL_CATEGORIES = (
    (re.compile(r"conv(?!e)|fprop|dgrad|wgrad|winograd"), "convolution"),
    (re.compile(r"gem[mv]"), "matmul"),
    (re.compile(r"^(cijk_|nvjet_|dot\b)"), "matmul"),
)
_BY_ON_HOST: dict[tuple[bool, ...], str] = {(True, False): "device to host", (False, True): "host to device"}
_DIRECTIONS = (
    (re.compile(r"H2D|HtoD|HostToDevice"), "host to device"),
    (re.compile(r"D2H|DtoH|DeviceToHost"), "device to host"),
    (re.compile(r"P2P|PtoP|Peer"), "peer to peer"),
    (re.compile(r"D2D|DtoD|DeviceToDevice|kind_src:device kind_dst:device"), "device to device"),
    (re.compile(r"kind_src:(pinned|pageable) kind_dst:device"), "host to device"),
    (re.compile(r"kind_src:device kind_dst:(pinned|pageable)"), "device to host"),
)


class Modules:
    """The modules of one xspace, each parsed when it is first needed."""

    def __init__(self, space: XSpace, given: bytes | None) -> None:
        self.names: dict[str, str] = {}
        self._protos: dict[str, bytes] = {}
        self._parsed: dict[str, Describer | None] = {}
        self._given = _describer("HloModuleProto", given) if given else None
        plane = space.plane("/host:metadata")
        for metadata in map(plane.metadata, plane.raw_metadata) if plane else ():
            proto = metadata.stats.get("Hlo Proto")
            if isinstance(proto, bytes) and (match := NAME_AND_PROGRAM.fullmatch(metadata.name)):
                program = program_text(int(match[2]))
                self.names[program], self._protos[program] = match[1], proto

    def facts(self, program: str, module: str | None, op: str) -> OpFacts | None:
        if not program:  # older releases name only the module
            namesakes = [key for key, name in self.names.items() if name == module]
            program = namesakes[0] if len(namesakes) == 1 else ""
        if program in self._protos and program not in self._parsed:
            self._parsed[program] = _describer("HloProto", self._protos[program])
        describer = self._parsed.get(program)
        if describer is None and self._given and module in (None, self._given.graph.name):
            describer = self._given
        return describer.facts(op) if describer else None

    def graphs(self) -> dict[str, HloGraph]:
        """By program, those parsed so far."""
        return {program: describer.graph for program, describer in self._parsed.items() if describer}


class Catalog:
    """Numbers the distinct activities of a trace."""

    def __init__(self) -> None:
        self.activities: list[Activity] = []
        self._codes: dict[tuple[object, ...], int] = {}
        self._facts: dict[tuple[str, str | None, str], OpFacts | None] = {}

    def code(self, metadata: EventMetadata, labels: Mapping[str, StatValue], modules: Modules, backend: str) -> int:
        stats = {**metadata.stats, **labels}
        key = (metadata.name, metadata.display_name, backend, *map(stats.get, DEVICE_LABELS))
        if key not in self._codes:
            self._codes[key] = len(self.activities)
            self.activities.append(self._activity(metadata, stats, modules, backend))
        return self._codes[key]

    def with_direction(self, code: int, direction: str) -> int:
        if (code, direction) not in self._codes:
            self._codes[code, direction] = len(self.activities)
            self.activities.append(dataclasses.replace(self.activities[code], direction=direction))
        return self._codes[code, direction]

    def _activity(
        self, metadata: EventMetadata, stats: Mapping[str, StatValue], modules: Modules, backend: str
    ) -> Activity:
        kernel, op = metadata.name, _text(stats, "hlo_op")
        if backend == "tpu":
            spelled = re.match(r"%?(\S+) = ", kernel)
            kernel = op = spelled[1] if spelled else metadata.display_name or kernel
        program = program_text(stats.get("program_id", ""))
        module = _text(stats, "hlo_module") or modules.names.get(program)
        graphed = op.startswith("command_buffer") if op else "cuda_graph_id" in stats or kernel.startswith("CudaGraph")
        if graphed:
            # XLA names a fusion's kernel after the fusion.
            op = next((name for name in _op_names(kernel) if self._module_facts(program, module, name, modules)), None)
        facts = self._module_facts(program, module, op, modules) if op else None
        facts = _with_stats(facts or (facts_from_text(metadata.name) if backend == "tpu" else None) or OpFacts(), stats)
        role, category = _classify(kernel, op, facts, stats, backend)
        copied = re.search(r"\b(?:size|num_bytes):(\d{1,18})", _text(stats, "memcpy_details") or "")
        return Activity(
            kernel=demangled(kernel),
            op=op,
            program=program,
            module=module,
            category=category,
            role=role,
            facts=facts,
            direction=_direction(metadata.name, stats, backend) if role == Role.COPY else None,
            payload_bytes=(int(copied[1]) or None) if copied else facts.payload_bytes,
            in_command_buffer=graphed and op is None and role != Role.COPY,
        )

    def _module_facts(self, program: str, module: str | None, op: str, modules: Modules) -> OpFacts | None:
        if (program, module, op) not in self._facts:
            self._facts[program, module, op] = modules.facts(program, module, op)
        return self._facts[program, module, op]


def direction_in(text: str) -> str | None:
    return next((direction for pattern, direction in _DIRECTIONS if pattern.search(text)), None)


def program_text(program_id: StatValue) -> str:
    """A program id is unsigned, though some profilers store it as signed."""
    return str(program_id % 2**64 if isinstance(program_id, int) else program_id)


def _describer(message: str, data: bytes) -> Describer | None:
    if (parsed := HLO.parse_or_none(message, data)) is None:
        return None
    return Describer(HloGraph(parsed.hlo_module if message == "HloProto" else parsed))


def _op_names(kernel: str) -> tuple[str, str]:
    name = kernel.removesuffix(".kd")
    return re.sub(r"_(\d+)$", r".\1", name), name


def _with_stats(facts: OpFacts, stats: Mapping[str, StatValue]) -> OpFacts:
    """What the profiler recorded outranks what we work out."""
    # TensorFlow spells an op as "scope/name:Type".
    framework_op = (_text(stats, "tf_op") or _text(stats, "level 0") or "").removeprefix("XlaModule:").rsplit(":", 1)[0]
    name = _text(stats, "name") or ""
    category = _text(stats, "hlo_category")
    flops, accessed = _amount(stats, "flops"), _amount(stats, "bytes_accessed")
    return dataclasses.replace(
        facts,
        category=category or facts.category,
        scope=facts.scope or framework_op or (name if "/" in name else None),
        stack=facts.stack or stack_from_stats(_text(stats, "source"), _text(stats, "source_stack")),
        flops=facts.flops if flops is None else flops,
        bytes_accessed=facts.bytes_accessed if accessed is None else accessed,
        uses_matrix_unit=facts.uses_matrix_unit or "convolution" in (category or ""),
    )


def _classify(
    kernel: str, op: str | None, facts: OpFacts, stats: Mapping[str, StatValue], backend: str
) -> tuple[Role, str]:
    category = facts.category or _category_from_name(op or kernel, op is not None)
    if "memcpy_details" in stats or kernel.startswith(("__amd_rocclr_copy", "Memcpy")):
        return Role.COPY, category if op else "memcpy"
    if "memset_details" in stats or kernel.startswith(("__amd_rocclr_fill", "Memset")):
        return Role.COMPUTE, category if op else "memset"
    if collective_in(category):
        return Role.COLLECTIVE, category
    if library := _LIBRARY_COLLECTIVE.search(kernel):
        return Role.COLLECTIVE, _LIBRARY_KINDS.get(library[2], "collective")
    if category in ("copy-start", "copy-done") or (category == "copy" and backend == "cpu"):
        return Role.COPY, category
    return Role.CONTROL if category in CONTROL_FLOW and backend in ("cpu", "tpu") else Role.COMPUTE, category


def _category_from_name(name: str, is_op: bool) -> str:
    if is_op and (collective := collective_in(name)) and name.startswith(collective):
        return collective
    if known := next((category for pattern, category in _KERNEL_CATEGORIES if pattern.search(name.lower())), None):
        return known
    if not is_op:
        return "kernel"
    return "fusion" if "fusion" in name or name.startswith("wrapped_") else name.partition(".")[0]


def _direction(name: str, stats: Mapping[str, StatValue], backend: str) -> str:
    if backend == "tpu":
        # A copy-start gives (destination, source, context).
        on_host = tuple(leaf.on_host for leaf in leaves_of(name)[:2])
        return _BY_ON_HOST.get(on_host, "device to device")
    if backend == "cpu":
        return "device to device"
    return direction_in(f"{name} {_text(stats, 'memcpy_details')}") or UNKNOWN_DIRECTION


def _text(stats: Mapping[str, StatValue], name: str) -> str | None:
    value = stats.get(name)
    return value if isinstance(value, str) and value else None


def _amount(stats: Mapping[str, StatValue], name: str) -> float | None:
    value = stats.get(name)
    return float(value) if isinstance(value, int | float) and 0 <= value < math.inf else None
