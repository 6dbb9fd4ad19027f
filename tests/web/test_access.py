import os
import re
import signal
import subprocess
import sys

import httpx
import pandas as pd
import pytest

from orchestrator.model.errors import UsageError
from orchestrator.store.runs import Store
from orchestrator.web.app import listen
from tests.web.support import serving

TOKEN = "a+secret/token"


@pytest.fixture(scope="module")
def guarded(site):
    with serving(site.store, TOKEN) as http:
        yield http


@pytest.mark.parametrize(
    "path", ["/", "/store/", "/api/runs", "/openapi.json", "/static/site.css", "/nights"]
)
def test_every_route_needs_the_token(guarded, path):
    for wrong in ({}, {"Authorization": "Bearer"}, {"Authorization": f"Bearer {TOKEN}x"}):
        assert guarded.get(path, headers=wrong).status_code == 401
    assert guarded.get(path, params={"token": "wröng"}).status_code == 401
    assert guarded.get(path, headers={"Authorization": f"Bearer {TOKEN}"}).status_code == 200


def test_the_command_line_takes_the_token_from_the_environment(site, guarded, monkeypatch):
    with pytest.raises(UsageError, match="SWEEP_TOKEN"):
        Store(str(guarded.base_url)).run_ids()
    monkeypatch.setenv("SWEEP_TOKEN", TOKEN)
    assert Store(str(guarded.base_url)).run_ids() == site.store.run_ids()


def test_pandas_can_give_the_token_in_the_url(guarded):
    url = guarded.base_url.copy_with(
        path="/api/download.parquet", params={"run": "latest", "token": TOKEN}
    )
    assert len(pd.read_parquet(str(url))) == 6


def test_without_a_token_only_loopbacks_own_names_are_answered(site):
    hosts = {"localhost:80": 200, "[::1]:80": 200, "bench.example": 403, "localhost.example": 403}
    assert {
        host: site.http.get("/api/runs", headers={"Host": host}).status_code for host in hosts
    } == hosts


def test_a_page_may_run_no_script_but_the_servers(site):
    policy = site.http.get("/").headers["content-security-policy"]
    assert "default-src 'none'; script-src 'self';" in policy


def test_the_server_only_reads(site):
    answer = site.http.delete(f"/store/{site.arms.run_id}/run.json")
    assert answer.status_code == 405
    assert "only reads" in answer.json()["error"]


@pytest.mark.parametrize("host", ["0.0.0.0", "::"])
def test_any_address_but_loopback_is_refused_without_a_token(host):
    with pytest.raises(UsageError, match="needs a token"):
        listen(host, 0, has_token=False)


def test_a_port_that_is_taken_is_named(site):
    port = site.http.base_url.port
    with pytest.raises(UsageError, match=f"port {port}: Address already in use"):
        listen("127.0.0.1", port, has_token=False)


WHILE_THREADS_READ = """
import os, threading
from orchestrator.cli.app import main
from orchestrator.store.dataset import trial_batches
from orchestrator.store.runs import Store
from orchestrator.web.read_ahead import ReadAhead

def read():
    run = Store(os.environ["SWEEP_STORE"]).find("latest")
    while list(trial_batches(run)):
        pass

ReadAhead.start = lambda _: [threading.Thread(target=read, daemon=True).start() for _ in range(16)]
main()
"""


@pytest.mark.parametrize(
    "program", [["-m", "orchestrator"], ["-c", WHILE_THREADS_READ]], ids=["idle", "reading"]
)
def test_the_command_prints_its_address_and_stops_quietly(site, program):
    command = [sys.executable, *program, "serve", "--port", "0"]
    env = os.environ | {"SWEEP_STORE": site.store.location, "SWEEP_TOKEN": TOKEN}
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
    with subprocess.Popen(command, env=env, **pipes) as server:
        try:
            address = re.search(r"http://127\.0\.0\.1:\d+", server.stdout.readline())[0]
            answer = httpx.get(f"{address}/api/runs", params={"token": TOKEN}, timeout=60)
        finally:
            server.send_signal(signal.SIGTERM)
        assert server.stdout.read().strip() == ""
    assert server.returncode == 130
    assert answer.json()["total"] == len(site.store.run_ids())
