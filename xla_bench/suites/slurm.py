"""Sends jobs to Slurm as arrays, one for each kind of request, and collects them from the shared folder."""

import contextlib
import dataclasses
import math
import os
import secrets
import shutil
import signal
import time
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from xla_bench.devices.probe import describe_machine
from xla_bench.engines.failures import JobFailed
from xla_bench.installs import require_extra
from xla_bench.results.model import Benchmark
from xla_bench.results.store import load_record, part_file, to_json
from xla_bench.suites import slurm_queue
from xla_bench.suites.durations import expected_seconds
from xla_bench.suites.local import Keep
from xla_bench.suites.prepared import PreparedJob, failed_by, run_job
from xla_bench.suites.watcher import Watcher
from xla_bench.system.errors import InputError, XlaBenchError
from xla_bench.system.files import write_whole
from xla_bench.system.groups import grouped
from xla_bench.system.redaction import redact_file

_FOLDER = "slurm"
_ACTIVE_FILE = "active"  # holds the jobs' name while any can be in the queue
_LARGEST_ARRAY = 1000  # Slurm's default limit
_SPARE_SECONDS = 120  # for each process: its start and its profile
_SLOWEST_POLL_SECONDS = 30.0
_SHARED_FOLDER_LAG_SECONDS = 60.0
_LONGEST_OUTAGE_SECONDS = 900.0
_PASSED_ON = ("partition", "account", "qos", "constraint", "mem", "cpus_per_task", "array_parallelism", "setup")
_ENDINGS = {
    "TIMEOUT": ("timeout", "Slurm killed it at its time limit.", "Raise the job's timeout, or time in [slurm]."),
    "OUT_OF_MEMORY": ("memory", "Slurm killed it for using too much memory.", "Raise mem in [slurm]."),
    "CANCELLED": ("killed", "it was cancelled in Slurm.", "Run it again with --resume."),
    "PREEMPTED": ("killed", "Slurm killed it for a job of higher priority.", "Run it again with --resume."),
    "NODE_FAIL": ("killed", "Slurm lost the node that ran it.", "Run it again with --resume."),
}


@dataclasses.dataclass(frozen=True)
class _Task:
    ready: PreparedJob
    log: Path


def require_slurm() -> None:
    if missing := [name for name in ("sbatch", "srun", "squeue", "scancel") if not shutil.which(name)]:
        raise InputError(f"--executor=slurm needs {missing[0]}, which is not on PATH.", "Run it on a login node.")
    require_extra("slurm")


def run_on_cluster(
    jobs: Sequence[PreparedJob],
    folder: Path,
    options: Mapping[str, Any],
    cores: int | None,
    keep: Keep,
    watcher: Watcher,
) -> None:
    """The nodes must see `folder` and this installation at the same paths."""
    folder = folder.absolute()
    # Cancelling by name reaches even an array whose sbatch was interrupted before it gave the id.
    name = f"xla-bench-{secrets.token_hex(6)}"
    write_whole(folder / _FOLDER / _ACTIVE_FILE, name)
    # The nodes need the real secrets, which are in the scripts and the pickled jobs until the run ends.
    with contextlib.suppress(OSError):
        (folder / _FOLDER).chmod(0o700)
    tasks: dict[str, _Task] = {}
    try:
        for array in _arrays(jobs):
            submitted = _submit(array, folder, {**_request(array, options, cores), "job_name": name})
            tasks |= submitted
            watcher.note(f"sent {len(array)} job{'s' * (len(array) > 1)} to Slurm as {min(submitted).split('_')[0]}")
        for benchmark in _outcomes(tasks, name, folder, watcher):
            if not keep(benchmark):
                break
    finally:
        try:
            cancel_leftovers(folder)
        except XlaBenchError as error:
            if tasks:
                watcher.note(f"warning: {error.cause} Cancel the jobs with: scancel --name={name}")
        for task in tasks.values():
            if finished := _saved(task, folder):
                keep(finished)


def cancel_leftovers(folder: Path) -> None:
    """A run that was killed leaves its jobs in the queue, and their secrets in the folder."""
    if (active := folder / _FOLDER / _ACTIVE_FILE).exists():
        try:
            slurm_queue.cancel(active.read_text().strip())
        finally:
            for file in active.parent.iterdir():
                if file.suffix == ".pkl":
                    file.unlink(missing_ok=True)
                else:
                    redact_file(file)
        active.unlink()


def run_on_node(ready: PreparedJob, folder: Path) -> None:
    # submitit ignores SIGTERM, which would keep a cancelled job on its GPU.
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    benchmark = run_job(ready, folder, describe_machine(folder), lambda _: None)
    if benchmark.error_kind in ("killed", "crash"):
        time.sleep(2)  # if Slurm is ending the job, our signal comes next, and Slurm's reason is the one to report
    write_whole(part_file(folder, ready.id), to_json(benchmark))


