"""Shows the machine, its accelerators and its tools, and warns of what harms a benchmark or a build.

The exit status is 1 if jax cannot start or an expectation is not met. With an expectation, a faulty GPU fails too.

Example:
  xla-bench doctor --expect_devices=8 --expect_arch=gfx90a
"""

import argparse
import re

from xla_bench.cli.output import add_format_flag, print_record
from xla_bench.cli.parser import Parser, integer_from
from xla_bench.system.errors import ExitStatus


def add_flags(parser: Parser) -> None:
    parser.add_argument(
        "--expect_devices", type=integer_from(0), metavar="N", help="fail unless there are exactly N GPUs or TPU chips"
    )
    parser.add_argument(
        "--expect_arch", type=_architecture, metavar="ARCH", help="fail unless each is this: sm_90, gfx90a, v6e, ..."
    )
    add_format_flag(parser)


def main(args: argparse.Namespace) -> ExitStatus:
    from xla_bench.cli.progress import showing_progress
    from xla_bench.health.checks import run_checks
    from xla_bench.health.report import health_document, health_tables

    with showing_progress() as report:
        health = run_checks(args.expect_devices, args.expect_arch, report)
    print_record(health, args.format, lambda: health_document(health), lambda: health_tables(health))
    return ExitStatus.DONE if health.healthy else ExitStatus.FAILED


def _architecture(text: str) -> str:
    name = text.strip().lower()
    if cuda := re.fullmatch(r"(?:sm|compute)?_?(\d{1,2})\.?(\d)[af]?", name):
        return f"sm_{cuda.group(1)}{cuda.group(2)}"
    if other := re.fullmatch(r"(gfx[0-9a-f]{3,4})(?::\w+[+-])*|(?:tpu[ _-]?)?(v\d[a-z]?|\d[a-z])", name):
        return other.group(1) or other.group(2)
    raise argparse.ArgumentTypeError(f"{text!r} is not an architecture such as sm_90, 9.0, gfx90a or v6e")
