"""The options that `job.py` declares, as one table, and the ways between them, a Job and a result's `setup`."""

import dataclasses
import functools
import shlex
from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, Any

from xla_bench.jobs.job import Job
from xla_bench.jobs.option import Changes, Option, Scope
from xla_bench.jobs.values import ValueType, is_python_version

if TYPE_CHECKING:
    from xla_bench.results.model import Setup

OptionValues = Mapping[str, Any]  # by name, as `ValueType.read` returns them; only those that the user gave


def _declared(record: Any, prefix: tuple[str, ...]) -> Iterator[Option]:
    for field in dataclasses.fields(record):
        if found := field.metadata.get(Option):
            yield dataclasses.replace(found, name=found.name or field.name, field=(*prefix, field.name))
        elif dataclasses.is_dataclass(field.default):
            yield from _declared(field.default, (*prefix, field.name))


OPTIONS = {option.name: option for option in _declared(Job, ())}
TYPES = {name: option.type for name, option in OPTIONS.items()}
SUITE_SCOPES = ~(Scope.PLACEMENT | Scope.OUTPUTS)
SUITE_DEFAULTS = {"processes": 5}


def options_in(scopes: Scope) -> dict[str, Option]:
    return {name: option for name, option in OPTIONS.items() if option.scope in scopes}


def merged(*layers: OptionValues, types: Mapping[str, ValueType] = TYPES) -> dict[str, Any]:
    """A later value replaces an earlier one, or is added to it if its type accumulates."""
    values: dict[str, Any] = {}
    for layer in layers:
        for name, value in layer.items():
            if name in values and types[name].accumulates:
                value = values[name] | value if isinstance(value, dict) else values[name] + value
            values[name] = value
    return values


def uses_runner(values: OptionValues) -> bool:
    return values["engine"] == "hlo_runner" if "engine" in values else "hlo_runner" in values


def conflict(values: OptionValues, dashes: str = "") -> tuple[str, str] | None:
    """The cause and the remedy, if two options exclude each other. `dashes` goes before their names."""
    given = {name: dashes + name for name, value in values.items() if value}
    if "hlo_runner" in given and not uses_runner(values):
        return f"{dashes}hlo_runner names a runner, but {dashes}engine is embedded.", "Give one of them."
    refused = [given[name] for name, option in OPTIONS.items() if option.embedded_only and name in given]
    if refused and uses_runner(values):
        return f"the hlo_runner engine cannot honour {refused[0]}.", "Leave it out, or use the embedded engine."
    installed = [given[name] for name in ("jax", "plugin") if name in given]
    if installed and "python" in given and not is_python_version(values["python"]):
        cause = f"{dashes}python and {installed[0]} both choose the jax to run: an interpreter brings its own jax."
        return cause, "Give one of them, or a Python version such as 3.12."
    if "inputs" in given and "hlo_argument_mode" in given:
        return f"{dashes}inputs and {dashes}hlo_argument_mode both choose the arguments.", "Give one of them."
    if "target" in given and "dump_outputs" in given:
        return f"{dashes}target only compiles, so {dashes}dump_outputs has nothing to save.", "Give one of them."
    return None


def with_options(job: Job, values: OptionValues) -> Job:
    for name, value in values.items():
        job = _replaced(job, OPTIONS[name].field, OPTIONS[name].type.to_field(value))
    return job


def value_in(job: Job, option: Option) -> Any:
    return functools.reduce(getattr, option.field, job)


def flag_texts(job: Job) -> dict[Option, list[str]]:
    """The options that are not at their defaults, each with the texts of the flags that set it."""
    values = {option: value_in(job, option) for option in OPTIONS.values()}
    return {option: option.type.to_flags(value) for option, value in values.items() if value != option.default}


def with_recorded_options(setup: "Setup", job: Job) -> "Setup":
    """Fills `setup.options` with those that change what is measured, and that `setup` has no key for."""
    import msgspec

    options = {
        option.name: " ".join(texts).encode(errors="replace").decode()
        for option, texts in flag_texts(job).items()
        if option.changes != Changes.NOTHING and not hasattr(setup, option.recorded_as or option.name)
    }
    return msgspec.structs.replace(setup, options=options)


def recorded_options(setup: "Setup", changes: Changes) -> dict[str, str]:
    """By name, as text. Leaves out what is not set, and what only another key shows, such as `jax` in `versions`."""
    found = {}
    for name, option in OPTIONS.items():
        value = getattr(setup, name, None) or setup.options.get(name)
        if isinstance(value, dict):
            value = [f"{variable}={entry}" for variable, entry in value.items()]
        if value and option.changes == changes:
            found[name] = shlex.join(value) if isinstance(value, list) else "true" if value is True else value
    return found


def _replaced(record: Any, field: tuple[str, ...], value: object) -> Any:
    name, rest = field[0], field[1:]
    return dataclasses.replace(record, **{name: _replaced(getattr(record, name), rest, value) if rest else value})
