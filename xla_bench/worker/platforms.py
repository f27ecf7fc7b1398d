"""A module that jax exported for several platforms. Its first argument picks the platform, by its place in a list."""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import Any

from . import stablehlo, xla
from .failure import Failure, Notice
from .xla import ir

INDEX = "_platform_index"

_LIBRARY_CALLS = {
    "cpu": re.compile(r"lapack_|blas_|ducc_|cpu_|xla_(ffi_)?python_cpu_"),
    "cuda": re.compile(r"cu(solver|sparse|blas)?_|__cudnn|mosaic_gpu"),
    "rocm": re.compile(r"hip(solver|sparse|blas)?_"),
    "tpu": re.compile(r"tpu_custom_call"),
}
_CALLEE_KEYS = {"func.call": "callee", "stablehlo.composite": "decomposition"}
_PASS_OPERANDS_IN = ("sdy.manual_computation", "sdy.named_computation")


def _takes_index(module: xla.MlirModule) -> bool:
    return 0 in _index_positions(stablehlo.main(module))


def index_for(module: xla.MlirModule, backend: str, platforms: Sequence[str], origin: str) -> tuple[int, list[Notice]]:
    """`platforms` is the export's list, or empty if that is unknown."""
    count = _specialized(module, 0)[1] if _takes_index(module) else 1
    if platforms and count and len(platforms) != count:
        cause = f"{origin} was exported for {count} platform{'s' * (count > 1)}, not for {','.join(platforms)}."
        raise Failure("input", cause, "Give --export_platforms the list that jax.export was given.")
    if platforms:
        names = [backend if name == "gpu" and backend in ("cuda", "rocm") else name for name in platforms]
        if backend not in names:
            raise _lacks(backend, platforms, origin)
        return names.index(backend), []
    if count <= 1:
        return 0, []
    shown = _platforms_shown(module, count)
    if backend in shown:
        return shown.index(backend), []
    if not (unknown := [index for index, name in enumerate(shown) if name is None]):
        raise _lacks(backend, list(map(str, shown)), origin)
    # People list the CPU first, as jax's own messages do.
    index = unknown[0 if backend == "cpu" or "cpu" in shown else min(1, len(unknown) - 1)]
    message = (
        f"the module has code for {count} platforms, and does not say which is which. Number {index + 1} was taken to "
        f"be {backend}; if it is not, this measured another platform's code. Give the export's list, as in "
        "--export_platforms=cpu,cuda, or the bytes of Exported.serialize()."
    )
    return index, [Notice(code="platform_assumed", message=message)]


def for_platform(module: xla.MlirModule, index: int) -> xla.MlirModule:
    """A copy without the index, and without the other platforms' branches."""
    return _specialized(module, index)[0]


def _lacks(backend: str, platforms: Sequence[str], origin: str) -> Failure:
    instead = ",".join([backend, *platforms[1:]])
    return Failure(
        "unsupported",
        f"{origin} was exported for {', '.join(platforms)}, and not for {backend}.",
        f'Export it with platforms=["{backend}"]. Or run its {platforms[0]} code here: --export_platforms={instead}',
    )


def _platforms_shown(module: xla.MlirModule, count: int) -> list[str | None]:
    """For each index, the platform that its own branches give away. What all indices share says nothing."""
    signs = [_signs_in(for_platform(module, index)) for index in range(count)]
    own = [each - set.intersection(*signs) for each in signs]
    return [min(each) if len(each) == 1 else None for each in own]


def _signs_in(module: xla.MlirModule) -> set[str]:
    calls = stablehlo.operations(module.operation, "stablehlo.custom_call")
    targets = {ir.StringAttr(call.attributes["call_target_name"]).value for call in calls}
    signs = {name for name, pattern in _LIBRARY_CALLS.items() if any(map(pattern.match, targets))}
    # Only for a CPU does jax leave the rounds of its random generator in a loop.
    generators = (function for name, function in stablehlo.functions(module).items() if "threefry2x32" in name)
    return signs | {"cpu" for function in generators if stablehlo.operations(function, "stablehlo.while")}