def _arrays(jobs: Sequence[PreparedJob]) -> Iterator[list[PreparedJob]]:
    seconds = expected_seconds(jobs)
    longest_first = sorted(jobs, key=lambda ready: -seconds[ready.id])
    alike = grouped(longest_first, lambda ready: (_gpus(ready), ready.job.timeout))
    for _, group in sorted(alike.items(), reverse=True):
        yield from (group[at : at + _LARGEST_ARRAY] for at in range(0, len(group), _LARGEST_ARRAY))


def _gpus(ready: PreparedJob) -> int:
    return ready.devices if ready.uses_accelerator and ready.job.runtime.backend != "tpu" else 0


def _request(array: Sequence[PreparedJob], options: Mapping[str, Any], cores: int | None) -> dict[str, Any]:
    longest = max(ready.job.timeout + _SPARE_SECONDS * ready.job.sampling.processes for ready in array)
    request = {key: options[key] for key in _PASSED_ON if key in options}
    request |= {"time": math.ceil(options.get("time", longest) / 60), "stderr_to_stdout": True, "wckey": None}
    request |= {"use_srun": False, "additional_parameters": options.get("options", {})}
    if gpus := _gpus(array[0]):
        request["gres"] = ":".join(filter(None, ["gpu", options.get("gpu_type"), str(gpus)]))
    elif cores:
        request["cpus_per_task"] = cores
    # A job that is timed on the CPU has the node to itself, unless the user splits the cores.
    if options.get("exclusive", not gpus and "cpus_per_task" not in request):
        request["exclusive"] = True
    return request


def _submit(array: Sequence[PreparedJob], folder: Path, request: dict[str, Any]) -> dict[str, _Task]:
    import submitit

    executor = submitit.SlurmExecutor(folder / _FOLDER, max_pickle_size_gb=math.inf)
    executor.update_parameters(**request)
    try:
        sent = executor.map_array(run_on_node, array, [folder] * len(array))
    except (submitit.core.utils.FailedJobError, submitit.core.utils.FailedSubmissionError) as error:
        remedy = "Check [slurm] in the suite file against the cluster's partitions: sinfo"
        raise XlaBenchError(f"Slurm refused the jobs: {str(error).strip()[-1000:]}", remedy) from None
    return {job.job_id: _Task(ready, job.paths.stdout) for job, ready in zip(sent, array, strict=True)}


def _outcomes(tasks: dict[str, _Task], name: str, folder: Path, watcher: Watcher) -> Iterator[Benchmark]:
    """Takes each task out of `tasks` as it ends."""
    started = answered = time.monotonic()
    running: set[str] = set()
    ended: dict[str, tuple[slurm_queue.State, float]] = {}
    while tasks:
        # A controller is shared, so the longer a run is, the less often it is asked.
        time.sleep(min(max((time.monotonic() - started) / 20, 0.5), _SLOWEST_POLL_SECONDS))
        try:
            states = slurm_queue.states(name)
        except XlaBenchError as error:
            if time.monotonic() - answered > _LONGEST_OUTAGE_SECONDS:
                raise
            watcher.step("", error.cause)
            continue
        answered = time.monotonic()
        with contextlib.suppress(OSError):
            os.listdir(part_file(folder, "").parent)  # noqa: PTH208 (makes NFS look again)
        for job_id, task in list(tasks.items()):
            state = states.get(job_id)
            if state and state.name == "RUNNING" and job_id not in running:
                running.add(job_id)
                watcher.started(task.ready.id, f"{state.where} as {job_id}")
            benchmark = _saved(task, folder)
            if benchmark is None and (state is None or state.has_ended):
                state, since = ended.get(job_id) or (state or slurm_queue.last_state(job_id), answered)
                ended[job_id] = state, since
                if state.name not in ("COMPLETED", "UNKNOWN") or answered - since > _SHARED_FOLDER_LAG_SECONDS:
                    benchmark = _lost(task, job_id, state.name)
            elif benchmark is None:
                ended.pop(job_id, None)
            if benchmark:
                del tasks[job_id]
                yield benchmark
        reasons = [state.where for id, state in states.items() if id in tasks and state.name == "PENDING"]
        watcher.step("", f"{len(reasons)} in Slurm's queue ({', '.join(sorted(set(reasons)))})" if reasons else None)


def _saved(task: _Task, folder: Path) -> Benchmark | None:
    file = part_file(folder, task.ready.id)
    return load_record(file, Benchmark, "benchmark") if file.exists() else None


def _lost(task: _Task, job_id: str, state: str) -> Benchmark:
    try:
        last_line = (task.log.read_text(errors="replace").strip().splitlines() or [""])[-1][:500]
        see_log = f"Slurm's log is {task.log}"
    except OSError:
        last_line, see_log = "", "It wrote no log. If it started, check that the nodes can write to --output_dir."
    kind, cause, remedy = _ENDINGS.get(state, ("crash", f"it ended in Slurm with no result. {last_line}".strip(), ""))
    return failed_by(
        task.ready.planned, JobFailed(kind, f"{cause} (job {job_id}, {state})", f"{remedy} {see_log}".strip())
    )
