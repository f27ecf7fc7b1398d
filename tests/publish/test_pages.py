import functools
import http.server
import threading

import pytest

from tests.history.records import SERVER, broken, commit_of, noisy, run_on, stored, timed, written
from tests.reports.browser import HOSTILE
from tests.verdicts.records import op
from xla_bench.history.entry import Origin
from xla_bench.publish.update import SiteUpdate
from xla_bench.verdicts.subject import Subject

REPOSITORY = "https://git.example/acme/models"


def publish(site, result, folder=None, **origin):
    SiteUpdate(site, Subject(result, folder or site), Origin(commit=result.revision.commit, **origin), print).apply(
        None
    )


@pytest.fixture
def pages(tmp_path):
    """Serves the folder below a path, as GitHub Pages serves a project."""
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=tmp_path)
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}/site/"
        server.shutdown()


def test_a_change_point_has_its_range_and_a_point_leads_to_its_report_and_artifacts(tmp_path, pages, visit):
    times = noisy(25, 0.010, 0.01) + noisy(5, 0.012, 0.01, seed=1)
    many_ops = [op(f"fusion.{number}", 1e-5) for number in range(300)]

    def run(day, **fields):
        jax = "0.11.1" if day >= 25 else "0.11.0"
        return run_on(day, timed("conv"), broken() if day == 3 else timed(time=times[day], jax=jax, **fields))

    site = stored(tmp_path / "site", [run(day) for day in range(30) if day != 10], repository_url=REPOSITORY)
    stored(site, [run_on(5, machine=SERVER)])
    backfilled = run(10, ops=many_ops, artifacts={"log": "a #1.log"})
    (written(tmp_path / "out", backfilled) / "a #1.log").write_text("the log")
    publish(site, backfilled, tmp_path / "out", repository_url=REPOSITORY)

    page = visit(pages)
    page.wait_for_selector("#chart[data-ready]")
    assert page.inner_text("h1") == "1 benchmark got worse in the last 10 runs"
    assert page.locator(".tracks summary").all_inner_texts() == ["Ryzen 7, 8 cores", "1 x MI300X, EPYC 9654"]
    assert page.inner_text("#name") == "matmul"
    traces = {trace["name"]: trace for trace in page.evaluate("document.getElementById('chart').data")}
    assert traces["runs"]["y"] == pytest.approx([1000 * time for day, time in enumerate(times) if day != 3], rel=1e-4)
    assert traces["band"]["y"][1:3] == pytest.approx([9.8, 10.2], abs=0.1)
    assert traces["failed"]["x"] == [3]
    assert "jax 0.11.0 → 0.11.1" in page.inner_text("#steps")
    assert page.get_attribute("#steps a:has(code)", "href") == f"{REPOSITORY}/compare/{commit_of(24)}...{commit_of(25)}"

    page.select_option("#metric", "planned_memory")
    page.wait_for_selector("#point-text:has-text('4.10 kB')")
    page.go_back()
    page.wait_for_selector("#legend:has-text('The band is the noise')")
    page.locator("#chart .trace:has(.point)").first.locator(".point").nth(9).click(force=True)
    page.wait_for_selector("#point-text:has-text('2025-01-11')")
    page.get_by_role("link", name="Report", exact=True).click()
    page.wait_for_selector(".benchmark[open]:has(h2:text-is('matmul')) .chart .point")
    assert 'id="packed"' in next(site.glob("runs/2025-01-11*/index.html")).read_text()
    page.get_by_role("link", name="Artifacts").click()
    with page.expect_download() as download:
        page.get_by_role("link", name="a #1.log").click()
    assert download.value.path().read_text() == "the log"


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


def test_one_run_far_off_is_shown_before_it_is_a_change_point(tmp_path):
    stored(tmp_path, [run_on(day, timed(time=time)) for day, time in enumerate(noisy(15))])
    publish(tmp_path, run_on(15, timed(time=0.02)))
    assert "The last run is far off in 1 benchmark" in (tmp_path / "index.html").read_text()
