import json
import re

import pytest

from tests.history.records import broken, run_on, timed
from tests.reports.browser import HOSTILE
from tests.support import ROOT
from tests.trace.examples import training_trace
from tests.trace.xspaces import Space, module_proto, of_op
from tests.verdicts.records import op
from xla_bench.history.loading import trace_subject
from xla_bench.reports.html.profile import profile_charts
from xla_bench.reports.html.report import render_html
from xla_bench.reports.html.samples import sample_chart
from xla_bench.results.model import Metric, Notice, Setup
from xla_bench.verdicts.compare import compare_results
from xla_bench.verdicts.subject import Subject

MATMUL = """HloModule m
ENTRY main {
  a = bf16[1024,1024] parameter(0)
  ROOT dot = bf16[1024,1024] dot(a, a), lhs_contracting_dims={1}, rhs_contracting_dims={0}
}"""


def page_of(subject, folder):
    (folder / "report.html").write_text(render_html(subject), encoding="utf-8")
    return folder / "report.html"


def drawn(page, kind):
    chart = page.locator(f".chart.{kind}").first
    chart.scroll_into_view_if_needed()
    chart.locator(".point").first.wait_for(state="attached")
    return chart


def test_a_real_run_has_every_part_in_one_file(xla_bench, tmp_path, visit):
    (tmp_path / "matmul.hlo").write_text(MATMUL.replace("bf16[1024,1024]", "f32[256,256]"))
    xla_bench("run", "matmul.hlo", "--num_repeats=20", "--output_dir=out")
    xla_bench("report", "out", "--output=alone/report.html")
    page = visit(tmp_path / "alone/report.html")
    assert re.fullmatch(r"matmul takes [\d.]+ [µm]?s", page.inner_text("h1"))
    assert drawn(page, "samples").locator(".scatterlayer .point").count() == 20
    assert "dot" in page.inner_text(".listing tbody") or "fusion" in page.inner_text(".listing tbody")
    assert "thread" in drawn(page, "timeline").inner_text()
    assert "FLOP/s" in drawn(page, "roofline").inner_text()
    assert json.loads((tmp_path / "out/result.json").read_text())["machine"]["hostname"] in page.inner_text(".pair")
    assert page.inner_text(".command").startswith("xla-bench run matmul.hlo --num_repeats=20")

    light = page.evaluate("getComputedStyle(document.querySelector('.ytick text')).fill")
    page.emulate_media(color_scheme="dark")
    page.wait_for_function("light => getComputedStyle(document.querySelector('.ytick text')).fill != light", arg=light)
    page.set_viewport_size({"width": 390, "height": 800})
    page.wait_for_function("document.documentElement.scrollWidth <= 390")


def test_a_comparison_leads_with_its_verdict_and_its_op_table_sorts_by_value(tmp_path, visit):
    ops = [op(f"fusion.{number}", 9e-4 * number) for number in range(1, 15)]
    base = run_on(0, timed("steady", processes=5), timed("slower", processes=5, ops=ops[:-1]))
    head = run_on(1, timed("steady", processes=5), timed("slower", 0.012, processes=5, ops=ops))
    page = visit(page_of(Subject(head, None, compare_results(base, head), base), tmp_path))
    assert page.inner_text("main > :first-child h1") == "1 benchmark regressed"
    assert page.locator("tbody").first.locator(".badge").all_inner_texts() == ["✕ regressed", "= unchanged"]
    assert drawn(page, "samples").locator(".annotation").all_text_contents() == [
        "base median 10.0 ms",
        "head median 12.0 ms",
    ]

    table = page.locator(".listing", has_text="Ops, ")
    first = table.locator("tbody tr:visible td").first
    for header, expected in [("time", "fusion.14"), ("time", "fusion.1"), ("op", "fusion.1"), ("op", "fusion.14")]:
        table.get_by_role("button", name=re.compile(f"^{header}")).click()
        assert first.inner_text() == expected
    table.get_by_role("searchbox").fill("FUSION.7")
    assert first.inner_text() == "fusion.7"


def test_names_stay_text_in_tables_and_charts(tmp_path, visit):
    space = Space()
    gpu = space.gpu(name=HOSTILE[1])
    for place, name in enumerate(HOSTILE):
        gpu.event(f"Stream #1({HOSTILE[5]})", name, 10 * place, 9, **of_op(name))
    space.write(tmp_path / "t.xplane.pb")
    ops = [op(name, 0.001, flops=1e6, bytes_accessed=1e3, shape=name) for name in HOSTILE[::-1]]
    everywhere = {"ops": ops, "findings": [Notice(code="x", message=HOSTILE[0])], "params": {HOSTILE[0]: HOSTILE[1]}}
    head = run_on(0, timed(HOSTILE[0], artifacts={"xspace": "t.xplane.pb"}, **everywhere), *map(broken, HOSTILE[1:3]))
    page = visit(page_of(Subject(head, tmp_path), tmp_path))
    assert sorted(page.locator("h2").all_inner_texts()) == sorted(HOSTILE[:3])
    assert set(page.locator("td").all_inner_texts()) >= set(HOSTILE)
    assert drawn(page, "roofline").locator(".annotation").text_content().startswith('<a href="x">link</a> &amp; %{x}')
    drawn(page, "timeline").locator(".point").last.hover(force=True)
    assert page.locator(".hovertext").text_content().startswith(HOSTILE[5])
    assert page.locator("img, .chart a").count() == 0


def test_an_op_of_two_kernels_is_at_its_true_rate_on_the_roofline(tmp_path):
    space = Space()
    space.add_module("m", 1, module_proto(MATMUL))
    gpu = space.gpu()
    for start, kernel in [(0, "gemm"), (5, "reduce"), (20, "gemm"), (25, "reduce")]:
        gpu.event("Stream #1", kernel, start, 5, **of_op("dot"))
    trace = trace_subject(space.write(tmp_path / "t.xplane.pb"))
    run = timed("t", setup=Setup(backend="cuda"), ops=trace.benchmarks[0].ops, artifacts={"xspace": "t.xplane.pb"})
    for benchmark in (run, trace.benchmarks[0]):
        _, roofline = profile_charts([benchmark], tmp_path)["t"]
        assert roofline["ops"][0][2] == pytest.approx(2 * 1024**3 / 10e-6, rel=1e-3)
        assert (roofline["roofs"], roofline["bandwidth"]) == ([pytest.approx(989.4e12)], 3352e9)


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
