"""What the checks find, gathered so that it is all reported at once."""

import dataclasses

from xla_bench.system.errors import InputError


@dataclasses.dataclass
class Findings:
    facts: list[tuple[str, str]] = dataclasses.field(default_factory=list)
    warnings: list[str] = dataclasses.field(default_factory=list)
    problems: list[tuple[str, str]] = dataclasses.field(default_factory=list)

    def fact(self, label: str, value: str) -> None:
        self.facts.append((label, value))

    def warn(self, seen: str, remedy: str) -> None:
        self.warnings.append(f"{seen}\n  {remedy}")

    def problem(self, cause: str, remedy: str) -> None:
        if (cause, remedy) not in self.problems:
            self.problems.append((cause, remedy))

    def raise_problems(self, outcome: str) -> None:
        if self.problems:
            count = len(self.problems)
            raise InputError(
                f"{count} problem{'' if count == 1 else 's'} would make the build fail; {outcome}.",
                "\n".join(f"- {cause}\n  {remedy}" for cause, remedy in self.problems),
            )
