"""The options that `job.py` declares, as one table, and the ways between them, a Job and a result's `setup`."""

import dataclasses
import functools
import shlex
from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, Any

from xla_bench.jobs.job import Job
from xla_bench.jobs.option import Changes, Option, Scope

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


def options_in(scopes: Scope) -> dict[str, Option]:
    return {name: option for name, option in OPTIONS.items() if option.scope in scopes}


def merged(*layers: OptionValues) -> dict[str, Any]:
    """A later value replaces an earlier one, or is added to it if its type accumulates."""
    values: dict[str, Any] = {}
    for layer in layers:
        for name, value in layer.items():
            if name in values and OPTIONS[name].type.accumulates:
                value = values[name] | value if isinstance(value, dict) else values[name] + value
            values[name] = value
    return values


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
