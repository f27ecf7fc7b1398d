"""Collects the errors and warnings of a configuration, so that they are all reported at once."""

import dataclasses

from xla_bench.system.errors import InputError


@dataclasses.dataclass
class Diagnostics:
    notes: list[tuple[str, str]] = dataclasses.field(default_factory=list)
    warnings: list[str] = dataclasses.field(default_factory=list)
    errors: list[tuple[str, str]] = dataclasses.field(default_factory=list)

    def note(self, label: str, value: str) -> None:
        self.notes.append((label, value))

    def warn(self, message: str, remedy: str) -> None:
        self.warnings.append(f"{message}\n  {remedy}")

    def error(self, cause: str, remedy: str) -> None:
        if (cause, remedy) not in self.errors:
            self.errors.append((cause, remedy))

    def raise_errors(self, outcome: str) -> None:
        if self.errors:
            count = len(self.errors)
            raise InputError(
                f"{count} problem{'' if count == 1 else 's'} would make the build fail; {outcome}.",
                "\n".join(f"- {cause}\n  {remedy}" for cause, remedy in self.errors),
            )
