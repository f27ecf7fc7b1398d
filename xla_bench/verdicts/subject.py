"""What a report is about: a result, a comparison, or a result with its verdicts."""

import dataclasses
import difflib
from collections.abc import Sequence
from pathlib import Path

from msgspec.structs import replace

from xla_bench.results.comparison import Comparisons
from xla_bench.results.criteria import Criteria
from xla_bench.results.model import Benchmark, Result
from xla_bench.system.errors import InputError
from xla_bench.system.groups import grouped
from xla_bench.verdicts.as_compared import as_compared
from xla_bench.verdicts.compare import geometric_means
from xla_bench.verdicts.judge import Baseline, budget_overruns, judge


@dataclasses.dataclass(frozen=True)
class Subject:
    result: Result | None = None  # head, in a comparison
    folder: Path | None = None  # that the result's artifacts are relative to
    comparisons: Comparisons | None = None
    base: Result | None = None
    base_folder: Path | None = None

    @property
    def benchmarks(self) -> list[Benchmark]:
        return self.result.benchmarks if self.result else []

    def require_result(self) -> Result:
        if self.result is None:
            raise InputError("this needs a run's figures, and a comparison has only verdicts.", "Name the result.")
        return self.result

    def judged(
        self,
        baseline: Baseline | None,
        flags: Criteria | None = None,
        command: Sequence[str] = (),
        by_order: bool = False,
    ) -> "Subject":
        """With new verdicts, by the criteria that the result was run with, unless `flags` override them."""
        result = self.require_result()
        found = judge(result, baseline, result.criteria.overridden_by(flags or Criteria()), self.folder, by_order)
        base = (baseline.result, baseline.folder) if baseline else (None, None)
        return Subject(self.result, self.folder, found and replace(found, command=list(command)), *base)

    def with_stored(self, stored: Comparisons) -> "Subject":
        """With the verdicts of a comparison file. An earlier release's `compare` left the budgets out of it."""
        overruns = budget_overruns(self.result, self.result.criteria) if self.result else ()
        rows = [*(row for row in overruns if row not in stored.comparisons), *stored.comparisons]
        return dataclasses.replace(self, comparisons=replace(stored, comparisons=rows))

    def as_compared(self) -> "Subject":
        """With the benchmarks' figures as the verdicts have them, for a report that shows both."""
        if not (self.result and self.comparisons):
            return self
        rows = grouped(self.comparisons.comparisons, lambda row: row.id)
        bases, heads = self.bases_by_id(), {head.id: head for head in self.benchmarks}
        for id in heads.keys() & rows.keys():
            if id in bases:
                bases[id], heads[id] = as_compared(bases[id], heads[id], rows[id])
            else:
                _, heads[id] = as_compared(replace(heads[id], ops=[]), heads[id], rows[id])
        base = self.base and replace(self.base, benchmarks=list(bases.values()))
        return dataclasses.replace(self, result=replace(self.result, benchmarks=list(heads.values())), base=base)

    def bases_by_id(self) -> dict[str, Benchmark]:
        """By head's ids. Where each side has one benchmark, the two belong together whatever they are called."""
        bases = self.base.benchmarks if self.base else []
        if len(bases) == len(self.benchmarks) == 1:
            return {self.benchmarks[0].id: bases[0]}
        return {base.id: base for base in bases}

    def has_baseline(self) -> bool:
        """Whether a comparison was made or tried, which verdicts on budgets alone are not."""
        if self.comparisons is None or self.result is None:
            return self.comparisons is not None
        overruns = list(budget_overruns(self.result, self.result.criteria))
        return not overruns or bool(self.comparisons.warnings) or self.comparisons.comparisons != overruns

    def only(self, ids: Sequence[str]) -> "Subject":
        result, comparisons = self.result, self.comparisons
        rows = comparisons.comparisons if comparisons else []
        known = list(dict.fromkeys([*(benchmark.id for benchmark in self.benchmarks), *(row.id for row in rows)]))
        for id in ids:
            if id not in known:
                nearest = difflib.get_close_matches(id, known, n=3, cutoff=0)
                raise InputError(f"there is no benchmark {id}.", f"The nearest: {', '.join(nearest) or 'none'}")
        if result:
            result = replace(result, benchmarks=[benchmark for benchmark in result.benchmarks if benchmark.id in ids])
        if comparisons:
            rows = [row for row in rows if row.id in ids]
            differences = [entry for entry in comparisons.differences if entry.id is None or entry.id in ids]
            means = geometric_means(rows)
            comparisons = replace(comparisons, comparisons=rows, differences=differences, geometric_mean=means)
        return dataclasses.replace(self, result=result, comparisons=comparisons)
