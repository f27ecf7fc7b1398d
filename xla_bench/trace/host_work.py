"""What a host thread was doing at each moment, in the user's terms."""

import dataclasses
import enum
import functools
from collections.abc import Sequence

import numpy as np

from xla_bench.trace.arrays import Ints, Mask, changes, factorize, groups, joined, sums
from xla_bench.trace.host_calls import JIT_CALL, PYTHON_CALL, CallKind, call_kind
from xla_bench.trace.intervals import innermost, outermost, parents
from xla_bench.trace.model import Events, Threads
from xla_bench.trace.user_code import Owner, UserCode

# A function that spends this much of its time in one call of another is only that one's wrapper.
_DOMINANT_SHARE = 0.8


class Cause(enum.StrEnum):
    PYTHON = "python"
    COMPILE = "compile"
    TRANSFER = "transfer"
    ANNOTATION = "annotation"
    OTHER = "other"


@dataclasses.dataclass(frozen=True)
class HostWork:
    name: str
    cause: Cause
    source: str | None = None  # the user's function that did it or called it

    def __str__(self) -> str:
        return f"{self.name} ({self.source})" if self.source else self.name


LIBRARY_CALL = "library call"
UNTRACED = HostWork("untraced host code", Cause.OTHER)
TO_DEVICE = HostWork("transfer to device", Cause.TRANSFER)
TO_HOST = HostWork("transfer to host", Cause.TRANSFER)
WAITING = HostWork("waiting for results", Cause.OTHER)
_TRACING = HostWork("tracing and lowering", Cause.COMPILE)
_WORK_OF_KIND = {
    CallKind.EXECUTE: HostWork("launching", Cause.OTHER),
    CallKind.PJRT_EXECUTE: HostWork("launching", Cause.OTHER),
    CallKind.TO_DEVICE: TO_DEVICE,
    CallKind.TO_HOST: TO_HOST,
    CallKind.WAIT: WAITING,
    CallKind.TRACE: _TRACING,
    CallKind.LOWER: _TRACING,
}


class Labels:
    """Numbers the distinct kinds of work of a trace."""

    def __init__(self) -> None:
        self.works: list[HostWork] = []
        self._codes: dict[HostWork, int] = {}

    def code(self, work: HostWork) -> int:
        if work not in self._codes:
            self._codes[work] = len(self.works)
            self.works.append(work)
        return self._codes[work]


@dataclasses.dataclass(frozen=True)
class WorkTimeline:
    """`label[i]` holds from `edges[i - 1]` to `edges[i]`, so there is one label more than edges."""

    edges: Ints
    label: Ints


class HostCalls:
    """A host's calls, ordered by start, with an enclosing call before those inside it."""

    def __init__(self, threads: Threads, user_code: UserCode) -> None:
        self.names, self.events, self._user_code = threads.names, threads.events, user_code
        self.kind_of_name = np.array([call_kind(name) for name in self.names], np.int8)
        self._rows_of_kind = dict(groups(self.kind_of_name[self.events.activity]))
        # Each takes a search, and a long trace asks many times.
        self.owner = functools.cache(self._owner)
        self.definition = functools.cache(self._definition)

    def of_kind(self, *kinds: CallKind, lane: int | None = None) -> Events:
        rows = joined([self._rows_of_kind[kind] for kind in kinds if kind in self._rows_of_kind])
        return self.events.take(np.sort(rows if lane is None else rows[self.events.lane[rows] == lane], kind="stable"))

    def jitted_function(self, name_code: int) -> str:
        match = JIT_CALL.fullmatch(self.names[name_code])
        return (match[1] or match[2] or "") if match else ""

    def _owner(self, name_code: int) -> Owner:
        kind = self.kind_of_name[name_code]
        if kind == CallKind.PYTHON and (match := PYTHON_CALL.fullmatch(self.names[name_code])):
            return self._user_code.owner(match[1], int(match[2]), match[3])
        return Owner.UNKNOWN if kind == CallKind.ANNOTATION else Owner.LIBRARY

    def source(self, name_code: int) -> str | None:
        match = PYTHON_CALL.fullmatch(self.names[name_code])
        return f"{match[1]}:{match[2]}" if match else None

    def _definition(self, function: str) -> str | None:
        """Where the user's function of that name begins, if the Python tracer saw just one."""
        named = (code for code, name in enumerate(self.names) if name.endswith(f" {function}"))
        sources = {self.source(code) for code in named if self.owner(code) == Owner.USER}
        return sources.pop() if len(sources) == 1 else None


