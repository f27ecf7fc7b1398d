"""What `bisect` prints, and the journal that lets it resume."""

import dataclasses
import hashlib
from pathlib import Path

from xla_bench.devices.description import Machine, Record
from xla_bench.results.comparison import Comparisons
from xla_bench.results.folder import DEFAULT_PARENT, claim_folder
from xla_bench.results.store import load_cached, to_json
from xla_bench.system.errors import ExitStatus
from xla_bench.system.files import write_whole


class Step(Record, frozen=True, kw_only=True):
    name: str
    verdict: str  # good, bad or skip
    ratio: float | None = None  # over the good end
    message: str | None = None
    error_kind: str | None = None


class Bisection(Record, frozen=True, kw_only=True):
    schema_version: int
    id: str
    project: str  # jax or XLA
    look_for: str
    status: str  # found; unconfirmed, if the last two do not differ when measured afresh; or not_reproduced
    first_bad: str | None = None
    last_good: str | None = None
    subject: str | None = None  # of the first bad commit
    skipped: list[str] = []  # between those two: any of them may be the true first bad
    message: str | None = None
    steps: list[Step]
    comparison: Comparisons | None = None  # of last_good with first_bad, or else of the ends
    reproduce: str | None = None
    machine: Machine
    command: list[str] = []

    def exit_status(self) -> ExitStatus:
        return ExitStatus.DONE if self.status == "found" else ExitStatus.FAILED


class _Saved(Record, frozen=True, kw_only=True):
    folder: str  # relative to the journal
    steps: list[Step]


@dataclasses.dataclass(frozen=True)
class Journal:
    """The steps so far. It is named after the question, so the same command finds it, and removed with the answer."""

    path: Path
    folder: Path
    steps: dict[str, Step]

    @classmethod
    def open(cls, output_dir: Path | None, question: object, resume: bool) -> "Journal":
        parent = output_dir or DEFAULT_PARENT
        path = parent / f".bisect-{hashlib.sha256(repr(question).encode()).hexdigest()[:16]}.json"
        if resume and (saved := load_cached(path, _Saved)) and (parent / saved.folder).is_dir():
            return cls(path, parent / saved.folder, {step.name: step for step in saved.steps})
        return cls(path, claim_folder(output_dir), {})

    def add(self, *steps: Step) -> None:
        self.steps.update((step.name, step) for step in steps)
        saved = _Saved(folder=str(self.folder.relative_to(self.path.parent)), steps=list(self.steps.values()))
        write_whole(self.path, to_json(saved))

    def close(self) -> None:
        self.path.unlink(missing_ok=True)
