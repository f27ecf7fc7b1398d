import html
import re

import pytest
from markdown_it import MarkdownIt

from tests.history.records import broken, run_on, timed
from tests.reports.browser import HOSTILE
from tests.verdicts.records import op
from xla_bench.history.entry import Origin
from xla_bench.publish.comment import render_comment
from xla_bench.verdicts.compare import compare_results
from xla_bench.verdicts.subject import Subject

OWN_TAGS = {"h3", "p", "strong", "em", "table", "thead", "tbody", "tr", "th", "td", "details", "summary", "sub"}
OWN_TAGS |= {"ul", "li", "pre", "code", "blockquote"}


def compared(names, slow):
    def side(day, factor):
        costs = {name: 0.01 * (factor if name in slow else 1) for name in names}
        return run_on(day, *(timed(name, cost, processes=5, ops=[op(name, cost)]) for name, cost in costs.items()))

    return Subject(side(1, 1.2), comparisons=compare_results(side(0, 1), side(1, 1.2)))


def as_html(markdown):
    return MarkdownIt("commonmark").enable("table").render(markdown)


def test_regressions_come_first_and_all_else_is_folded():
    text = render_comment(compared(["steady", "slower"], {"slower"}), Origin(), {}, 65536)
    shown, _, folded = text.partition("<details>")
    assert "| slower | regressed | wall time +20.0%" in shown
    assert "The op slower grew from 10.0 ms to 12.0 ms" in shown
    assert "steady" not in shown
    assert "steady" in folded


def test_a_gain_is_shown_unfolded():
    base, head = (run_on(day, timed(time=time, processes=5)) for day, time in enumerate([0.02, 0.01]))
    text = render_comment(Subject(head, comparisons=compare_results(base, head)), Origin(), {}, 65536)
    assert "| matmul | wall time -50.0%" in text.partition("<details>")[0]


@pytest.mark.parametrize("limit", [1000, 5000, 65536])
def test_a_large_suite_is_cut_to_size_with_nothing_left_open(limit):
    names = [f"модель_{number}" for number in range(300)]
    text = render_comment(compared(names, set(names[-3:])), Origin(job="nightly"), {"CI run": "http://ci/1"}, limit)
    assert limit * 0.7 < len(text.encode()) <= limit
    assert all(name in text.partition("<details>")[0] for name in names[-3:])
    assert text.count("<details>") == text.count("</details>")
    assert "cut to fit" in text
    assert '<a href="http://ci/1">' in as_html(text)


def test_one_huge_error_leaves_room_for_the_rest():
    text = render_comment(Subject(run_on(0, broken("huge", "x" * 10**6), timed("fine"))), Origin(), {}, 65536)
    assert len(text) < 65536
    assert "| fine | ok | 10.0 ms" in text


def test_names_stay_text():
    page = as_html(render_comment(compared(HOSTILE, set(HOSTILE)), Origin(job=" ".join(HOSTILE)), {}, 65536))
    assert set(re.findall(r"<(\w+)", page)) <= OWN_TAGS
    cells = {html.unescape(cell).replace("\u2060", "") for cell in re.findall(r"<td>(.*?)</td>", page)}
    assert cells >= set(HOSTILE)
    assert "@name" not in html.unescape(page)
