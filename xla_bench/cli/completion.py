"""Prints the script that completes xla-bench's commands, flags and values when you press Tab.

Examples, for the shell's start-up file:
  eval "$(xla-bench completion bash)"
  eval "$(xla-bench completion zsh)"
  xla-bench completion fish | source
"""

import argparse
import os
import re
from collections.abc import Sequence

from xla_bench.cli.main import COMMANDS, parser_of
from xla_bench.cli.parser import Parser, choices_of, is_boolean, one_of
from xla_bench.devices.targets import TARGET_NAMES
from xla_bench.system.errors import ExitStatus


def add_flags(parser: Parser) -> None:
    parser.add_argument("shell", **one_of("bash", "zsh", "fish"), help="the shell to complete in")


def main(args: argparse.Namespace) -> ExitStatus:
    from argcomplete.shell_integration import shellcode

    print(shellcode(["xla-bench"], shell=args.shell))
    return ExitStatus.DONE


def answer_shell() -> None:
    """Ends the process. argcomplete needs a plain parser, so it gets one with the flags of the command being typed."""
    import argcomplete

    root = argparse.ArgumentParser(prog="xla-bench", allow_abbrev=False)
    root.add_argument("--version", action="store_true")
    commands = root.add_subparsers()
    line = os.environ.get("COMP_LINE", "")
    # It would give up at an earlier `--profile=false`. Spaces keep the cursor's position true.
    os.environ["COMP_LINE"] = re.sub(r"(?<=\s)--\w+=\w+(?=\s)", lambda flag: " " * len(flag[0]), line)
    for name, summary in COMMANDS.items():
        command = commands.add_parser(name, help=summary, allow_abbrev=False)
        if name in line.split():
            _copy_flags(parser_of(name), command)
    argcomplete.autocomplete(root, always_complete_options=False)


def _copy_flags(source: Parser, target: argparse.ArgumentParser) -> None:
    target.add_argument("--flagfile", help="more flags, one on each line")
    for action in source.declared():
        if not action.option_strings:
            target.add_argument(action.dest, nargs="*", choices=_values_of(action))
        elif is_boolean(action):
            target.add_argument(*action.option_strings, action="store_true", help=action.help)
        else:
            copy = target.add_argument(*action.option_strings, default=action.default, help=action.help)
            if values := _values_of(action):
                # `choices` would also refuse a value that was typed earlier in the line, such as a target's file.
                copy.completer = lambda values=values, **_: values  # type: ignore[attr-defined]


def _values_of(action: argparse.Action) -> Sequence[str] | None:
    if "--target" in action.option_strings:
        return TARGET_NAMES
    if action.dest == "model":
        from xla_bench.workloads.llama.catalog import SHAPES

        return list(SHAPES)
    return list(choices_of(action)) or None
