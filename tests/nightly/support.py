"""A nightly file in a folder, a clock to move by hand, and a webhook on loopback."""

import contextlib
import json
import threading
from datetime import UTC, datetime, timedelta
from http.server import BaseHTTPRequestHandler, HTTPServer

import yaml

from orchestrator.nightly.file import Nightly, load_nightly
from orchestrator.store.runs import Store


def utc(text):
    return datetime.fromisoformat(text).replace(tzinfo=UTC)


class Clock:
    class Stopped(BaseException):
        pass

    def __init__(self):
        self.time = utc("2026-06-01 02:30")
        self.stops_at = utc("9999-01-01")
        self.jumps = {}  # from when to when

    def set(self, text):
        self.time = utc(text)

    def sleep(self, seconds):
        self.time += timedelta(seconds=seconds)
        for start in [start for start in self.jumps if utc(start) <= self.time]:
            self.set(self.jumps.pop(start))
        if self.time >= self.stops_at:
            raise self.Stopped


def make_nightly(folder, said=None, **keys):
    """By default its one spec is absent, which makes a night that takes no time."""
    path = folder / "nightly.yaml"
    keys = {"schedule": "30 2 * * *", "sweeps": ["absent.yaml"], **keys}
    path.write_text(yaml.safe_dump(keys))
    said = [] if said is None else said
    return Nightly(path, load_nightly(path), Store(folder / "sweep-results"), None, said.append)


@contextlib.contextmanager
def webhook():
    """It answers with its `statuses`, and then accepts each post into its `texts`."""

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            status = server.statuses.pop(0) if server.statuses else 200
            if status == 200:
                server.texts.append(body["text"])
            self.send_response(status)
            self.end_headers()

        def log_message(self, *_):
            pass

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.statuses, server.texts = [], []
        server.url = f"http://127.0.0.1:{server.server_port}/hooks/s3cr3t"
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()
