"""Following an op through a report's page: tables, the timeline, the roofline and its detail."""

import re

import pytest

from tests.history.records import run_on, timed
from tests.reports.browser import centre_of, drawn, page_of, tooltip_at
from tests.trace.examples import training_trace
from tests.trace.xspaces import Space, of_op
from tests.verdicts.records import op
from xla_bench.history.loading import trace_subject
from xla_bench.results.model import Setup
from xla_bench.verdicts.subject import Subject


def trace_page(space, folder):
    return page_of(trace_subject(space.write(folder / "t.xplane.pb")), folder)


def detail(page):
    """The open op's name, and its labelled values."""
    page.wait_for_selector("#op[open] .facts")
    labels, values = (page.locator(f"#op {tag}").all_inner_texts() for tag in ("dt", "dd"))
    return page.inner_text("#op h2"), dict(zip(labels, values, strict=True))


def close_detail(page):
    page.get_by_role("button", name="Close").click()
    page.wait_for_function("!location.hash.includes('op=')")


def open_table(page, title):
    page.locator("summary", has_text=title).click()
    return page.locator(".listing", has_text=title)


def zoom_to_one_event(page, chart, x, y):
    for _ in range(8):
        if (lines := tooltip_at(chart, x, y))[-1] != "Click to zoom in":
            return lines
        page.mouse.click(x, y)
        x, y = centre_of(chart.locator(".points rect").first)
    raise AssertionError(f"still merged: {lines}")


def test_an_op_opens_from_the_banner_every_table_and_every_chart(tmp_path, visit):
    page = visit(trace_page(training_trace(), tmp_path))
    page.locator(".outcome").get_by_role("link", name="gemm.1").first.click()
    name, facts = detail(page)
    assert (name, facts["self"], facts["one execution"], facts["bound by"]) == ("gemm.1", "800 µs", "200 µs", "compute")
    assert facts["compute"] == f"{2 * 4096**3 / 200e-6 / 1e12:.0f} TFLOP/s"  # of two kernels together
    assert page.inner_text("#op .stack") == "model.py:10"
    assert page.inner_text("#op .hlo").startswith("%gemm.1 = (bf16[4096,4096]{1,0}, s8[1024]{0}) custom-call(%x, %x)")
    assert page.locator("#op .chart .names text").text_content() == "gemm.1"
    page.reload()
    assert detail(page)[0] == "gemm.1"

    page.get_by_role("link", name="Show in the timeline").click()
    page.wait_for_selector(".timeline button:text-is('Reset'):enabled")
    timeline = drawn(page, "timeline")
    x, y = centre_of(timeline.locator(".area"))[0], centre_of(timeline.locator(".names text", has_text="gemm").first)[1]
    assert tooltip_at(timeline, x, y)[:2] == ["gemm.1", "sm90_xmma_gemm"]
    timeline.get_by_role("button", name="Reset the zoom").click()

    marks = [("timeline", ".names text:text-is('fusion.2')", "fusion.2"), ("roofline", ".points > *", "gemm.1")]
    for kind, selector, expected in marks:
        page.mouse.click(*centre_of(drawn(page, kind).locator(selector).first))
        assert detail(page)[0] == expected
        close_detail(page)
    for title, expected in [("Roofline", "fusion.2"), ("Collectives", "all-reduce-start.3"), ("gaps", "MemcpyH2D")]:
        open_table(page, title).get_by_role("link", name=expected).first.click()
        assert detail(page)[0] == expected
        close_detail(page)
    page.locator(".listing", has_text="By op").get_by_role("link", name="fusion.2").click()
    detail(page)
    assert "negate(%p)" in page.inner_text("#op .hlo")


def test_a_run_has_an_op_of_two_kernels_at_its_true_rate(tmp_path, visit):
    ops = trace_subject(training_trace().write(tmp_path / "t.xplane.pb")).benchmarks[0].ops
    run = timed("t", setup=Setup(backend="cuda"), ops=ops, artifacts={"xspace": "t.xplane.pb"})
    chart = drawn(visit(page_of(Subject(run_on(0, run), tmp_path), tmp_path)), "roofline")
    name, rates = tooltip_at(chart, *centre_of(chart.locator(".points > *").first))
    assert (name, rates.split(",")[0]) == ("gemm.1", "687 TFLOP/s")
    assert {"989 TFLOP/s", "3.35 TB/s"} <= set(chart.locator("text").all_text_contents())


