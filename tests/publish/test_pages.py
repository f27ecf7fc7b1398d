import functools
import http.server
import re
import threading

import pytest
from msgspec.structs import replace

from tests.history.records import SERVER, broken, commit_of, noisy, run_on, stored, timed, written
from tests.reports.browser import HOSTILE, centre_of, drawn, tooltip_at
from tests.verdicts.records import op
from xla_bench.cli.main import main
from xla_bench.history.entry import Origin
from xla_bench.publish.update import SiteUpdate
from xla_bench.results.criteria import Criteria, Limits
from xla_bench.verdicts.subject import Subject

REPOSITORY = "https://git.example/acme/models"


def publish(site, result, folder=None, **origin):
    SiteUpdate(site, Subject(result, folder or site), Origin(commit=result.revision.commit, **origin), print).apply(
        None
    )


@pytest.fixture
def pages(site):
    """Serves the folder below a path, as GitHub Pages serves a project."""
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=site.parent)
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}/site/"
        server.shutdown()


TIMES = noisy(25, 0.010, 0.01) + noisy(5, 0.012, 0.01, seed=1)


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    """matmul fails on day 3, and is 20% slower from day 25. Days 10 and 29 have a report."""
    folder = tmp_path_factory.mktemp("pages")

    def run(day, **fields):
        jax = "0.11.1" if day >= 25 else "0.11.0"
        return run_on(day, timed("conv"), broken() if day == 3 else timed(time=TIMES[day], jax=jax, **fields))

    site = stored(folder / "site", [run(day) for day in range(29) if day != 10], repository_url=REPOSITORY)
    stored(site, [run_on(5, machine=SERVER)])
    backfilled = run(10, ops=[op(f"fusion.{number}", 1e-5) for number in range(300)], artifacts={"log": "a #1.log"})
    (written(folder / "out", backfilled) / "a #1.log").write_text("the log")
    publish(site, backfilled, folder / "out", repository_url=REPOSITORY)
    assert main(["publish", str(written(folder / "newest", run(29))), f"--site={site}"]) == 0
    return site


def test_a_change_point_has_its_range_and_a_point_leads_to_its_report_and_artifacts(site, pages, visit):
    page = visit(pages)
    assert page.inner_text("h1") == "1 benchmark got worse in the last 10 runs"
    assert page.locator(".tracks summary").all_inner_texts() == ["Ryzen 7, 8 cores", "1 x MI300X, EPYC 9654"]
    chart = drawn(page, "trend")
    assert page.inner_text("#name") == "matmul"
    spots = [centre_of(dot) for dot in chart.locator(".points > *").all()]
    measured = [time for day, time in enumerate(TIMES) if day != 3]
    ticks = {text.text_content(): centre_of(text)[1] for text in chart.locator("text", has_text=" ms").all()}

    def milliseconds(y):
        return 10 + 2 * (y - ticks["10.0 ms"]) / (ticks["12.0 ms"] - ticks["10.0 ms"])

    assert [milliseconds(y) for _, y in spots] == pytest.approx([1000 * time for time in measured], abs=0.03)
    band = chart.locator(".band rect").first.bounding_box()
    assert [milliseconds(band["y"] + band["height"]), milliseconds(band["y"])] == pytest.approx([9.8, 10.2], abs=0.1)
    assert tooltip_at(chart, *centre_of(chart.locator(".failures > *"))) == ["failed", "2025-01-04 03:00 UTC"]
    assert "jax 0.11.0 → 0.11.1" in page.inner_text("#steps")
    assert page.get_attribute("#steps a:has(code)", "href") == f"{REPOSITORY}/compare/{commit_of(24)}...{commit_of(25)}"

    page.select_option("#metric", "planned_memory")
    page.wait_for_selector("#point-text:has-text('4.10 kB')")
    page.go_back()
    page.wait_for_selector("#legend:has-text('The band is the noise')")
    page.mouse.click(*centre_of(drawn(page, "trend").locator(".points > *").nth(9)))
    page.wait_for_selector("#point-text:has-text('2025-01-11')")
    page.get_by_role("link", name="Report", exact=True).click()
    page.wait_for_selector(".benchmark[open]:has(h2:text-is('matmul')) .chart .points")
    assert 'id="packed"' in next(site.glob("runs/2025-01-11*/index.html")).read_text()
    page.get_by_role("link", name="Artifacts").click()
    with page.expect_download() as download:
        page.get_by_role("link", name="a #1.log").click()
    assert download.value.path().read_text() == "the log"


