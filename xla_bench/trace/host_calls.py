"""What kind of call a host event is, by the names that jax, PJRT, TensorFlow and the Python tracer give them."""

import enum
import functools
import re


class CallKind(enum.IntEnum):
    ANNOTATION = 0  # what is left: nothing in a trace marks an annotation as the user's
    PYTHON = 1
    BUILTIN = 2
    RUNTIME = 3
    # These are read however short they are.
    JIT_CALL = 4
    EXECUTE = 5  # a launch from Python that is not a jitted function's, or is the end of its slow path
    PJRT_EXECUTE = 6  # also on PJRT's own threads
    TO_DEVICE = 7
    TO_HOST = 8
    WAIT = 9
    TRACE = 10
    LOWER = 11
    COMPILE = 12


JIT_CALL = re.compile(r"PjitFunction\((?:jit\((.*)\)|(.*))\)", re.S)  # the first form is of an AOT-compiled one
PYTHON_CALL = re.compile(r"\$(.*):(\d{1,9}) (\S+)", re.S)  # base name, the def's line, function

_PATTERNS = {
    CallKind.JIT_CALL: r"PjitFunction\(",
    CallKind.EXECUTE: r"ExecuteReplicated\.|(Jax)?Pmap(Function)?\b|(FunctionRun|EagerExecute|SessionRun)$",
    CallKind.PJRT_EXECUTE: r"PJRT_LoadedExecutable_Execute|\w+Executable::Execute",
    CallKind.TO_DEVICE: r"(shard_args|DevicePut\w*|MemcpyH2D|H2D Dispatch)$|\$api\.py:\d+ device_put\w*$"
    r"|[\w:]+::(TransferToDevice|BufferFromHost|Linearize)",
    CallKind.TO_HOST: r"(np\.asarray\(jax\.Array\)|ArrayImpl\.copy_to_host_async|MemcpyD2H|D2H Dispatch)$"
    r"|\$api\.py:\d+ device_get$|[\w:]+::(TransferFromDevice|ToLiteral)",
    CallKind.WAIT: r"\$(api\.py:\d+|<unknown>) block_until_ready$",
    CallKind.TRACE: r"(\$partial_eval\.py:\d+ )?trace_to_jaxpr|\$(stages|pjit)\.py:\d+ (jit_)?lower$",
    CallKind.LOWER: r"lower_(sharding_computation|parallel_callable)$",
    CallKind.COMPILE: r"backend_compile\w*$",
    CallKind.PYTHON: r"\$.*:\d{1,9} \S+$",
    CallKind.BUILTIN: r"\$",
    # C++ names, drivers' calls, and TensorFlow's "name:Type".
    CallKind.RUNTIME: r"\S*::|PJRT_|(cu|cuda|hip)[A-Z]|\S+:_?[A-Z]\w*$|Memory(A|Dea)llocation$|Executor[A-Z]|end: "
    r"|ArrayImpl\.|pickle_util\.|batched_copy_array|cpp_pjit_|ParseArguments$|ThenExecuteCallback$",
}
_KIND = re.compile("|".join(f"(?P<{kind.name}>{pattern})" for kind, pattern in _PATTERNS.items()))


@functools.lru_cache(maxsize=2**16)
def call_kind(name: str) -> CallKind:
    match = _KIND.match(name)
    return CallKind[match.lastgroup] if match and match.lastgroup else CallKind.ANNOTATION


def module_name(function: str) -> str:
    """As jax names a jitted function's module."""
    return re.sub(r"[^\w.-]", "_", f"jit({function})").rstrip("_")
