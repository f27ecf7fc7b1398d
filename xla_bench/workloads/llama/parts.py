"""Which part of the model each op belongs to, and the time that each part takes."""

import collections
import re
from collections.abc import Sequence

from xla_bench.hlo.opcodes import collective_in
from xla_bench.hlo.text import read_module
from xla_bench.results.model import Op, Table
from xla_bench.results.tables import columns

PARTS = ("attention", "mlp", "norm", "collectives", "embedding", "head", "other")

# A table that is multiplied, and not looked up, serves as the head.
_MATRICES = {
    "qkv": "attention",
    "out": "attention",
    "gate_up": "mlp",
    "down": "mlp",
    "head": "head",
    "embedding": "head",
}
_MATRIX = re.compile(rf"weights_.*_({'|'.join(_MATRICES)})_+weight")


def parts_table(ops: Sequence[Op], executions: int, optimized_hlo: str) -> Table:
    inferred = _inferred_parts(optimized_hlo)
    times: dict[str, float] = collections.defaultdict(float)
    for op in ops:
        is_collective = op.category == "collective" or collective_in(f"{op.category} {op.name}")
        part = "collectives" if is_collective else _part_in(op.scope or "") or inferred.get(op.name, "other")
        times[part] += op.self_time / executions
    total = sum(times.values())
    return Table(
        title="Time by part of the model, for one run on one device",
        columns=columns("part", "time:s", "share:fraction"),
        rows=[{"part": part, "time": times[part], "share": times[part] / total} for part in PARTS if times[part]],
        note="Measured in the profile. Attention includes its projections, and a fused op counts for one part.",
    )


def _part_in(scope: str) -> str | None:
    """The innermost. A fusion that only ends in the collectives' scope is not one."""
    return next((name for name in reversed(re.split("[/;]", scope)) if name in PARTS and name != "collectives"), None)


def _inferred_parts(hlo: str) -> dict[str, str]:
    """XLA drops the scope of some ops that it rewrites, matrix-vector products among them.

    Such an op goes with the matrix that it reads, or else with the first op that uses it.
    """
    instructions = list(read_module(hlo).instructions())
    matrices: dict[str, str] = {}
    parts: dict[str, str] = {}
    for each in instructions:
        read = next((matrices[operand] for operand in each.operands if operand in matrices), None)
        if each.opcode == "parameter" and (matrix := _MATRIX.match(each.name)):
            matrices[each.name] = _MATRICES[matrix[1]]
        elif each.opcode == "bitcast" and read:
            matrices[each.name] = read
        elif part := _part_in(each.scope) or read:
            parts[each.name] = part
    of_first_user: dict[str, str] = {}
    for each in reversed(instructions):
        if part := parts.get(each.name) or of_first_user.get(each.name):
            of_first_user |= dict.fromkeys(each.operands, part)
    return of_first_user | parts
