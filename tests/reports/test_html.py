"""A report's page: its parts, its size and its tables."""

import json
import re

import pytest

from tests.history.records import broken, run_on, timed
from tests.reports.browser import HOSTILE, centre_of, drawn, page_of, tooltip_at
from tests.support import ROOT
from tests.trace.examples import training_trace
from tests.trace.xspaces import Space, of_op
from tests.verdicts.records import exact, op, times
from xla_bench.reports.html.report import render_html
from xla_bench.reports.html.samples import sample_chart
from xla_bench.results.model import Metric, Notice
from xla_bench.verdicts.judge import Baseline
from xla_bench.verdicts.subject import Subject

MATMUL = """HloModule m
ENTRY main {
  a = f32[256,256] parameter(0)
  ROOT dot = f32[256,256] dot(a, a), lhs_contracting_dims={1}, rhs_contracting_dims={0}
}"""


def compared(base, head):
    return Subject(head).judged(Baseline(base))


def test_a_real_run_has_every_part_in_one_small_file(xla_bench, tmp_path, visit):
    (tmp_path / "matmul.hlo").write_text(MATMUL)
    xla_bench("run", "matmul.hlo", "--num_repeats=20", "--output_dir=out")
    xla_bench("report", "out", "--output=alone/report.html")
    assert (tmp_path / "alone/report.html").stat().st_size < 700_000
    page = visit(tmp_path / "alone/report.html")
    assert re.fullmatch(r"matmul takes [\d.]+ [µm]?s", page.inner_text("h1"))
    assert drawn(page, "samples").locator(".points > *").count() == 20
    assert "thread" in drawn(page, "timeline").inner_text()
    assert "FLOP/s" in drawn(page, "roofline").inner_text()
    assert json.loads((tmp_path / "out/result.json").read_text())["machine"]["hostname"] in page.inner_text(".pair")
    assert page.inner_text(".command").startswith("xla-bench run matmul.hlo --num_repeats=20")

    page.locator(".listing tbody a").first.click()
    first_line = page.inner_text("#op .hlo").partition("\n")[0]
    assert " dot(" in page.inner_text("#op .hlo")
    assert first_line in next(tmp_path.glob("out/**/optimized.hlo")).read_text()
    page.keyboard.press("Escape")

    fill = "getComputedStyle(document.querySelector('.points > *')).fill"
    light = page.evaluate(fill)
    page.emulate_media(color_scheme="dark")
    page.wait_for_function(f"light => {fill} != light", arg=light)
    page.set_viewport_size({"width": 390, "height": 800})
    page.wait_for_function("document.documentElement.scrollWidth <= 390")


def test_a_comparison_leads_with_its_verdict_and_its_op_table_sorts_and_filters(tmp_path, visit):
    ops = [op(f"fusion.{number}", 9e-4 * number) for number in range(1, 15)]
    base = run_on(0, timed("steady", processes=5), timed("slower", processes=5, ops=ops[:-1]))
    head = run_on(1, timed("steady", processes=5), timed("slower", 0.012, processes=5, ops=ops))
    page = visit(page_of(compared(base, head), tmp_path))
    assert page.inner_text(".outcome h1") == "1 benchmark regressed"
    assert page.locator("tbody").first.locator(".badge").all_inner_texts() == ["✕ regressed", "= unchanged"]
    legend = drawn(page, "samples").locator(".legend span")
    assert legend.all_text_contents() == ["base median 10.0 ms", "head median 12.0 ms"]

    table = page.locator(".listing", has_text="Ops, ")
    first = table.locator("tbody tr:visible td").first
    for header, expected in [("time", "fusion.14"), ("time", "fusion.1"), ("op", "fusion.1"), ("op", "fusion.14")]:
        table.get_by_role("button", name=re.compile(f"^{header}")).click()
        assert first.inner_text() == expected
    table.get_by_role("searchbox").fill("softmax")
    assert table.get_by_role("status").inner_text() == "Nothing matches “softmax”."
    table.get_by_role("searchbox").fill("FUSION.7")
    assert (first.inner_text(), table.get_by_role("status").count()) == ("fusion.7", 0)

    page.goto(page.url + "#benchmark=faster")
    page.wait_for_selector("#problem:text-is('This report has no benchmark faster.')")


def test_an_improvement_names_the_op_that_explains_it_on_the_first_screen(tmp_path, visit):
    def run(day, time, *ops):
        return run_on(day, timed(time=time, processes=5, ops=list(ops), profiled_runs=1))

    small = [op(f"copy.{number}", 1e-4 * number, category="copy", shape=f"f32[{number}]") for number in range(1, 5)]
    base = run(0, 0.010, op("reduce-window.1", 0.009, category="reduce-window", stack=["sum.py:7 total"]), *small)
    page = visit(page_of(compared(base, run(1, 0.002, op("loop_fusion.1", 0.002))), tmp_path))
    sentence = page.locator(".outcome li")
    assert re.search(r"reduce-window\.1 and \d more vanished .* about all of the change", sentence.inner_text())
    assert sentence.bounding_box()["y"] < 300
    sentence.get_by_role("link", name="reduce-window.1").click()
    assert page.inner_text("#op .stack") == "sum.py:7 total"
    assert "9.00 ms → none" in page.inner_text("#op")
    page.keyboard.press("Escape")
    page.locator(".listing", has_text="Ops that changed").get_by_role("link", name="loop_fusion.1").click()
    page.wait_for_selector("#op[open] h2:text-is('loop_fusion.1')")


