"""Makes the suite.json of a plan."""

import hashlib

from xla_bench.programs.program import Program
from xla_bench.results.criteria import Limits, Manifest
from xla_bench.results.model import SCHEMA_VERSION
from xla_bench.suites.model import Download, LlamaStep, Source
from xla_bench.suites.plan import Plan, PlannedJob


def manifest_of(plan: Plan) -> Manifest:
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
            f"{job.source.case.source.name}_offline": Limits(threshold=dict(job.settings.threshold))
            for job in plan.whole
            if isinstance(job.source, LlamaStep)
        },
    )


def _budget(job: PlannedJob) -> dict[str, float]:
    """Of a model's steps only the prefills have a time to first token, so that budget is theirs alone."""
    budget, step = dict(job.settings.budget), job.source
    if isinstance(step, LlamaStep) and step.case.phase != "prefill":
        budget.pop("time_to_first_token", None)
    return budget


def _identity(source: Source) -> str | None:
    return source.sha256 if isinstance(source, Program | Download) else None
