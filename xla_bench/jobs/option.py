"""What the schema says of one option."""

import dataclasses
import enum
from typing import Any

from xla_bench.jobs.values import ValueType


class Changes(enum.Enum):
    """What it means if two results differ in an option."""

    NOTHING = enum.auto()  # it only controls the measuring, so a result does not record it
    CONDITIONS = enum.auto()  # the same benchmark under other conditions: a comparison lists the difference
    BENCHMARK = enum.auto()  # another thing is measured: it also starts a trend of its own


class Scope(enum.Flag):
    """What an option is about. Each command takes the options of the scopes that it has a use for."""

    SOFTWARE = enum.auto()  # what compiles and runs the module
    PROCESS = enum.auto()  # the child processes
    MODULE = enum.auto()  # how to read a module
    ARGUMENTS = enum.auto()
    EXECUTION = enum.auto()  # how it runs on the devices
    SAMPLING = enum.auto()
    PLACEMENT = enum.auto()  # which devices; a suite's scheduler decides that
    TARGET = enum.auto()  # compiling in place of running
    OUTPUTS = enum.auto()
    ALL = SOFTWARE | PROCESS | MODULE | ARGUMENTS | EXECUTION | SAMPLING | PLACEMENT | TARGET | OUTPUTS


@dataclasses.dataclass(frozen=True, eq=False)
class Option:
    type: ValueType
    scope: Scope
    changes: Changes
    help: str
    name: str = ""  # of the flag, the suite key and the API keyword; the field's own unless given
    recorded_as: str | None = None  # a key of another name that shows its effect in a result's `setup`
    embedded_only: bool = False  # the hlo_runner engine refuses it
    default: Any = None
    field: tuple[str, ...] = ()  # the attributes that lead to it from a Job


def option(
    default: Any, type: ValueType, scope: Scope, help: str, changes: Changes = Changes.CONDITIONS, **more: Any
) -> Any:
    """Declares a field of a Job, or of one of its parts, to be an option."""
    declared = Option(type, scope, changes, help, default=default, **more)
    if isinstance(default, dict):
        return dataclasses.field(default_factory=dict, metadata={Option: declared})
    return dataclasses.field(default=default, metadata={Option: declared})
