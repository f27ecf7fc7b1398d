"""A module's size, read without XLA. It is rough, so it only decides the order and the way in which modules are run."""

import dataclasses
import math
import re

from xla_bench.hlo.shapes import array_bytes, bit_width, leaves_of
from xla_bench.programs.program import Program

_SMALL_INSTRUCTIONS = 1_000
_SMALL_BYTES = 64_000_000
_HLO_SIGNATURE = re.compile(rb"^[ \t]*(?:ROOT \S+ = (.+?) [a-z][\w-]*\(|\S+ = (.+?) parameter\()", re.MULTILINE)
_MLIR_SIGNATURE = re.compile(rb"@main\(.*")
_TENSOR = re.compile(rb"tensor<((?:\d{1,19}x)*)(\w+)")


@dataclasses.dataclass(frozen=True)
class ModuleSize:
    instructions: int
    signature_bytes: int  # of the arguments and outputs

    @property
    def weight(self) -> int:
        """Neither factor will do alone: an initializer has many instructions, and an eager op can have large arrays."""
        return self.instructions * max(self.signature_bytes, 1)

    @property
    def is_small(self) -> bool:
        return self.instructions <= _SMALL_INSTRUCTIONS and self.signature_bytes <= _SMALL_BYTES


@dataclasses.dataclass(frozen=True)
class FolderProgram(Program):
    """One of a folder's several modules, which share the start of their workers."""

    foldable: bool = False  # into the line of trivial modules, if it proves fast


def size_of(program: Program) -> ModuleSize:
    data = program.data
    if program.format == "hlo":
        shapes = (b"".join(found).decode() for found in _HLO_SIGNATURE.findall(data, max(data.rfind(b"ENTRY "), 0)))
        return ModuleSize(data.count(b" = "), sum(leaf.bytes for shape in shapes for leaf in leaves_of(shape)))
    if program.format == "stablehlo":
        tensors = _TENSOR.findall(b"".join(_MLIR_SIGNATURE.findall(data)[:1]))
        sizes = (array_bytes(math.prod(map(int, dims.split(b"x")[:-1])), bit_width(t.decode())) for dims, t in tensors)
        return ModuleSize(data.count(b" = ") - data.count(b"\n#loc"), sum(sizes))
    if program.format == "hlo_proto":
        return _proto_size(data)
    return ModuleSize(len(data), len(data))  # only MLIR reads bytecode


def _proto_size(data: bytes) -> ModuleSize:
    from xla_bench.hlo.graph import read_graph  # protobuf takes a while to import
    from xla_bench.hlo.proto_shapes import byte_size

    module = read_graph(data).module
    signature = module.host_program_shape
    instructions = sum(len(computation.instructions) for computation in module.computations)
    return ModuleSize(instructions, sum(map(byte_size, [*signature.parameters, signature.result])))
