"""The flags that say what counts as a regression."""

import argparse
import math
from typing import TYPE_CHECKING

from xla_bench.cli.parser import Parser, one_of
from xla_bench.results.metrics import metric_name

if TYPE_CHECKING:
    from xla_bench.results.criteria import Criteria
    from xla_bench.verdicts.thresholds import Thresholds


def add_threshold_flags(parser: Parser, default: str = "1%% for time") -> None:
    parser.add_argument(
        "--threshold",
        type=_thresholds,
        action="extend",
        default=[],
        metavar="[METRIC=]N%",
        help=f"the least change that counts, such as 2%% or 2%%,planned_memory=10%% (default: {default})",
    )
    parser.add_argument("--confidence", type=_confidence, metavar="N%", help="that all intervals hold (default: 99%%)")


def add_verdict_flags(parser: Parser, default_metrics: str = "all") -> None:
    add_threshold_flags(parser)
    parser.add_argument(
        "--metrics",
        type=lambda text: [_metric(name) for name in text.split(",") if name.strip()],
        action="extend",
        default=[],
        metavar="NAME,...",
        help=f"the metrics to judge (default: {default_metrics})",
    )
    parser.add_argument(
        "--fail_on",
        **one_of("regressed", "inconclusive"),
        help="with inconclusive, the exit status is 3 unless a regression is ruled out (default: regressed)",
    )


def criteria_from(args: argparse.Namespace) -> "Criteria":
    """Only what was typed, so that a flag's default does not override a result's own criteria."""
    from xla_bench.results.criteria import Criteria

    metrics, fail_on = getattr(args, "metrics", []), getattr(args, "fail_on", None)
    return Criteria(threshold=dict(args.threshold), confidence=args.confidence, metrics=metrics, fail_on=fail_on)


def thresholds_from(args: argparse.Namespace) -> "Thresholds":
    from xla_bench.verdicts.thresholds import Thresholds

    return Thresholds.of(criteria_from(args))


def _thresholds(text: str) -> list[tuple[str, float]]:
    parts = (part.rpartition("=") for part in text.split(","))
    return [
        ("time" if name.strip().lower() in ("", "time") else _metric(name), _fraction(value))
        for name, _, value in parts
    ]


def _metric(text: str) -> str:
    try:
        return metric_name(text)
    except ValueError as error:
        raise argparse.ArgumentTypeError(str(error).rstrip(".")) from None


def _confidence(text: str) -> float:
    if not 0.5 <= (confidence := _fraction(text)) < 1:
        raise argparse.ArgumentTypeError(f"{text!r} is not from 50% up to, but not including, 100%")
    return confidence


def _fraction(text: str) -> float:
    number, percent, rest = text.strip().partition("%")
    try:
        value = float(number)
    except ValueError:
        value = math.nan
    if rest or not 0 <= value < math.inf:
        raise argparse.ArgumentTypeError(f"{text!r} is not a percentage such as 2%, or a fraction such as 0.02")
    if not percent and value >= 1:
        raise argparse.ArgumentTypeError(f"{text!r} could be {value:g}% or {value * 100:g}%: write the percent sign")
    return value / 100 if percent else value
