"""Reading one value of a suite file. A reader raises ValueError with what it wanted."""

import math
import re
import shlex
from collections.abc import Callable, Mapping

from xla_bench.engines.environment import split_flags
from xla_bench.results.metrics import METRICS
from xla_bench.suites.mistakes import suggestion

_SCALES: dict[str, Mapping[str, float]] = {
    "s": {"ns": 1e-9, "us": 1e-6, "µs": 1e-6, "ms": 1e-3, "s": 1, "min": 60, "h": 3600},
    "B": {"B": 1, "kB": 1e3, "MB": 1e6, "GB": 1e9, "TB": 1e12, "KiB": 2**10, "MiB": 2**20, "GiB": 2**30, "TiB": 2**40},
    "": {},
}
_QUANTITY = re.compile(r"\s*(\d+(?:\.\d*)?|\.\d+)\s*(\S*)\s*")
_LONGEST_SECONDS = 30 * 24 * 3600


def text(value: object) -> str:
    if isinstance(value, float):
        raise ValueError(f'write {value} in quotation marks: as a number, "3.10" would be 3.1.')
    if not isinstance(value, str) or "\0" in value:
        raise ValueError(f"{_shown(value)} is not text in quotation marks.")
    return value.strip()


def word(value: object) -> str:
    if not (found := text(value)) or "\n" in found:
        raise ValueError("it must be one line of text, and not empty.")
    return found


def words(value: object) -> tuple[str, ...]:
    return tuple(map(word, value if isinstance(value, list) else [value]))


def boolean(value: object) -> bool:
    if not isinstance(value, bool):
        raise ValueError(f"{_shown(value)} is neither true nor false.")
    return value


def integer(minimum: int, maximum: int = 2**31 - 1) -> Callable[[object], int]:
    def read(value: object) -> int:
        if isinstance(value, bool) or not isinstance(value, int) or not minimum <= value <= maximum:
            raise ValueError(f"{_shown(value)} is not a whole number from {minimum} to {maximum:,}.")
        return value

    return read


def one_of(*choices: str) -> Callable[[object], str]:
    def read(value: object) -> str:
        if (found := text(value).lower()) not in choices:
            raise ValueError(f"{_shown(value)} is unknown. {suggestion(found, choices)}")
        return found

    return read


def seconds(value: object) -> float:
    if not 0 < (found := quantity(value, "s")) <= _LONGEST_SECONDS:
        raise ValueError(f"{_shown(value)} is not a time above 0 and up to 30 days.")
    return found


def quantity(value: object, unit: str) -> float:
    """A bare number is in seconds or bytes."""
    scales = {"": 1.0, **{name.lower(): scale for name, scale in _SCALES[unit].items()}}
    if isinstance(value, str) and (match := _QUANTITY.fullmatch(value)) and match[2].lower() in scales:
        return float(match[1]) * scales[match[2].lower()]
    if isinstance(value, int | float) and not isinstance(value, bool) and 0 <= value < 1e300:
        return float(value)
    with_unit = f", or text with one of the units {', '.join(_SCALES[unit])}" if unit else ""
    raise ValueError(f"{_shown(value)} is not a number of 0 or more{with_unit}.")


def fraction(value: object) -> float:
    match = _QUANTITY.fullmatch(str(value))
    if not match or match[2] not in ("", "%") or not math.isfinite(number := float(match[1])):
        raise ValueError(f'{_shown(value)} is not a percentage such as "2%", or a fraction such as 0.02.')
    if not match[2] and number >= 1:
        raise ValueError(f'{number:g} could be {number:g}% or {number * 100:g}%. Write "{number:g}%".')
    return number / 100 if match[2] else number


def thresholds(value: object) -> dict[str, float]:
    """By metric. The key "time" stands for every sampled time."""
    table = value if isinstance(value, dict) else {"time": value}
    return {one_of("time", *METRICS)(name): fraction(entry) for name, entry in table.items()}


def budgets(value: object) -> dict[str, float]:
    if not isinstance(value, dict):
        raise ValueError('it must be a table such as { planned_memory = "2 GB" }.')
    named = {one_of(*METRICS)(name): entry for name, entry in value.items()}
    units = {name: METRICS[name].unit if METRICS[name].unit in ("s", "B") else "" for name in named}
    return {name: quantity(entry, units[name]) for name, entry in named.items()}


def flags(value: object) -> tuple[str, ...]:
    parts = value if isinstance(value, list) else [value]
    return tuple(flag for part in parts for flag in split_flags(text(part), "it"))


def command(value: object) -> tuple[str, ...]:
    if isinstance(value, list):
        return tuple(map(text, value))
    line = text(value)
    try:
        return tuple(shlex.split(line))
    except ValueError as error:
        raise ValueError(f"it is not a command: {error}. Quote it as you would in a shell.") from None


def variables(value: object) -> dict[str, str]:
    if not isinstance(value, dict):
        raise ValueError('it must be a table such as { OMP_NUM_THREADS = "1" }.')
    if wrong := [name for name in value if not re.fullmatch(r"[A-Za-z_]\w*", name)]:
        raise ValueError(f"{wrong[0]!r} is not the name of a variable.")
    return {name: str(entry).lower() if isinstance(entry, int) else text(entry) for name, entry in value.items()}


def _shown(value: object) -> str:
    return "a table" if isinstance(value, dict) else "a list" if isinstance(value, list) else repr(value)[:200]
