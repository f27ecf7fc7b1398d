"""Says whether one release or commit is good, bad or to be skipped."""

import dataclasses
from pathlib import Path

from xla_bench.experiments.ab import AbOptions, AbOutcome, compare_jobs, sharing_inputs
from xla_bench.experiments.bisect_record import Step
from xla_bench.experiments.candidates import UNUSABLE, Candidates
from xla_bench.experiments.pairs import SIDES
from xla_bench.experiments.shared_inputs import portable_job
from xla_bench.jobs.job import Job, Progress, Sampling, prefixed
from xla_bench.measure.jobs import measure_job
from xla_bench.results.enums import ErrorKind, Verdict
from xla_bench.results.folder import file_stem
from xla_bench.results.writer import ResultWriter
from xla_bench.system.errors import InputError

METRIC_FOR = {"memory": "planned_memory", "outputs": "planned_memory"}
_SAYS_NOTHING_OF_THE_RELEASE = (ErrorKind.UNREADABLE, ErrorKind.INPUT, ErrorKind.SETUP)
_GPU_WARNINGS = ("gpu_throttled", "gpu_shared")


class Skip(Exception):
    def __init__(self, why: str | None, candidate: str | None = None) -> None:
        super().__init__(why)
        self.candidate = candidate  # the one at fault, if that is known


@dataclasses.dataclass(frozen=True)
class Prober:
    job: Job
    candidates: Candidates
    look_for: str
    options: AbOptions
    folder: Path
    progress: Progress

    def compare(self, base: str, head: str, threshold_ratio: float | None = None) -> AbOutcome:
        """With `threshold_ratio`, it stops once the ratio is known to be above or below that, and takes no profile."""

        jobs = [
            dataclasses.replace(self._job_for(name), profile=self.job.profile and not threshold_ratio)
            for name in (base, head)
        ]
        metric = METRIC_FOR.get(self.look_for, self.look_for)
        options = dataclasses.replace(
            self.options,
            thresholds=dataclasses.replace(self.options.thresholds, metrics=() if metric == "time" else (metric,)),
            check_outputs=self.look_for == "outputs",
        )
        folder = self.folder / file_stem(f"{base[:20]}_vs_{head[:20]}")
        writers = [ResultWriter(folder / side) for side in SIDES]
        report = prefixed(self.progress, f"{head[:20]} against {base[:20]}")
        try:
            with sharing_inputs(jobs[0], jobs[1], options, folder, report) as shared:
                outcome = compare_jobs(shared, options, folder, report, threshold_ratio=threshold_ratio)
        except InputError as error:  # such as a flag that this release lacks
            raise Skip(error.cause) from None
        for writer, benchmark in zip(writers, outcome.benchmarks, strict=True):
            writer.add(benchmark)
            writer.finish(complete=True)
        return outcome

    def step_of(self, name: str, outcome: AbOutcome, threshold_ratio: float | None = None) -> Step:
        """Without `threshold_ratio`, only a certain regression is bad."""
        row = outcome.comparisons[0]
        if row.verdict in (Verdict.FAILED, Verdict.MISSING):
            raise Skip(row.message)
        if self.look_for == "outputs":
            if unchecked := [notice.message for notice in outcome.notices if notice.code == "outputs_unchecked"]:
                raise Skip(unchecked[0])
            wrong = row.verdict == Verdict.WRONG_OUTPUT
            return Step(name=name, verdict="bad" if wrong else "good", message=row.message if wrong else None)
        notes = [notice.message for notice in outcome.notices if notice.code in _GPU_WARNINGS]
        is_bad = row.verdict == Verdict.REGRESSED
        if threshold_ratio and row.ratio:
            is_bad = row.ratio > threshold_ratio
            if row.interval and row.interval[0] < threshold_ratio < row.interval[1]:
                notes.append(f"too close to the threshold of {threshold_ratio:.3f} to be sure")
        return Step(name=name, verdict="bad" if is_bad else "good", ratio=row.ratio, message=" ".join(notes) or None)

    def run_alone(self, name: str, bad_kind: str | None = None) -> Step:
        """Bad if it fails; with `bad_kind`, only if it fails in that way."""
        job = dataclasses.replace(self._job_for(name), sampling=Sampling(num_repeats=3), profile=False)
        folder = self.folder / file_stem(name[:20])
        writer = ResultWriter(folder)
        try:
            benchmark = measure_job(portable_job(job, folder), folder, prefixed(self.progress, name[:20]))
        except InputError as error:
            raise Skip(error.cause) from None
        writer.add(benchmark)
        writer.finish(complete=True)
        kind = benchmark.error_kind
        if kind in _SAYS_NOTHING_OF_THE_RELEASE or (kind and bad_kind and kind != bad_kind):
            raise Skip(benchmark.error)
        return Step(name=name, verdict="bad" if kind else "good", message=benchmark.error, error_kind=kind)

    def _job_for(self, name: str) -> Job:
        try:
            return dataclasses.replace(self.job, runtime=self.candidates.runtime_for(name))
        except UNUSABLE as error:
            raise Skip(str(error), name) from None
