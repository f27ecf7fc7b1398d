"""Makes the suite.json of a plan."""

import hashlib

from xla_bench.programs.program import Program
from xla_bench.results.criteria import Limits, Manifest
from xla_bench.results.model import SCHEMA_VERSION
from xla_bench.suites.model import Download, Source
from xla_bench.suites.plan import PlannedJob, SuitePlan
from xla_bench.workloads.protocol import WorkloadStep


def manifest_of(plan: SuitePlan) -> Manifest:
    contents = [plan.suite.digest, *((case.name, _identity(case.source)) for case in plan.suite.cases)]
    return Manifest(
        schema_version=SCHEMA_VERSION,
        suite=plan.suite.path.name.encode(errors="replace").decode(),
        digest=hashlib.sha256(ascii(contents).encode()).hexdigest(),
        planned=[job.id for job in plan.whole],
        is_whole_suite=len(plan.whole) == len(plan.known_ids),
        cell=plan.jobs[0].cell if plan.selection.cell is not None and plan.jobs else plan.selection.cell,
        shard=plan.selection.shard,
        limits={
            job.id: Limits(threshold=dict(job.settings.threshold), budget=_budget(job))
            for job in plan.whole
            if job.settings.threshold or job.settings.budget
        },
        derived_limits={
            name: Limits(threshold=dict(job.settings.threshold))
            for job in plan.whole
            if isinstance(job.source, WorkloadStep)
            for name in job.source.derived_names
        },
    )


def _budget(job: PlannedJob) -> dict[str, float]:
    absent = job.source.absent_metrics if isinstance(job.source, WorkloadStep) else ()
    return {name: limit for name, limit in job.settings.budget.items() if name not in absent}


def _identity(source: Source) -> str | None:
    return source.sha256 if isinstance(source, Program | Download) else None
