"""Calls that need the Ray head, made so that losing it is an error and not a hang.

Ray's own calls wait for the head with no timeout, and then Ray ends the process with exit code 1.
"""

import concurrent.futures
import os
import threading
from collections.abc import Callable
from concurrent.futures import Future
from typing import Any, TypeVar

from orchestrator.cluster.exiting import skip_python_shutdown
from orchestrator.model.errors import SweepError, UsageError

RECONNECT_SETTING = "RAY_gcs_rpc_server_reconnect_timeout_s"
_RAYS_PATIENCE_S = 60
_LOOK_EVERY_S = 0.5
T = TypeVar("T")


class HeadLost(SweepError):
    pass


class Head:
    def __init__(self, address: str, ping: Callable[[], object]) -> None:
        self._address = address
        self._ping = ping
        self._last_ping: Future[object] | None = None
        self._calls: set[Future[Any]] = set()
        setting = os.environ.get(RECONNECT_SETTING, str(_RAYS_PATIENCE_S))
        if not setting.isdecimal():
            raise UsageError(f"{RECONNECT_SETTING} is `{setting}`, not a number of seconds.")
        # The nodes give up after the whole of it, and the run must be saved by then.
        self._patience_s = int(setting) / 2
        self._is_lost = False

    def call(self, function: Callable[[], T]) -> T:
        """It may take as long as it likes, while the head answers other calls."""
        self._calls.add(call := _in_thread(function))
        call.add_done_callback(self._calls.discard)
        silent_s = 0.0  # Counted and not clocked, since this process may have been suspended.
        while not concurrent.futures.wait([call], _LOOK_EVERY_S).done:
            ping = self._last_ping
            if ping and ping.done() and not ping.exception():
                silent_s = 0
            if not ping or ping.done():
                self._last_ping = _in_thread(self._ping)
            silent_s += _LOOK_EVERY_S
            if self._is_lost or silent_s > self._patience_s:
                raise self.lost(f"it has not answered for {self._patience_s:g} s.")
        return call.result()

    def lost(self, reason: str) -> HeadLost:
        self._is_lost = True
        skip_python_shutdown()  # Threads are still waiting for the head.
        return HeadLost(f"Lost the Ray head at {self._address}: {reason}")

    def finish_calls(self) -> None:
        """Waits for those that an interrupt left running. Ray must not shut down under them."""
        calls = [*self._calls.copy(), *filter(None, [self._last_ping])]
        self.call(lambda: concurrent.futures.wait(calls))


def _in_thread(function: Callable[[], T]) -> Future[T]:
    """An executor's threads would be waited for at exit."""
    future: Future[T] = Future()

    def run() -> None:
        try:
            future.set_result(function())
        except BaseException as error:
            future.set_exception(error)

    threading.Thread(target=run, daemon=True).start()
    return future