def test_on_a_phone_a_swipe_over_a_chart_scrolls_and_no_column_hides_in_silence(tmp_path, visit):
    def run(day, time, flops):
        metrics = {"wall_time": times(time), "flops": exact(flops, "FLOP")}
        ops = [op("loop_convert_fusion.1", time, shape="bf16[8,2048,4096]", source="model.py:12")]
        return run_on(day, timed("llama_8b/decode[batch=8,context=2048]", metrics=metrics, ops=ops))

    page = visit(page_of(compared(run(0, 0.010, 1e15), run(1, 0.012, 1e15 + 0.5)), tmp_path), phone=True)
    row = page.locator(".stacked tbody tr").first
    for cell in (row.locator(".badge"), row.get_by_text("+20.0%", exact=True)):
        box = cell.bounding_box()
        assert 0 <= box["x"] < box["x"] + box["width"] <= 390
    assert not re.search(r"\de-\d+%", page.locator("main").text_content())
    page.locator(".listing", has_text="Ops, ").get_by_text("Scroll sideways").wait_for()

    chart = drawn(page, "samples")
    x, y = centre_of(chart.locator(".area"))
    before = page.evaluate("scrollY")
    touch = page.context.new_cdp_session(page)
    for kind, step in [("touchStart", 0), *(("touchMove", step) for step in range(1, 8)), ("touchEnd", None)]:
        points = [] if step is None else [{"x": x + step, "y": y + 20 * step}]
        touch.send("Input.dispatchTouchEvent", {"type": kind, "touchPoints": points})
    page.wait_for_function("before => scrollY < before - 50", arg=before)
    assert chart.get_by_role("button", name="Reset the zoom").is_disabled()


def test_names_stay_text_in_tables_charts_and_the_op_detail(tmp_path, visit):
    space = Space()
    gpu = space.gpu(name=HOSTILE[1])
    for place, name in enumerate(HOSTILE):
        gpu.event(f"Stream #1({HOSTILE[5]})", name, 10 * place, 9, **of_op(name))
    space.write(tmp_path / "t.xplane.pb")
    facts = {"flops": 1e6, "bytes_accessed": 1e3, "module": "m"}
    ops = [op(name, 0.001, shape=name, stack=[name], **facts) for name in HOSTILE[::-1]]
    everywhere = {"ops": ops, "findings": [Notice(code="x", message=HOSTILE[0])], "params": {HOSTILE[0]: HOSTILE[1]}}
    head = run_on(0, timed(HOSTILE[0], artifacts={"xspace": "t.xplane.pb"}, **everywhere), *map(broken, HOSTILE[1:3]))
    page = visit(page_of(Subject(head, tmp_path), tmp_path))
    assert sorted(page.locator("main h2").all_inner_texts()) == sorted(HOSTILE[:3])
    assert set(page.locator("td").all_inner_texts()) >= set(HOSTILE)
    assert drawn(page, "roofline").locator(".names text").text_content().startswith('<a href="x">link</a>')
    chart = drawn(page, "timeline")
    last = centre_of(chart.locator(".names text", has_text="link"))
    assert tooltip_at(chart, *last)[0] == HOSTILE[5]
    page.mouse.click(*last)
    assert (page.inner_text("#op .stack"), page.inner_text("#op h2")) == (HOSTILE[5], HOSTILE[5])
    assert page.locator("img, .chart a, a[href=x]").count() == 0


def test_a_recorded_gpu_trace_opens(xla_bench, tmp_path, corpus, visit):
    xla_bench("report", corpus / "traces/rocm_conv_jax08.xplane.pb", "--output=trace.html")
    assert "Stream" in drawn(visit(tmp_path / "trace.html"), "timeline").inner_text()


def test_a_profilers_log_folder_is_reported_on(xla_bench, tmp_path):
    training_trace().write(tmp_path / "logs/plugins/profile/monday/host.xplane.pb")
    page = xla_bench("report", "logs", "--format=html").stdout
    assert "<title>monday: " in page and "is not in the result" not in page


@pytest.mark.parametrize(("content", "reason"), [(None, "is not in the result"), (b"<html>", "cannot be read")])
def test_a_page_says_why_it_has_no_timeline(tmp_path, content, reason):
    if content:
        (tmp_path / "t.xplane.pb").write_bytes(content)
    assert reason in render_html(Subject(run_on(0, timed(artifacts={"xspace": "t.xplane.pb"})), tmp_path))


def test_the_histogram_counts_every_sample_and_one_wild_sample_does_not_set_the_scale():
    chart = sample_chart("wall_time", {"head": Metric.of_times([[1 + n / 1e5 for n in range(10_000)] + [50.0]])}, 100)
    (side,) = chart["sides"]
    assert (sum(side["counts"]), len(side["samples"]), side["beyond"]) == (10_001, 100, 1)
    assert chart["span"][1] < 1.5


def test_both_themes_have_text_of_enough_contrast():
    def luminance(color):
        digits = color if len(color) == 6 else "".join(2 * digit for digit in color)
        parts = [((int(digits[i : i + 2], 16) / 255 + 0.055) / 1.055) ** 2.4 for i in (0, 2, 4)]
        return 0.2126 * parts[0] + 0.7152 * parts[1] + 0.0722 * parts[2] + 0.05

    themes = re.findall(r":root \{(.*?)\}", (ROOT / "xla_bench/reports/html/static/page.css").read_text(), re.DOTALL)
    assert len(themes) == 2
    for theme in themes:
        light = {name: luminance(color) for name, color in re.findall(r"--([\w-]+): #(\w+)", theme)}
        pairs = [(text, back) for text in ("text", "quiet", "accent") for back in ("page", "card", "inset")]
        for text, back in [*pairs, *((tone, f"{tone}-back") for tone in ("good", "warning", "error"))]:
            assert max(light[text] / light[back], light[back] / light[text]) >= 4.5, (text, back)
