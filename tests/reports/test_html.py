import os
import re
import shutil
import subprocess

import pytest

from orchestrator.reports import html
from tests.reports import examples

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser")
needs_chromium = pytest.mark.skipif(not CHROMIUM, reason="chromium is not on PATH")

FILTER_AND_TURN_THE_PAGE = """<script>
const outcome = document.querySelector(".outcome");
outcome.value = "same";
outcome.dispatchEvent(new Event("change"));
document.querySelector(".next").click();
</script>"""


def without_scripts(page):
    return re.sub(r"<script.*?</script>", "", page, flags=re.DOTALL)


def load(page, folder):
    """The page as Chromium has it once its scripts have run."""
    path = folder / "report.html"
    path.write_text(page, encoding="utf-8")
    flags = [
        *("--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-sync"),
        *("--disable-background-networking", "--disable-component-update"),
        *("--enable-logging=stderr", f"--user-data-dir={folder / 'profile'}"),
        *(["--no-sandbox"] if os.geteuid() == 0 else []),
    ]
    command = [CHROMIUM, *flags, "--dump-dom", path.as_uri()]
    done = subprocess.run(command, capture_output=True, text=True, timeout=120, check=True)
    assert "Uncaught" not in done.stderr
    return without_scripts(done.stdout)


def test_the_page_refers_to_no_other_file():
    page = html.render(examples.planted(), examples.repro)
    assert "<script src" not in page
    assert re.findall(r'(?:src|href)="(.*?)"', without_scripts(page)) == ["data:,"]


def test_the_answer_can_be_read_without_scripts():
    assert "Geometric mean" in without_scripts(html.render(examples.planted(), examples.repro))
    page = without_scripts(html.render(examples.unpaired(), examples.repro))
    for phrase in ("new against old", "cannot be ruled out", "Added: 1 case"):
        assert phrase in page


@needs_chromium
def test_a_browser_draws_and_lists_the_cases_that_a_filter_selects(tmp_path):
    comparison = examples.planted()
    page = load(html.render(comparison, examples.repro) + FILTER_AND_TURN_THE_PAGE, tmp_path)
    same = comparison.arms[0].counts["same"]
    # A point in the chart of ratios, and one for each arm in the chart of times.
    assert page.count('class="point"') == 3 * same
    assert "4 threads, baseline" in page
    assert f"26 to 50 of {same}" in page


@needs_chromium
def test_a_users_text_stays_text_in_a_browser(tmp_path):
    page = load(html.render(examples.full_of_markup(), examples.repro), tmp_path)
    assert "1 to 17 of 17" in page
    assert "&lt;/script&gt;&lt;b id=x&gt;" in page
    assert 'id="x"' not in page
