"""Writes every command and flag into docs/commands.md, from the parsers themselves."""

from collections import defaultdict
from pathlib import Path

from xla_bench.cli.main import COMMANDS, parser_of

PAGE = Path(__file__).resolve().parent.parent / "docs" / "commands.md"
MARK = "<!-- python -m tools.update_reference writes all that follows. -->\n"
_SHARED_BY = 3


def reference() -> str:
    flags = {name: _flags_of(name) for name in COMMANDS}
    takers = defaultdict(list)
    for name, own in flags.items():
        for flag in own:
            takers[flag].append(name)
    shared = defaultdict(list)
    for flag, names in takers.items():
        if len(names) >= _SHARED_BY:
            shared[", ".join(names)].append(flag)
    parts = []
    for name, summary in COMMANDS.items():
        usage = parser_of(name).format_usage().strip().removeprefix("usage: ")
        rest = [flag for flag in flags[name] if len(takers[flag]) < _SHARED_BY]
        more = " It takes [shared flags](#shared-flags) too." * (len(rest) < len(flags[name]))
        parts += [f"## {name}", f"`{usage}`: {summary}.{more}", *([_table(rest)] if rest else [])]
    parts.append("## Shared flags")
    for commands, group in sorted(shared.items(), key=lambda each: -each[0].count(",")):
        parts += [f"For {commands}:", _table(group)]
    return "\n" + "\n\n".join(parts) + "\n"


def _flags_of(command: str) -> list[tuple[str, str]]:
    return [flag for flag in parser_of(command).documented() if flag[0].startswith("-")]


def _table(flags: list[tuple[str, str]]) -> str:
    rows = (f"| `{_cell(spelling)}` | {_cell(meaning)} |" for spelling, meaning in flags)
    return "\n".join(["| Flag | Meaning |", "|---|---|", *rows])


def _cell(text: str) -> str:
    return text.replace("|", r"\|")


if __name__ == "__main__":
    PAGE.write_text(PAGE.read_text().partition(MARK)[0] + MARK + reference())
