"""What a suite can say of a job, in [defaults], in a [[benchmark]] or in a cell of a matrix."""

import dataclasses
from collections.abc import Mapping
from typing import Any

from xla_bench.jobs import values
from xla_bench.jobs.schema import OPTIONS, SUITE_DEFAULTS, SUITE_SCOPES, OptionValues, merged, options_in
from xla_bench.jobs.values import ValueType
from xla_bench.results.metrics import METRICS

Layer = Mapping[str, Any]  # by the keys of KEYS


def _thresholds(value: object) -> dict[str, float]:
    """By metric. The key "time" stands for every sampled time."""
    table = value if isinstance(value, dict) else {"time": value}
    return {values.one_of("time", *METRICS)(name): values.fraction(entry) for name, entry in table.items()}


def _budgets(value: object) -> dict[str, float]:
    if not isinstance(value, dict):
        raise ValueError('it must be a table such as { planned_memory = "2 GB" }.')
    named = {values.one_of(*METRICS)(name): entry for name, entry in value.items()}
    return {name: values.quantity(entry, METRICS[name].unit) for name, entry in named.items()}


_OWN_KEYS = {
    "devices": values.count(1),
    "device_kind": values.WORD,
    "optional": values.BOOLEAN,
    "tags": ValueType("", values.words, accumulates=True),
    "threshold": ValueType("", _thresholds, accumulates=True),
    "budget": ValueType("", _budgets, accumulates=True),
    "runs_on": ValueType("", values.words),
    "container": values.WORD,
}
KEYS = {name: option.type for name, option in options_in(SUITE_SCOPES).items()} | _OWN_KEYS


@dataclasses.dataclass(frozen=True)
class Settings:
    options: OptionValues
    devices: int | None = None  # how many
    device_kind: str | None = None
    optional: bool = False
    tags: tuple[str, ...] = ()
    threshold: Mapping[str, float] = dataclasses.field(default_factory=dict)
    budget: Mapping[str, float] = dataclasses.field(default_factory=dict)
    runs_on: tuple[str, ...] = ()
    container: str | None = None

    def option(self, name: str) -> Any:
        return self.options.get(name, OPTIONS[name].default)


def stacked(*layers: Layer) -> Settings:
    given = merged(SUITE_DEFAULTS, *layers, types=KEYS)
    own = {key: given.pop(key) for key in _OWN_KEYS if key in given}
    return Settings(given, **own)
