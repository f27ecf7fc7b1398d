"""Calling a function of models/ in a child, under the jax that will run the benchmark."""

import json
import shutil
import sys
import tempfile
import time
from pathlib import Path
from typing import TypeVar

import msgspec

from xla_bench.engines.child import Child, Overdue
from xla_bench.engines.environment import child_environment
from xla_bench.engines.failures import JobFailed
from xla_bench.jobs.job import Job, Provider

_BOOT_SCRIPT = Path(__file__).parents[2] / "models" / "boot.py"
_REPLY_MARK = "@xla-bench "
_OLDEST_JAX = "0.7"

_Reply = TypeVar("_Reply")


def request(job: Job, call: Provider, reply: type[_Reply], doing: str, **variables: str) -> _Reply:
    """The child has the job's interpreter, launcher and timeout, and `variables` in its environment."""
    runtime = job.runtime
    command = [*runtime.launcher, str(runtime.python or sys.executable), "-E", str(_BOOT_SCRIPT.resolve())]
    log = Path(tempfile.mkdtemp(prefix="xla-bench-"), "model.log")
    deadline = time.monotonic() + job.timeout
    with Child(command, child_environment(runtime) | variables, log, runtime.verbose) as child:
        child.send_line(json.dumps({**msgspec.to_builtins(call), "mark": _REPLY_MARK}))
        try:
            while (line := child.read_line(deadline)) is not None and _REPLY_MARK.encode() not in line:
                child.log.write(line + b"\n")
            if line is None:
                raise child.cause_of_death(doing)
            # Its device must be free before a worker starts.
            child.wait(deadline)
        except Overdue:
            remedy = f"Allow more with --timeout=SECONDS. The log is {log}"
            raise JobFailed("timeout", f"the limit of {job.timeout:g} s passed while {doing}.", remedy) from None
    answer = json.loads(line.partition(_REPLY_MARK.encode())[2])
    if "failure" in answer:
        remedy = f"The model needs jax {_OLDEST_JAX} or later. The log is {log}"
        raise JobFailed("setup", f"jax failed while {doing}: {answer['failure']}", remedy)
    # Only now, because an error names the log.
    shutil.rmtree(log.parent)
    return msgspec.convert(answer["value"], reply)