def thread_timeline(
    calls: HostCalls, lane: int, step_launches: Ints, compiling: Sequence[tuple[int, int, str]], labels: Labels
) -> WorkTimeline:
    """`step_launches` are the moments when a main program was launched, and `compiling` has start, end and function."""
    launches = calls.of_kind(CallKind.JIT_CALL, CallKind.EXECUTE, CallKind.PJRT_EXECUTE, lane=lane)
    launches = launches.take(outermost(launches.end))
    moves = calls.of_kind(CallKind.TO_DEVICE, CallKind.TO_HOST, CallKind.WAIT, lane=lane)
    tracing = calls.of_kind(CallKind.TRACE, CallKind.LOWER, lane=lane)
    code = calls.of_kind(CallKind.ANNOTATION, CallKind.PYTHON, CallKind.BUILTIN, CallKind.RUNTIME, lane=lane)
    for cover in (launches, moves, tracing):
        covering = innermost(cover.start, cover.end, code.start)
        code = code.take(np.append(cover.end, np.iinfo(np.int64).min)[covering] < code.end)
    users, libraries = _by_owner(calls, code)
    telling = users.take(_telling(calls, users, step_launches))
    functions = telling.take(calls.kind_of_name[telling.activity] == CallKind.PYTHON)
    compile_starts, compile_ends = (np.array([each[part] for each in compiling], np.int64) for part in (0, 1))
    layers = [own.take(outermost(own.end)) for own in (libraries, launches, moves, tracing)]
    layers.insert(1, telling)
    bounds = [bound for layer in layers for bound in (layer.start, layer.end)]
    edges = np.sort(np.concatenate([*bounds, compile_starts, compile_ends]))
    edges = edges[changes(edges)]

    # Each layer paints over those before it, with the code of an event's name.
    name = np.full(len(edges), -1)
    for layer in layers:
        rows = innermost(layer.start, layer.end, edges)
        name[rows >= 0] = layer.activity[rows[rows >= 0]]
    compiled = innermost(compile_starts, compile_ends, edges)
    caller = np.append(functions.activity, -1)[innermost(functions.start, functions.end, edges)]

    def work_at(row: int) -> HostWork:
        if compiled[row] >= 0:
            function = compiling[compiled[row]][2]
            return HostWork(f"compiling {function}", Cause.COMPILE, calls.definition(function))
        work = _work(calls, int(name[row]), bool(is_users[row])) if name[row] >= 0 else UNTRACED
        return dataclasses.replace(work, source=calls.source(int(caller[row]))) if caller[row] >= 0 else work

    is_users = innermost(telling.start, telling.end, edges) >= 0
    codes, examples = factorize([name, compiled, caller, is_users.astype(np.int64)])
    label = np.array([labels.code(work_at(row)) for row in examples.tolist()], np.int32)[codes]
    label = np.append(labels.code(UNTRACED), label)
    fresh = changes(label)
    return WorkTimeline(edges[fresh[1:]], label[fresh])


def _work(calls: HostCalls, name_code: int, is_users: bool) -> HostWork:
    name, kind = calls.names[name_code], CallKind(calls.kind_of_name[name_code])
    if kind in _WORK_OF_KIND:
        return _WORK_OF_KIND[kind]
    if kind == CallKind.JIT_CALL:
        return HostWork(f"launching {calls.jitted_function(name_code)}", Cause.OTHER)
    if is_users and kind == CallKind.ANNOTATION:
        return HostWork(name, Cause.ANNOTATION)
    if match := PYTHON_CALL.fullmatch(name):
        if is_users:
            return HostWork(match[3], Cause.PYTHON)
        name = f"{match[3]} of {match[1]}"
    elif kind == CallKind.BUILTIN:
        name = name[1:].replace(" ", ".").removeprefix("<unknown>.").removeprefix("builtins.")
    return HostWork(f"{LIBRARY_CALL} {name}", Cause.OTHER)


def _by_owner(calls: HostCalls, code: Events) -> tuple[Events, Events]:
    """The user's functions and annotations, and the libraries' calls."""
    owners = np.zeros(len(calls.names), np.int8)
    for name_code in np.flatnonzero(np.bincount(code.activity)).tolist():
        owners[name_code] = calls.owner(name_code)
    code = code.take(owners[code.activity] != Owner.NOBODY)
    # A builtin such as next() or map() calls the user's code as often as a library's.
    is_builtin = calls.kind_of_name[code.activity] == CallKind.BUILTIN
    rows = np.flatnonzero(~is_builtin)
    owner = np.append(owners[code.activity[rows]], Owner.USER)
    ancestor = np.append(parents(code.end[rows]), -1)
    while len(unknown := np.flatnonzero(owner == Owner.UNKNOWN)):
        owner[unknown] = owner[ancestor[unknown]]
        ancestor[unknown] = ancestor[ancestor[unknown]]
    is_users = np.zeros(len(code), bool)
    is_users[rows] = owner[:-1] == Owner.USER
    return code.take(is_users), code.take(~is_users)


def _telling(calls: HostCalls, users: Events, step_launches: Ints) -> Mask:
    """The training loop's frames, the functions that they call, and annotations. Not those functions' helpers."""
    parent = parents(users.end)
    is_loop = np.searchsorted(step_launches, users.end) > np.searchsorted(step_launches, users.start)
    is_function = calls.kind_of_name[users.activity] == CallKind.PYTHON
    chosen = np.append(is_loop, True)[parent] | ~is_function

    # A wrapper gives way to the function that does its work, if that is surely the user's.
    inner = np.flatnonzero(~chosen & is_function[parent])
    callers, callees = users.activity[parent[inner]], users.activity[inner]
    pair, examples = factorize([callers, callees])
    caller_time = sums(users.activity, users.duration, len(calls.names))[callers[examples]]
    caller_count = np.bincount(users.activity, minlength=len(calls.names))[callers[examples]]
    is_sure = [
        calls.owner(callee) == Owner.USER or _file(calls.names[callee]) == _file(calls.names[caller])
        for caller, callee in zip(callers[examples].tolist(), callees[examples].tolist(), strict=True)
    ]
    dominates = (
        np.array(is_sure, bool)
        & (sums(pair, users.duration[inner], len(examples)) >= _DOMINANT_SHARE * caller_time)
        & (np.bincount(pair, minlength=len(examples)) <= caller_count)
    )
    inner = inner[dominates[pair]]
    while (reached := chosen[parent[inner]]).any():
        chosen[inner[reached]] = True
        inner = inner[~reached]
    return np.asarray(chosen)


def _file(python_call: str) -> str:
    return python_call.rpartition(":")[0]
