"""Flags as XLA spells them, on top of argparse. `configure.py` uses this on a bare python3."""

import argparse
import difflib
import math
from collections.abc import Callable, Sequence
from typing import Any, NoReturn

from xla_bench.system.errors import InputError

_TRUTH = {"true": True, "t": True, "yes": True, "1": True, "false": False, "f": False, "no": False, "0": False}


class _HelpFormatter(argparse.RawDescriptionHelpFormatter):
    def _format_action_invocation(self, action: argparse.Action) -> str:
        if action.type is boolean:
            return ", ".join(f"{flag}=false" if action.default else flag for flag in action.option_strings)
        if action.option_strings and action.nargs != 0:
            return f"{', '.join(action.option_strings)}={self._format_args(action, action.dest.upper())}"
        return super()._format_action_invocation(action)


class Parser(argparse.ArgumentParser):
    """Underscores or hyphens, no abbreviations, and flags and files in any order."""

    def __init__(self, prog: str, description: str | None) -> None:
        super().__init__(prog=prog, description=description, allow_abbrev=False, formatter_class=_HelpFormatter)
        self._leftovers: list[tuple[Callable[[str], bool], str]] = []

    def add_boolean(self, *flags: str, default: bool | None = False, help: str) -> None:
        """Takes --flag, --flag=true, --flag=false and --noflag."""
        self.add_argument(*flags, type=boolean, default=default, help=help)

    def collect_flags(self, dest: str, accepts: Callable[[str], bool]) -> None:
        """Gathers the undeclared flags that `accepts` takes, as typed, in a list named `dest`."""
        self._leftovers.append((accepts, dest))

    def parse(self, argv: Sequence[str]) -> argparse.Namespace:
        collected: dict[str, list[str]] = {dest: [] for _, dest in self._leftovers}
        flags: list[str] = []
        files: list[str] = []
        words = iter(argv)
        for word in words:
            if word == "--":
                files.extend(words)
            elif word == "-" or not word.startswith("-"):
                files.append(word)
            elif flag := self._canonical(word, lambda: next(words, None)):
                flags.append(flag)
            else:
                collected[self._collector_of(word)].append(word)
        return self.parse_args([*flags, *(["--", *files] if files else [])], argparse.Namespace(**collected))

    def declared(self) -> list[argparse.Action]:
        """The files and flags, but for --help."""
        return [action for action in self._actions if action.dest != "help"]

    def spelling(self, action: argparse.Action) -> str:
        """As --help shows it."""
        return self._get_formatter()._format_action_invocation(action)

    def format_help(self) -> str:
        files = [self._get_formatter()._format_args(action, action.dest) for action in self._get_positional_actions()]
        self.usage = " ".join(["%(prog)s", *files, "[flags]"])
        return super().format_help()

    def error(self, message: str) -> NoReturn:
        raise InputError(f"{message.removeprefix('argument ')}.", f"See: {self.prog} --help")

    def _canonical(self, word: str, next_word: Callable[[], str | None]) -> str | None:
        """`--name=value`, or None for a flag that was not declared."""
        spelled, equals, value = word.partition("=")
        name = "--" + spelled[2:].replace("-", "_") if spelled.startswith("--") else spelled
        actions = self._option_string_actions
        action = actions.get(name)
        if action is None:
            negated = actions.get("--" + name.removeprefix("--no").lstrip("_"))
            return f"{negated.option_strings[0]}=false" if negated and negated.type is boolean and not equals else None
        if equals or action.nargs == 0:
            return name + equals + value
        if action.type is boolean:
            return f"{name}=true"
        following = next_word()
        if following is None:
            self.error(f"{name} needs a value")
        return f"{name}={following}"

    def _collector_of(self, word: str) -> str:
        dest = next((dest for accepts, dest in self._leftovers if accepts(word)), None)
        if dest is None:
            name = word.partition("=")[0]
            nearest = difflib.get_close_matches(name, self._option_string_actions, n=1)
            self.error(f"unknown flag {name}" + (f" (did you mean {nearest[0]}?)" if nearest else ""))
        return dest


def boolean(text: str) -> bool:
    if text.lower() not in _TRUTH:
        raise argparse.ArgumentTypeError(f"{text!r} is neither true nor false")
    return _TRUTH[text.lower()]


class Choice:
    def __init__(self, values: Sequence[str]) -> None:
        self.values = values

    def __call__(self, text: str) -> str:
        if text.lower() not in self.values:
            raise argparse.ArgumentTypeError(f"{text!r} is not one of {', '.join(self.values)}")
        return text.lower()


def one_of(*values: str) -> dict[str, Any]:
    """Keyword arguments for a flag that takes one of `values`, in any letter case."""
    return {"type": Choice(values), "metavar": "|".join(values)}


def integer_from(minimum: int) -> Callable[[str], int]:
    def convert(text: str) -> int:
        if not text.strip().removeprefix("-").isdecimal() or int(text) < minimum:
            raise argparse.ArgumentTypeError(f"{text!r} is not a whole number of {minimum} or more")
        return int(text)

    return convert


def positive_number(text: str) -> float:
    try:
        number = float(text)
    except ValueError:
        number = math.nan
    if not 0 < number < math.inf:
        raise argparse.ArgumentTypeError(f"{text!r} is not a number above 0")
    return number