def _specialized(module: xla.MlirModule, index: int) -> tuple[xla.MlirModule, int]:
    """Also returns the number of platforms, or 0 if nothing depends on the platform."""
    module = stablehlo.copy_of(module)
    folder, main = _BranchFolder(module), stablehlo.main(module)
    body, known = stablehlo.body_of(main), {}
    with module.context, main.location:
        if _takes_index(module):
            argument = body.arguments[0]
            value = {"value": ir.Attribute.parse(f"dense<{index}> : {argument.type}")}
            at_start = ir.InsertionPoint.at_block_begin(body)
            constant = ir.Operation.create("stablehlo.constant", [argument.type], [], value, ip=at_start)
            argument.replace_all_uses_with(constant.result)
            body.erase_argument(0)
            main.attributes["arg_attrs"] = ir.ArrayAttr.get([*ir.ArrayAttr(main.attributes["arg_attrs"])][1:])
            stablehlo.update_signature(main)
            known[constant.result] = index
        folder.fold(body, known)
    xla.run_passes(module, "symbol-dce")
    return module, folder.branch_counts[0] if folder.branch_counts else 0


class _BranchFolder:
    """Puts the chosen branch in the place of each `case` whose index follows from the platform.

    XLA would do that too, but only after our checks and its own conversion have met the other platforms' calls.
    """

    def __init__(self, module: xla.MlirModule) -> None:
        self.branch_counts: list[int] = []  # jax's first `case` has one branch for each platform
        self._functions = stablehlo.functions(module)
        self._copies: dict[tuple[str, tuple[int | None, ...]], tuple[str, list[int | None]]] = {}

    def fold(self, block: Any, known: dict[Any, int]) -> None:
        for op in [each.operation for each in block.operations]:
            if op.name == "stablehlo.case" and (index := _value_of(op.operands[0], known)) is not None:
                self._take_branch(op, index, known)
            elif op.name == "stablehlo.convert":
                _learn(known, op.results, [known.get(op.operands[0])])
            elif op.name in _CALLEE_KEYS:
                self._follow_call(op, known)
            else:
                for inner in (each for region in op.regions for each in region.blocks):
                    if op.name in _PASS_OPERANDS_IN:
                        _learn(known, inner.arguments, [known.get(operand) for operand in op.operands])
                    self.fold(inner, known)

    def _take_branch(self, case: Any, index: int, known: dict[Any, int]) -> None:
        if case.operands[0] in known:
            self.branch_counts.append(len(case.regions))
        branch = case.regions[index if 0 <= index < len(case.regions) else len(case.regions) - 1].blocks[0]
        self.fold(branch, known)
        *work, end = (each.operation for each in branch.operations)
        for op in work:
            op.move_before(case)
        for result, value in zip(case.results, list(end.operands), strict=True):
            result.replace_all_uses_with(value)
            _learn(known, [value], [_value_of(value, known)])
        case.erase()

    def _follow_call(self, call: Any, known: dict[Any, int]) -> None:
        """Each set of known arguments gets a copy of the callee, since another call may pass other ones."""
        key = _CALLEE_KEYS[call.name]
        name = ir.FlatSymbolRefAttr(call.attributes[key]).value
        callee = self._functions[name]
        marked = _index_positions(callee)
        values = tuple(
            _value_of(operand, known) if at in marked else known.get(operand)
            for at, operand in enumerate(call.operands)
        )
        if (name, values) not in self._copies:
            copy = callee.clone(ir.InsertionPoint(callee)).operation
            self._copies[name, values] = (copy_name := f"{name}.{len(self._copies)}", [])
            copy.attributes["sym_name"] = ir.StringAttr.get(copy_name)
            body, inside = stablehlo.body_of(copy), dict[Any, int]()
            _learn(inside, body.arguments, values)
            self.fold(body, inside)
            self._copies[name, values] = copy_name, [inside.get(each) for each in [*body.operations][-1].operands]
        copy_name, results = self._copies[name, values]
        call.attributes[key] = ir.FlatSymbolRefAttr.get(copy_name)
        _learn(known, call.results, results)


def _index_positions(function: Any) -> list[int]:
    lists = stablehlo.attribute_lists(function, "arg_attrs", 0)
    return [at for at, each in enumerate(lists) if str(each.get("jax.global_constant")) == f'"{INDEX}"']


def _learn(known: dict[Any, int], values: Any, numbers: Sequence[int | None]) -> None:
    known.update({value: number for value, number in zip(values, numbers, strict=False) if number is not None})


def _value_of(value: Any, known: dict[Any, int]) -> int | None:
    if value in known or str(value.type) not in ("tensor<i32>", "tensor<i64>"):
        return known.get(value)
    source = getattr(value.owner, "operation", None)  # a block has none
    if source is None or source.name != "stablehlo.constant":
        return None
    return int(ir.DenseIntElementsAttr(source.attributes["value"])[0])
