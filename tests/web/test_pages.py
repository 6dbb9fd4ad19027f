import html
import json
import re
import shutil

import pandas as pd
import pyarrow as pa
import pytest
from playwright.sync_api import expect, sync_playwright

from orchestrator.web import history_pages, scatter
from tests.support.stored import case, trial, write_run
from tests.web.support import MARKUP, serving

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser")
OFFLINE = [
    *("--disable-gpu", "--disable-quic", "--no-first-run", "--disable-sync"),
    *("--disable-background-networking", "--disable-component-update"),
]


@pytest.fixture(scope="module")
def browser():
    if not CHROMIUM:
        pytest.skip("chromium is not on PATH")
    expect.set_options(timeout=60_000)
    with sync_playwright() as playwright:
        chromium = playwright.chromium.launch(executable_path=CHROMIUM, args=OFFLINE)
        yield chromium.new_context(viewport={"width": 700, "height": 450})
        chromium.close()


@pytest.fixture
def page(browser):
    """It fails a test whose scripts throw, break the page's policy or ask another host."""
    page, problems = browser.new_page(), []
    page.set_default_timeout(60_000)
    page.on("pageerror", problems.append)
    page.on("console", lambda line: "Content Security" in line.text and problems.append(line.text))
    page.on("request", lambda asked: "//127.0.0.1:" in asked.url or problems.append(asked.url))
    yield page
    page.close()
    assert problems == []


def test_a_run_is_found_and_its_text_stays_text_in_charts_and_logs(site, page):
    page.goto(site.address)
    page.get_by_label("name").select_option(MARKUP)
    expect(page.locator("tbody tr")).to_have_count(1)
    page.locator(".name a").click()
    expect(page.locator(".scatterlayer .point")).to_have_count(2)
    expect(page.locator(".xtitle")).to_have_text(MARKUP)
    expect(page.locator("#x")).to_have_count(0)
    page.get_by_role("link", name="Log", exact=True).click()
    expect(page.locator("pre")).to_contain_text(f"printed {MARKUP}")


def test_a_runs_arms_are_charted_compared_and_downloaded(site, page):
    text = site.http.get(f"/runs/{site.arms.run_id}").text
    [chart] = json.loads(re.search(r'id="points"[^>]*>(.*)</script>', text)[1])["charts"]
    assert [len(points) for _, points in chart["series"]] == [60, 60]
    assert "1 to 50 of 120" in text
    page.goto(site.address + re.search(r'href="([^"]*)">Compare arms', text)[1])
    expect(page.locator(".counts")).to_contain_text("10 slower")
    expect(page.locator(".plot .scatterlayer")).to_have_count(2)
    page.get_by_text("Download").click()
    with page.expect_download() as download:
        page.get_by_role("link", name="Parquet").first.click()
    assert len(pd.read_parquet(download.value.path())) == 720


def test_the_next_page_of_cases_keeps_the_filter(site):
    first = site.http.get(f"/runs/{site.arms.run_id}?tag=odd")
    second = first.url.join(html.unescape(re.search(r'href="([^"]*)">Next', first.text)[1]))
    assert "51 to 60 of 60" in site.http.get(second).text


def test_history_marks_the_change_and_fits_a_phone(site, page):
    page.set_viewport_size({"width": 380, "height": 800})
    page.goto(f"{site.address}/history")
    expect(page.locator("figcaption").first).to_contain_text("n=64")
    expect(page.locator(".annotation-text")).to_have_text(re.compile(r"1\.(49|50)\dx"))
    expect(page.locator(".finding")).to_contain_text("1 suspected slowdown")
    assert page.evaluate("document.documentElement.scrollWidth") == 380


def test_a_long_history_opens_on_its_latest_runs_and_links_to_the_rest(site, monkeypatch):
    monkeypatch.setattr(history_pages, "_LATEST_RUNS", 4)
    latest = site.http.get("/history?name=fft").text
    assert "over 4 runs" in latest
    assert "1 suspected slowdown" in latest  # It takes the runs before these to see it.
    everything = html.unescape(re.search(r'href="([^"]*)">Show all', latest)[1])
    assert "over 16 runs" in site.http.get(f"/history{everything}").text


def test_progress_is_followed_without_a_reload(store, http, page):
    run = write_run(store, [trial(case(n=1), 1e-3)], finished=False)
    record = run.read_record()
    with run.writing():
        page.goto(str(http.base_url))
        expect(page.locator("tbody .badge")).to_have_text("running")
        page.get_by_label("Label").fill("half typed")
        record.tally.ok = 7
        run.write_record(record)
        expect(page.locator("tbody")).to_contain_text("7 ok")
    expect(page.get_by_label("Label")).to_have_value("half typed")


