"""Refuses a call that returns before its work is done, since its time would mean nothing."""

import functools
import inspect
import io
from collections.abc import AsyncIterator, Callable, Iterable, Iterator
from typing import Any

from sweeps.harness.failures import Failure

# Iterators over items that already exist.
_CONTAINERS: list[Iterable[Any]] = [[], (), set(), {}, {}.values(), {}.items()]
_EAGER: tuple[type, ...] = (io.IOBase, *(type(iter(each)) for each in _CONTAINERS))
# How futures say that they have finished: concurrent's and torch's, multiprocessing's, and c10d's.
_FUTURES = {"add_done_callback": "done", "successful": "ready", "get_future": "is_completed"}
_CALLS_TO_TRUST_A_FUTURE = 5  # A worker can finish one before it is looked at.


def require_finished(result: Any, call_again: Callable[[], Any]) -> None:
    if inspect.isbuiltin(result) or inspect.ismethod(result) or inspect.isfunction(result):
        raise Failure(f"the call returns `{result.__name__}` without calling it; add ()")
    if isinstance(result, functools.partial):
        raise Failure("the call returns a partial function without calling it; add ()")
    items = _items(result)
    if any(map(_done_method, items)):
        for _ in range(_CALLS_TO_TRUST_A_FUTURE):
            if not all(done() for done in map(_done_method, items) if done):
                raise Failure(
                    "the call returns a future that has not finished, so its work is not timed; "
                    "wait for the result inside the call"
                )
            items = _items(call_again())
    elif items and all(map(_is_lazy, items)):
        if inspect.isgenerator(items[0]) or not isinstance(items[0], Iterator):
            raise Failure("the call returns a generator or coroutine, so its work is never done")
        raise Failure(
            f"the call returns a lazy iterator (`{type(items[0]).__name__}`), so its work is never "
            "done; consume it inside the call, as with list()"
        )


def _items(result: Any) -> list[Any]:
    if isinstance(result, dict):
        return list(result.values())
    return list(result) if isinstance(result, list | tuple) else [result]


def _done_method(value: Any) -> Callable[[], bool] | None:
    for sign, method in _FUTURES.items():
        if hasattr(type(value), sign) and hasattr(type(value), method):
            return getattr(value, method)  # type: ignore[no-any-return]
    return None


def _is_lazy(value: Any) -> bool:
    is_iterator = isinstance(value, Iterator | AsyncIterator) and not isinstance(value, _EAGER)
    return is_iterator or inspect.isawaitable(value)