def test_zooming_reaches_single_kernels_and_a_long_one_is_never_merged(tmp_path, visit):
    space = Space()
    gpu = space.gpu()
    for step in range(3):
        for number in range(1000):
            gpu.event("Stream #1", f"copy_{number}", 1e6 * step + 0.2 * number, 0.1, **of_op(f"copy-done.{number}"))
        gpu.event("Stream #1", "fusion_1", 1e6 * step + 200, 200_000, **of_op("fusion.1"))
    page = visit(trace_page(space, tmp_path))
    chart = drawn(page, "timeline")
    assert chart.locator(".names text").all_text_contents().count("fusion.1") == 3
    assert chart.locator(".legend span").all_inner_texts()[:2] == ["fusion", "copy-done"]
    bars = chart.locator(".points rect[fill='url(#fill-2)']")
    assert (bars.count(), chart.locator(".points rect[fill='url(#fill-1)']").count()) == (3, 3)

    x, y = bars.nth(1).bounding_box()["x"] - 1, centre_of(bars.nth(1))[1]
    assert tooltip_at(chart, x, y)[0] == "1,000 events"
    page.mouse.click(x, y)
    name, kernel, *_, when = zoom_to_one_event(page, chart, *centre_of(bars.nth(100)))
    number = int(name.removeprefix("copy-done."))
    assert (kernel, when[:7]) == (f"copy_{number}", "100 ns,")
    assert float(when.split()[3]) == pytest.approx(1 + 0.2e-6 * number, abs=1e-8)

    zoomed = chart.locator("text").all_text_contents()
    page.reload()
    page.wait_for_selector(".timeline button:text-is('Reset'):enabled")
    assert drawn(page, "timeline").locator("text").all_text_contents() == zoomed


def test_a_gap_is_at_the_same_time_in_its_table_and_the_timeline_which_shows_the_hosts_work(tmp_path, visit):
    space = Space()
    space.plane("/host:CPU").event("python", "$train.py:16 load_batch", 14e6, 2e6)
    gpu = space.gpu()
    gpu.event("Stream #1", "fusion_1", 5.5e6, 8.5e6, **of_op("fusion.1"))
    gpu.event("Stream #1", "fusion_2", 16e6, 1e6, **of_op("fusion.2"))
    page = visit(trace_page(space, tmp_path))
    open_table(page, "gaps").get_by_role("link", name="14.0 s").click()
    page.wait_for_selector(".timeline button:text-is('Reset'):enabled")
    chart = drawn(page, "timeline")
    bar = chart.locator(".points rect[fill='var(--host)']").first
    name, source, cause, when = tooltip_at(chart, *centre_of(bar))
    assert ("load_batch" in name, source, cause, when) == (True, "train.py:16", "python", "2.00 s, from 14.000 s")
    tick = chart.locator("text", has_text=re.compile(r"^14\.0 s$"))
    assert centre_of(tick)[0] == pytest.approx(bar.bounding_box()["x"], abs=2)


def test_overlapping_dots_answer_as_themselves_and_the_slowest_op_is_always_accounted_for(tmp_path, visit):
    def costing(name, time, flop_rate, intensity):
        return op(name, time, flops=flop_rate * time, bytes_accessed=flop_rate * time / intensity)

    ops = [costing("large.1", 1, 1e10, 10), costing("small.1", 0.01, 1e10, 10.3), costing("far.1", 0.1, 1e11, 100)]
    ops += [costing("twin.1", 0.02, 1e9, 3), costing("twin.2", 0.03, 1e9, 3)]
    moving = timed("moving", ops=[op("transpose.1", 2, flops=0, bytes_accessed=1e9), *ops])
    page = visit(page_of(Subject(run_on(0, moving, timed("unknown", ops=[op("sort.1", 2), *ops]))), tmp_path))
    chart = drawn(page, "roofline")
    spots = [centre_of(dot) for dot in chart.locator(".points > *").all()]
    assert 2 < spots[-1][0] - spots[0][0] < 13  # the small dot lies inside the large one
    assert [tooltip_at(chart, *spot)[0] for spot in spots] == ["large.1", "far.1", "twin.2", "twin.2", "small.1"]
    page.mouse.click(*spots[2])
    page.locator("#op").get_by_role("link", name="twin.1").click()
    assert detail(page)[0] == "twin.1"
    close_detail(page)
    assert drawn(page, "bandwidth").locator(".names text").text_content() == "transpose.1"
    assert re.search(r"Not drawn, .*: sort\.1\.", page.locator("figcaption", has_text="Roofline").last.inner_text())


def test_a_name_that_two_modules_use_opens_the_op_of_its_own_row(tmp_path, visit):
    space = Space()
    gpu = space.gpu()
    for program, duration in [(1, 50), (2, 20)]:
        gpu.event("Stream #1", "fusion_1", 100 * program, duration, **of_op("fusion.1", program, f"jit_{program}"))
    page = visit(trace_page(space, tmp_path))
    page.locator(".listing", has_text="By op").locator("tr", has_text="jit_2").get_by_role("link").click()
    assert (detail(page)[1]["module"], detail(page)[1]["self"]) == ("jit_2", "20.0 µs")


def test_the_recorded_tpu_trace_zooms_to_single_ops(tmp_path, corpus, visit):
    page = visit(page_of(trace_subject(corpus / "traces/tpu_v6e_inference.xplane.pb"), tmp_path))
    chart = drawn(page, "timeline")
    assert "are merged" not in page.inner_text("figure:has(.timeline) figcaption")
    name = zoom_to_one_event(page, chart, *centre_of(chart.locator(".points rect").last))[0]
    assert not name.endswith("events")
