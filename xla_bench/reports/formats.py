"""The formats of `xla-bench report`. A renderer is imported when it is used, so that --help stays quick."""

import dataclasses
import pkgutil
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from xla_bench.verdicts.subject import Subject


@dataclasses.dataclass(frozen=True)
class Format:
    renderer: str  # "module:function" in this folder, which takes the arguments of `render` after the first
    suffixes: tuple[str, ...] = ()  # of an --output that chooses it


FORMATS = {
    "table": Format("subject:as_text"),
    "json": Format("subject:as_json", (".json",)),
    "csv": Format("subject:as_csv", (".csv",)),
    "markdown": Format("subject:as_markdown", (".md",)),
    "html": Format("html.report:render_html", (".html", ".htm")),
    "junit": Format("junit:render_junit", (".xml",)),
    "github_action_benchmark": Format("action_benchmark:render_costs"),
    "github_action_benchmark_bigger": Format("action_benchmark:render_rates"),
    "xla_ci": Format("xla_ci:render_xla_ci"),
}


def format_for(suffix: str) -> str:
    return next((name for name, format in FORMATS.items() if suffix.lower() in format.suffixes), "table")


def render(format: str, subject: "Subject", top: int | None = None) -> str:
    """`top` is the rows of each table: 0 for all, and None for the format's own choice."""
    return str(pkgutil.resolve_name(f"{__package__}.{FORMATS[format].renderer}")(subject, top))
