"""Reading and writing Bazel's rc files."""

import dataclasses
import re
from collections.abc import Iterator, Sequence
from pathlib import Path

CONFIGURED_RC = "xla_configure.bazelrc"
_MAX_IMPORT_DEPTH = 50
_WORD = re.compile(r"""(?:\\.|"(?:\\.|[^"\\])*"?|'(?:\\.|[^'\\])*'?|[^\s"'\\#])+|#.*""")
_QUOTED_PART = re.compile(r"""\\(.)|"((?:\\.|[^"\\])*)"?|'((?:\\.|[^'\\])*)'?""")
_BUILD_COMMANDS = ("always", "common", "build")


@dataclasses.dataclass(frozen=True)
class RcLine:
    command: str
    config: str  # the part after the colon in "build:cuda"
    words: tuple[str, ...]


def format_line(*words: str) -> str:
    def quote(word: str) -> str:
        return '"' + re.sub(r'(["\\])', r"\\\1", word) + '"' if not word or re.search(r"""[\s"'\\#]""", word) else word

    return " ".join(map(quote, words))


def parse(text: str) -> list[RcLine]:
    lines = []
    for raw in re.sub(r"\\\r?\n", "", text).split("\n"):
        if words := [_unquote(word) for word in _WORD.findall(raw) if not word.startswith("#")]:
            command, _, config = words[0].partition(":")
            lines.append(RcLine(command, config, tuple(words[1:])))
    return lines


def read(path: Path, workspace: Path, configured: str | None = None) -> list[RcLine]:
    """The file with its imports in place. `configured` stands in for the workspace's xla_configure.bazelrc."""
    seen: set[Path] = set()

    def lines_of(file: Path, depth: int) -> Iterator[RcLine]:
        if file in seen or depth > _MAX_IMPORT_DEPTH:
            return
        seen.add(file)
        is_replaced = configured is not None and file == workspace / CONFIGURED_RC
        for line in parse((configured or "") if is_replaced else read_text(file)):
            yield line
            if line.command in ("import", "try-import") and line.words:
                yield from lines_of(workspace / line.words[0].replace("%workspace%", str(workspace)), depth + 1)

    return list(lines_of(path, 0))


def read_text(path: Path) -> str:
    """Empty if there is no such file."""
    try:
        return path.read_text(encoding="utf-8-sig", errors="replace") if path.is_file() else ""
    except OSError:
        return ""


def defined_configs(lines: Sequence[RcLine]) -> set[str]:
    return {line.config for line in lines if line.config and line.command in _BUILD_COMMANDS}


def build_flags(lines: Sequence[RcLine], extra: Sequence[str] = ()) -> list[str]:
    """What `bazel build EXTRA` is told, in Bazel's order: each --config is followed by what it stands for."""
    sections: dict[str, list[str]] = {}
    for commands in (("always", "common"), ("build",)):
        for line in lines:
            if line.command in commands:
                sections.setdefault(line.config, []).extend(line.words)
    flags: list[str] = []
    # Only the last use of a config decides anything, so walking backwards expands each just once.
    expanded: set[str] = set()
    pending = joined([*sections.get("", []), *extra])
    while pending:
        flag = pending.pop()
        flags.append(flag)
        name = flag.removeprefix("--config=")
        if name != flag and name not in expanded:
            expanded.add(name)
            pending += joined(sections.get(name, []))
    return flags[::-1]


def startup_flags(lines: Sequence[RcLine]) -> list[str]:
    return joined([word for line in lines if line.command == "startup" for word in line.words])


def values_of(flags: Sequence[str], name: str) -> list[str]:
    return [flag.partition("=")[2] for flag in flags if flag.startswith(f"{name}=")]


def last_value(flags: Sequence[str], name: str) -> str | None:
    """`name` is a flag, such as "--jobs", or a variable within one, such as "--repo_env=CC"."""
    return next((flag[len(name) + 1 :] for flag in reversed(flags) if flag.startswith(f"{name}=")), None)


def joined(words: Sequence[str]) -> list[str]:
    """`--name value` as `--name=value`."""
    flags: list[str] = []
    for word in words:
        if flags and flags[-1].startswith("-") and "=" not in flags[-1] and not word.startswith("-"):
            flags[-1] += f"={word}"
        else:
            flags.append(word)
    return flags


def _unquote(word: str) -> str:
    def inside(match: re.Match[str]) -> str:
        return match.group(1) or re.sub(r"\\(.)", r"\1", match.group(2) or match.group(3) or "")

    return _QUOTED_PART.sub(inside, word)
