"""suite.json: what a result's folder was meant to hold, and the limits that its benchmarks are judged by."""

import hashlib
from pathlib import Path

from xla_bench.devices.description import Record
from xla_bench.programs.program import Program
from xla_bench.results.model import SCHEMA_VERSION
from xla_bench.results.store import load_record
from xla_bench.suites.model import Download, LlamaStep, Source
from xla_bench.suites.plan import Plan

MANIFEST_FILE = "suite.json"


class Limits(Record, frozen=True, kw_only=True):
    threshold: dict[str, float] = {}
    budget: dict[str, float] = {}


class Manifest(Record, frozen=True, kw_only=True):
    schema_version: int
    suite: str  # its file's name
    digest: str  # of the suite and its modules, the same on every machine
    planned: list[str]  # the ids that all the shards or cells run between them
    is_whole_suite: bool  # no flag left any job out of `planned`
    cell: str | None = None
    shard: tuple[int, int] | None = None
    limits: dict[str, Limits] = {}
    derived_limits: dict[str, Limits] = {}  # by name, since a derived benchmark's id is not known ahead
    is_merged: bool = False

    def limits_of(self, id: str) -> Limits:
        return self.limits.get(id) or self.derived_limits.get(id.partition("[")[0]) or Limits()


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
            job.id: Limits(threshold=dict(job.settings.threshold), budget=dict(job.settings.budget))
            for job in plan.whole
            if job.settings.threshold or job.settings.budget
        },
        derived_limits={
            f"{job.source.case.source.name}_offline": Limits(threshold=dict(job.settings.threshold))
            for job in plan.whole
            if isinstance(job.source, LlamaStep)
        },
    )


def load_manifest(folder: Path) -> Manifest:
    return load_record(folder / MANIFEST_FILE, Manifest, "record of a suite")


def _identity(source: Source) -> str | None:
    return source.sha256 if isinstance(source, Program | Download) else None
