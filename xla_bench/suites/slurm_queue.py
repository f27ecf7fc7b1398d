"""Asking Slurm about a run's jobs. submitit asks sacct, which many clusters lack, so this asks squeue first."""

import dataclasses
import os

from xla_bench.system.errors import XlaBenchError
from xla_bench.system.processes import capture

_TIMEOUT_SECONDS = 120
_ENDED = (
    *("COMPLETED", "FAILED", "CANCELLED", "TIMEOUT", "OUT_OF_MEMORY"),
    *("NODE_FAIL", "PREEMPTED", "BOOT_FAIL", "DEADLINE", "UNKNOWN"),
)


@dataclasses.dataclass(frozen=True)
class State:
    name: str
    where: str = ""  # the node, or why the job waits

    @property
    def has_ended(self) -> bool:
        return self.name in _ENDED


def states(job_name: str) -> dict[str, State]:
    """By job id. Slurm forgets a job some minutes after its end."""
    answer = _ask("squeue", *_ours(job_name), "--states=all", "--all", "--array", "--noheader", "--format=%i|%T|%R")
    rows = (line.strip().split("|", 2) for line in answer.splitlines() if line.count("|") >= 2)
    return {id: State(name, where.strip("()")) for id, name, where in rows}


def last_state(job_id: str) -> State:
    """Of a job that has left the queue."""
    try:
        words = _ask(
            "sacct", f"--jobs={job_id}", "--allocations", "--noheader", "--parsable2", "--format=State"
        ).split()
    except XlaBenchError:
        words = []
    return State(words[0] if words and words[0] in _ENDED else "UNKNOWN")


def cancel(job_name: str) -> None:
    _ask("scancel", *_ours(job_name))


def _ours(job_name: str) -> list[str]:
    return [f"--name={job_name}", f"--user={os.getuid()}"]


def _ask(*command: str) -> str:
    # These would narrow the answer, or make scancel ask a question.
    variables = {name: value for name, value in os.environ.items() if not name.startswith(("SQUEUE_", "SCANCEL_"))}
    done = capture(*command, env=variables, timeout=_TIMEOUT_SECONDS)
    if done.failure:
        raise XlaBenchError(
            f"{command[0]} failed: {done.stderr[-500:] or done.failure}", "Check the cluster with: sinfo"
        )
    return done.stdout
