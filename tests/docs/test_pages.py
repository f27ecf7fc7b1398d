import importlib
import re
import shlex

import pytest

from tests.docs.pages import PAGES, commands
from tests.support import ROOT
from tools import update_reference
from xla_bench.cli.main import COMMANDS, parser_of
from xla_bench.reports.formats import FORMATS
from xla_bench.results.metrics import METRICS

each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)


def assert_parses(line):
    words = shlex.split(re.split(r" [>|] ", line.partition("xla-bench ")[2])[0], comments=True)
    if words:
        parser_of(words[0]).parse(words[1:])


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text("utf-8"), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@each_page
def test_every_command_has_real_flags(page):
    for line in commands(page):
        assert_parses(line)


@pytest.mark.parametrize("command", COMMANDS)
def test_the_examples_in_help_have_real_flags(command):
    examples = re.findall(
        r"^  (xla-bench .*)", importlib.import_module(f"xla_bench.cli.{command}").__doc__, re.MULTILINE
    )
    assert examples
    for line in examples:
        assert_parses(line)


@each_page
def test_every_link_leads_somewhere(page):
    for file, anchor in re.findall(r"\]\(([^):#]*)(?:#([^)]*))?\)", page.read_text("utf-8")):
        target = page.parent / file if file else page
        assert target.exists() and (not anchor or anchor in anchors(target)), (file, anchor)


@each_page
def test_no_placeholder_is_left(page):
    assert not re.findall(r"^[A-Z_]{4,}$", page.read_text("utf-8"), re.MULTILINE)


def test_the_readme_lists_every_page():
    listed = set(re.findall(r"\]\(docs/([\w-]+\.md)", (ROOT / "README.md").read_text("utf-8")))
    assert listed == {page.name for page in ROOT.glob("docs/*.md")}


def test_the_reference_has_todays_flags():
    written = update_reference.PAGE.read_text("utf-8").partition(update_reference.MARK)[2]
    assert written == update_reference.reference(), "run: python -m tools.update_reference"


@pytest.mark.parametrize(("page", "names"), [("results.md", METRICS), ("reports.md", FORMATS)])
def test_every_metric_and_report_format_is_described(page, names):
    text = (ROOT / "docs" / page).read_text("utf-8")
    assert [name for name in names if f"`{name}`" not in text] == []