def test_the_report_behind_a_red_banner_says_that_the_slowdown_still_stands(site, visit):
    page = visit(site / "index.html")
    assert re.fullmatch(r"\+(19|20)\.\d% worse", page.inner_text(".troubled .badge"))
    page.get_by_role("link", name="Report", exact=True).click()
    banner = page.locator(".outcome.warning")
    assert "still stands" in banner.locator("h1").inner_text()
    assert re.match(r"matmul: .* wall time \+(19|20)\.\d% .* 2025-01-26", banner.locator("li").inner_text())


def test_the_link_holds_the_run_the_range_and_the_zoom_and_a_change_of_metric_keeps_them(site, visit):
    page = visit(site / "index.html")
    chart = drawn(page, "trend")
    page.select_option("#window", "30")
    dots = chart.locator(".points > *")
    page.mouse.click(*centre_of(dots.nth(12)))
    (left, y), (right, _) = centre_of(dots.nth(9)), centre_of(dots.nth(15))
    page.mouse.move(left - 5, y)
    page.mouse.down()
    page.mouse.move(right + 5, y, steps=2)
    page.mouse.up()
    page.select_option("#metric", "planned_memory")
    page.wait_for_selector("#point-text:has-text('4.10 kB on 2025-01-14')")
    for shown in (page, visit(page.url)):
        assert drawn(shown, "trend").locator(".points > *").count() == 7
        assert (shown.input_value("#window"), shown.input_value("#metric")) == ("30", "planned_memory")
        assert "2025-01-14" in shown.inner_text("#point-text")


def test_a_link_to_what_the_history_lacks_says_so_and_shows_nothing_else(site, visit):
    page = visit(site / "index.html")
    drawn(page, "trend")
    key = page.get_attribute("[aria-current]", "data-key")
    for address, problem, shows_chart in [
        ("0123456789ab/wall_time", "no benchmark for that link", False),
        (f"{key}/wall_time/2024-12-31_00", "no run 2024-12-31_00", True),
        (f"{key}/wal_time", "no metric wal_time", False),
    ]:
        page.goto(f"{site.as_uri()}/index.html#{address}")
        page.wait_for_selector(f"#problem:has-text('{problem}')")
        assert (page.is_visible("#chart"), page.is_visible("#point")) == (shows_chart, False)
    page.select_option("#metric", "wall_time")
    page.wait_for_selector("#point:has-text('2025-01-30')")
    page.get_by_role("searchbox").fill("softmax")
    assert page.get_by_role("status").inner_text() == "Nothing matches “softmax”."


def test_on_a_phone_a_change_points_size_is_in_view(site, visit):
    page = visit(site / "index.html", phone=True)
    drawn(page, "trend")
    box = page.locator(".listing", has_text="Newest change points").locator(".badge").bounding_box()
    assert box["x"] + box["width"] <= page.evaluate("document.documentElement.scrollWidth") == 390


def test_the_first_run_opens_from_disk_and_its_names_stay_text(tmp_path, visit):
    result = run_on(0, *(timed(name, jax=name) for name in HOSTILE), broken("never ran"))
    publish(tmp_path, result, job=HOSTILE[1], run_url="javascript:window.hacked=1", repository_url="javascript:1")
    page = visit(tmp_path / "index.html")
    page.wait_for_selector("#problem:has-text('No run has measured')")
    for name in HOSTILE:
        page.locator(".tracks li", has_text=name).click()
        page.wait_for_function("name => document.getElementById('name').textContent == name", arg=name)
        assert page.inner_text("#point-text .quiet") == f"jax {name}"
    assert "too few runs" in page.inner_text("#legend")
    assert page.locator("img, a[href^=javascript]").count() == 0
    assert 'href="javascript' not in next(tmp_path.glob("runs/*/index.html")).read_text()


def test_a_newest_run_over_its_budget_turns_the_banner_red(tmp_path):
    criteria = Criteria(limits={"matmul": Limits(budget={"planned_memory": 1000})})
    publish(tmp_path, replace(run_on(0), criteria=criteria))
    assert "<h1>1 benchmark is over budget" in (tmp_path / "index.html").read_text()


def test_one_outlier_is_shown_before_it_is_a_change_point(tmp_path):
    stored(tmp_path, [run_on(day, timed(time=time)) for day, time in enumerate(noisy(15))])
    publish(tmp_path, run_on(15, timed(time=0.02)))
    assert "The last run is an outlier in 1 benchmark" in (tmp_path / "index.html").read_text()
