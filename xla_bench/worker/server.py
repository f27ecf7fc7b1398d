"""Answers the parent's requests: a line of JSON each way, on a pipe that nothing else in the process can write to."""

from __future__ import annotations

import gc
import json
import os
import select
import threading
import traceback
from collections.abc import Callable
from typing import Any

from .failure import Failure, gpu_share_variable, xla_reason
from .forking import fork_workers, make_way
from .imports import import_session

# A launcher shares the worker's standard output, so replies are marked.
REPLY_MARK = "@xla-bench "


def serve(forking: bool) -> None:
    # Standard input and output are the only descriptors that every launcher passes on.
    requests, replies = os.fdopen(os.dup(0)), os.fdopen(os.dup(1), "w")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)
    is_successor = forking and fork_workers()
    threading.Thread(target=_exit_on_hangup, args=(requests.fileno(),), daemon=True).start()

    def send(**message: Any) -> None:
        replies.write(f"\n{REPLY_MARK}{json.dumps(message)}\n")
        replies.flush()

    if is_successor:
        send(value=None)  # the reply to "next_worker"
    session: object
    try:  # at once, because the parent may have started us long before its first request
        session = _new_session(lambda step: send(progress=step))
    except Exception as error:
        session = _as_failure(error)
    for line in requests:
        request = json.loads(line)
        if request["command"] == "exit":
            return  # in the ordinary way, so that a profiler's exit handlers run
        if request["command"] == "next_worker":
            make_way()
        if request["command"] == "set_xla_flags":  # it has no reply
            os.environ["XLA_FLAGS"] = request["arguments"]["flags"]
            continue
        try:
            if isinstance(session, Failure):
                raise session
            send(value=getattr(session, request["command"])(**request["arguments"]))
        except Exception as error:
            send(failure=vars(_as_failure(error)))
    os._exit(0)


def _new_session(report: Callable[[str], None]) -> object:
    try:
        session = import_session()
    except (ImportError, RuntimeError) as error:
        traceback.print_exc()
        raise Failure(
            "setup", f"this Python cannot load jax: {error}", "Install jax 0.4.30 or later in it, or name another."
        ) from None
    gc.freeze()
    gc.enable()
    return session.WorkerSession(report)


def _as_failure(error: Exception) -> Failure:
    if isinstance(error, Failure):
        return error
    traceback.print_exc()
    reason = xla_reason(error)
    if isinstance(error, MemoryError) or "RESOURCE_EXHAUSTED" in reason:
        remedy = "Use smaller shapes, or a machine with more memory."
        if not isinstance(error, MemoryError):
            remedy += f" On a GPU, XLA takes only 75% of the memory unless you raise {gpu_share_variable()}."
        return Failure("memory", f"out of memory: {reason}", remedy)
    if isinstance(error, OSError):
        return Failure("error", reason, "Check the path, its permissions and the free space.")
    return Failure("error", reason if isinstance(error, RuntimeError) else f"{type(error).__name__}: {reason}")


def _exit_on_hangup(pipe: int) -> None:
    """Ends the process when the parent is gone, even in the middle of a run, so that no orphan holds a device."""
    poller = select.poll()
    poller.register(pipe, select.POLLHUP)
    poller.poll()
    os._exit(0)