def test_the_bar_moves_before_any_case_has_had_its_last_round(store, http):
    run = write_run(store, [trial(case(), 1e-3, round) for round in range(3)], finished=False)
    record = run.read_record()
    record.tally.ok, record.tally.unfinished = 0, 1
    run.write_record(record)
    widths = re.findall(r'class="(\w+)" style="flex-grow: ([\d.]+)', http.get("/").text)
    assert widths == [("begun", "50.0"), ("unfinished", "50.0")]


def test_a_browser_is_asked_for_the_token_once(site, page):
    with serving(site.store, "secret") as http:
        page.goto(f"{http.base_url}/?name=paired")
        page.get_by_label("Token").fill("secret")
        page.keyboard.press("Enter")
        expect(page.locator("tbody tr")).to_have_count(1)
        assert page.url == f"{http.base_url}/?name=paired"
        page.get_by_role("link", name="Nights").click()
        expect(page.locator(".digest h1")).to_have_text("All well")
        expect(page.locator(".digest td br")).to_have_count(1)
        expect(page.locator("img, #x")).to_have_count(0)


def test_every_link_works_and_every_page_escapes_text_and_has_a_download(site):
    waiting, seen = ["/?until=2026-03-01", "/nights", "/history?name=fft&until=2026-03-01"], set()
    while waiting:
        answer = site.http.get(path := waiting.pop())
        assert answer.status_code == 200, path
        if not answer.headers["content-type"].startswith("text/html"):
            continue
        assert "<b id=x>" not in answer.text, path
        assert 'class="download"' in answer.text or path == "/compare", path
        for href in map(html.unescape, re.findall(r'(?:href|src)="([/?].*?)"', answer.text)):
            url = answer.url.join(href)
            # One of each kind, and all that show the run full of markup.
            kind = re.sub(r"r2026(?!0228)[\w-]+|c[0-9a-f]{15}", "", url.path)
            keys = {(kind, *url.params, MARKUP in url.params.values())}
            if kind.startswith("/api/download"):  # Each format and each choice, not each pair.
                keys = {(kind,), ("download", *url.params, MARKUP in url.params.values())}
            if not keys <= seen:
                seen |= keys
                waiting.append(str(url.raw_path, "ascii"))
    assert {"/compare.md", "/api/download.csv", "/nights/main"} <= {kind for kind, *_ in seen}


def test_a_night_is_compared_with_the_night_before_and_not_with_a_rerun(store, http):
    labels = [{"nightly": "a"}, {"confirms": "a"}, {}, {"nightly": "b"}, {"nightly": "a"}]
    first, *_, last = (write_run(store, [trial(case(), 1e-3)], labels=each) for each in labels)
    assert f"run={first.run_id}&amp;run={last.run_id}" in http.get("/runs/latest").text


def test_an_empty_store_says_how_to_begin(http):
    for path, command in (("/", "submit"), ("/history", "submit"), ("/nights", "nightly")):
        assert f"sweep {command}" in http.get(path).text


def test_a_crowded_chart_is_thinned_but_keeps_its_outlier():
    sizes = range(1, 10_001)
    same = {"hardware": "CPU", "arm": "default", "device": "cpu", "threads": 1, "label": ""}
    rows = [
        {**same, "case_id": f"c{n}", "n": n, "shown_s": n * (9 if n == 7777 else 1)} for n in sizes
    ]
    [chart] = scatter.charts(pa.Table.from_pylist(rows), "n")
    [(_, points)] = chart["series"]
    assert len(points) < 200
    assert "c7777" in [case_id for *_, case_id in points]


def test_a_daytime_runs_history_button_leads_to_a_history_that_holds_it(store, http):
    trials = [trial(case(n=1), 1e-3)]
    nightly = write_run(store, trials, labels={"nightly": "main"}).run_id
    daytime = write_run(store, trials).run_id
    for own, other in ((daytime, nightly), (nightly, daytime)):
        for path in (f"/runs/{own}", f"/runs/{own}/cases/{case(n=1).case_id}"):
            link = re.search(r'"button" href="(/history[^"]*)"', http.get(path).text)[1]
            history = http.get(html.unescape(link)).text
            assert own in history
            assert other not in history


def test_the_history_page_takes_a_prefix_of_the_run_that_found_a_change(site):
    [changed, _] = site.http.get("/api/history?name=fft").json()["series"]
    found = changed["changes"][0]["found_run_id"]
    page = site.http.get(f"/history?name=fft&found={found[:-2]}").text
    assert [each.case_id in page for each in (case(n=64), case(n=8))] == [True, False]
    assert site.http.get("/history?name=fft&found=r1999").status_code == 404
