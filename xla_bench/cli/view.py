"""Opens a result folder, a log folder or a bare .xplane.pb in TensorBoard, and serves it until Ctrl-C.

It listens on 127.0.0.1 only. From another machine, forward the port: ssh -L 6006:127.0.0.1:6006 HOST

Examples:
  xla-bench view
  xla-bench view host.xplane.pb --port=6007
"""

import argparse
import contextlib
import logging
import os
import sys
import time
from collections.abc import Iterator
from pathlib import Path

from xla_bench.cli.parser import Parser, integer_from
from xla_bench.system.errors import ExitStatus, InputError

_HIGHEST_PORT = 65535


def add_flags(parser: Parser) -> None:
    parser.add_argument(
        "path", nargs="?", type=Path, metavar="PATH", help="default: the newest result in xla-bench-out"
    )
    parser.add_argument("--port", type=integer_from(0), help="0 for any free one; default: the first free from 6006")
    parser.add_boolean("--verbose", help="show TensorBoard's log")


def main(args: argparse.Namespace) -> ExitStatus:
    from xla_bench.results.folder import DEFAULT_PARENT, newest_folder
    from xla_bench.trace.discovery import find_profiles
    from xla_bench.trace.viewer import serving

    if (args.port or 0) > _HIGHEST_PORT:
        raise InputError(f"--port={args.port} is not a port.", f"Give a number up to {_HIGHEST_PORT}.")
    if not args.verbose:
        logging.disable(logging.WARNING)
    if (path := args.path or newest_folder()) is None:
        remedy = "Name a trace or a folder: xla-bench view PATH"
        raise InputError(f"there is no result in {DEFAULT_PARENT.resolve()}.", remedy)
    with serving(find_profiles([path.parent if path.name == "result.json" else path]), args.port) as address:
        print(address, flush=True)
        print("TensorBoard is serving at that address. Ctrl-C stops it.", file=sys.stderr, flush=True)
        with contextlib.nullcontext() if args.verbose else _no_standard_error():
            while True:
                time.sleep(1)  # a signal that another thread takes does not end a longer sleep


@contextlib.contextmanager
def _no_standard_error() -> Iterator[None]:
    """The plugin writes dozens of lines for each page, past Python's logging."""
    kept = os.dup(2)
    os.dup2(os.open(os.devnull, os.O_WRONLY), 2)
    try:
        yield
    finally:
        os.dup2(kept, 2)
