"""Nights on a real Ray cluster: one build is slow, and the digest, dashboard and bisect name it.

python -m tests.performance.nights_end_to_end [--keep FOLDER]
"""

import argparse
import contextlib
import json
import shlex
import shutil
import sys
import tempfile
import time
from pathlib import Path

import pyarrow.parquet as pq
import yaml
from playwright.sync_api import expect, sync_playwright

from tests.support import builds
from tests.support.project import Project, finish
from tests.support.ray_nodes import ray_nodes

SLOWDOWNS = [1, 1, 1, 2, 2]  # of each night's build
FIRST_SLOW = SLOWDOWNS.index(2)
PLANTED = ["slows_a", "slows_b"]
KINDS = [*PLANTED, "steady_a", "steady_b", "steady_c", "steady_d"]
NAME = "kernels"
OFFLINE = ["--disable-gpu", "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"]


def run(team, *words):
    return finish(team.start(*words, "--json"), seconds=1800)


def set_up(team):
    cases = [{"grid": {"kind": KINDS}}]
    team.define(builds.BENCHMARK, builds.MEASURE, name=NAME, cases=cases)
    make_build = shlex.join([sys.executable, "-P", builds.__file__])
    folder = shlex.quote(str(team.folder))
    nightly = {
        "schedule": "30 2 * * *",
        "sweeps": ["spec.yaml"],
        "labels": {"revision": {"command": "cat revision"}},
        "prepare": f"cd {folder} && {make_build} builds/{{revision}} $(cat slowdown) "
        "&& echo {revision} >> prepared",
        "python": "builds/{revision}",
    }
    team.write("nightly.yaml", yaml.safe_dump(nightly))


def run_nights(team):
    nights = []
    for number, slowdown in enumerate(SLOWDOWNS):
        team.write("revision", f"rev{number}")
        team.write("slowdown", str(slowdown))
        # Without --again, a night so soon after the last could be taken for its retry.
        done = run(team, "nightly", "nightly.yaml", "--once", "--again")
        nights.append(json.loads(done.stdout))
        assert "Running on the Ray cluster" in done.stderr, done.stderr
        print(f"rev{number}: {nights[-1]['outcome']}", flush=True)
    prepared = (team.folder / "prepared").read_text().split()
    assert prepared == [night["labels"]["revision"] for night in nights], prepared
    return nights


def check_digest(team, nights):
    """Returns the one night that reports the slowdown."""
    regressed = [night for night in nights if night["outcome"] == "regressed"]
    assert len(regressed) == 1, [night["sweeps"] for night in nights[FIRST_SLOW:]]
    [night] = regressed
    assert night in nights[FIRST_SLOW:]
    digest = (team.store / "nights/nightly" / night["night_id"] / "digest.md").read_text()
    print(digest)
    rows = [line for line in digest.splitlines() if line.startswith("| **regression**")]
    assert [kind for kind in KINDS if f"kind={kind}" in "".join(rows)] == PLANTED
    assert f"{len(PLANTED)} confirmed" in digest
    assert all(f"builds/rev{number}/" in digest for number in (FIRST_SLOW - 1, FIRST_SLOW))
    return night


def check_dashboard(address, night, screenshots):
    expect.set_options(timeout=60_000)
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=OFFLINE)
        page, problems = browser.new_page(), []
        page.on("pageerror", problems.append)
        page.goto(f"{address}/nights/nightly/{night['night_id']}")
        for kind in PLANTED:
            expect(page.locator(".digest tr", has_text=kind)).to_contain_text("regression")
        page.screenshot(path=screenshots / "night.png", full_page=True)
        page.get_by_role("link", name="History", exact=True).click()
        expect(page.get_by_text(f"{len(PLANTED)} regressions")).to_be_visible()
        for kind in KINDS:
            chart = expect(page.locator("figure", has_text=f"kind={kind}"))
            (chart.to_contain_text if kind in PLANTED else chart.not_to_contain_text)("Regression")
        page.wait_for_selector("figure svg")
        page.screenshot(path=screenshots / "history.png", full_page=True)
        # A later night may have a suspicion of its own, which was not reproduced.
        regression = page.locator("li:has(> p > b:text-is('Regression'))").first
        regression.locator("summary", has_text="Reproduce").click()
        regression.get_by_role("link", name="Paired run").click()
        expect(page.locator("main")).to_contain_text(f"{len(PLANTED)} slower")
        browser.close()
    assert not problems, problems


def check_bisect(team):
    names = [f"builds/rev{number}" for number in range(len(SLOWDOWNS))]
    done = run(team, "bisect", "spec.yaml", *names)
    print(done.stderr)
    *steps, answer = map(json.loads, done.stdout.splitlines())
    assert (answer["outcome"], answer["build"]) == ("found", names[FIRST_SLOW]), answer
    slower = [line["params"]["kind"] for line in steps[-1]["cases"] if line["verdict"] == "slower"]
    assert sorted(slower) == PLANTED


def check_download(address, nights):
    with tempfile.TemporaryDirectory() as folder:
        client = Project(Path(folder))
        wanted = ["--name", NAME, "--label", "nightly=nightly"]
        print(client.sweep("download", *wanted, "--store", address, "-o", "all.parquet").stdout)
        rows = pq.read_table(client.folder / "all.parquet").to_pylist()
    assert len(rows) == len(nights) * len(KINDS) * builds.MEASURE["rounds"]
    fastest = [
        min(
            row["median_s"]
            for row in rows
            if (row["run_id"], row["param_kind"]) == (night["sweeps"][0]["run_id"], PLANTED[0])
        )
        for night in nights
    ]
    assert [round(seconds / min(fastest)) for seconds in fastest] == SLOWDOWNS, fastest
    assert len({row["node"] for row in rows}) == 2


@contextlib.contextmanager
def serving(team):
    with team.start("serve", "--port", "0", stderr=None) as server:
        try:
            yield server.stdout.readline().split()[-1].rstrip("/")
        finally:
            server.terminate()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--keep", type=Path, help="a new folder for the store and screenshots")
    keep, start = parser.parse_args().keep, time.monotonic()
    with tempfile.TemporaryDirectory() as scratch, ray_nodes() as nodes:
        for _ in range(2):
            nodes.add(num_cpus=1, num_gpus=0)
        folder = (keep or Path(scratch, "team")).absolute()
        folder.mkdir()
        env = {"SWEEP_STORE": str(folder / "sweep-results"), **nodes.env}
        team = Project(folder, nodes.address, env)
        set_up(team)
        with serving(team) as address:  # It is up all week, so it must notice each new run.
            nights = run_nights(team)
            night = check_digest(team, nights)
            check_bisect(team)
            check_dashboard(address, night, folder)
            check_download(address, nights)
    print(f"Every check passed, in {time.monotonic() - start:.0f} s.")


if __name__ == "__main__":
    main()
