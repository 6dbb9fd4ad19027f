"""Refuses a call that returns before its work is done, since its time would mean nothing."""

import functools
import inspect
import io
import itertools
from collections.abc import AsyncIterator, Callable, Iterable, Iterator
from types import BuiltinFunctionType, FunctionType, MethodType
from typing import Any

import torch

from sweeps.harness.failures import Failure

# Iterators over items that already exist.
_CONTAINERS: list[Iterable[Any]] = [
    [],
    (),
    set(),
    {},
    {}.values(),
    {}.items(),
    reversed([]),
    reversed(()),
]
_EAGER: tuple[type, ...] = (io.IOBase, *(type(iter(each)) for each in _CONTAINERS))
# How futures say that they have finished: concurrent's and torch's, multiprocessing's, and c10d's.
_FUTURES = {"add_done_callback": "done", "successful": "ready", "get_future": "is_completed"}
_OTHERWISE = "or return nothing if making it is what you want timed"
_MOST_DEPTH = 3
_CALLS_TO_TRUST_A_FUTURE = 5  # A worker can finish one before it is looked at.


def require_finished(result: Any, call_again: Callable[[], Any]) -> None:
    if isinstance(result, torch.Tensor):
        return
    items = list(_items(result))
    if items and all(map(_is_function, items)):
        name = getattr(items[0], "__name__", "partial")
        raise Failure(f"the call returns `{name}` without calling it; add (), {_OTHERWISE}")
    if any(map(_done_method, items)):
        _require_done(items, call_again)
    elif lazy := [each for each in items if _is_lazy(each)]:
        if inspect.isgenerator(lazy[0]) or not isinstance(lazy[0], Iterator):
            raise Failure("the call returns a generator or coroutine, so its work is never done")
        # One that every call returns is the benchmark's own state, and not work left undone.
        if not any(each is lazy[0] for each in _items(call_again())):
            raise Failure(
                f"the call returns a lazy iterator (`{type(lazy[0]).__name__}`), so its work is "
                f"never done; consume it, as with list(), {_OTHERWISE}"
            )


def _require_done(items: Iterable[Any], call_again: Callable[[], Any]) -> None:
    for _ in range(_CALLS_TO_TRUST_A_FUTURE):
        if not all(done() for done in map(_done_method, items) if done):
            raise Failure(
                "the call returns a future that has not finished, so its work is not timed; "
                f"wait for its result, {_OTHERWISE}"
            )
        items = list(_items(call_again()))


def _items(value: Any, depth: int = 0) -> Iterator[Any]:
    if isinstance(value, dict | list | tuple) and depth < _MOST_DEPTH:
        for each in itertools.islice(value.values() if isinstance(value, dict) else value, 100):
            yield from _items(each, depth + 1)
    else:
        yield value


def _is_function(value: Any) -> bool:
    return isinstance(value, FunctionType | MethodType | BuiltinFunctionType | functools.partial)


def _done_method(value: Any) -> Callable[[], bool] | None:
    for sign, method in _FUTURES.items():
        if hasattr(type(value), sign) and hasattr(type(value), method):
            return getattr(value, method)  # type: ignore[no-any-return]
    return None


def _is_lazy(value: Any) -> bool:
    is_iterator = isinstance(value, Iterator | AsyncIterator) and not isinstance(value, _EAGER)
    return is_iterator or inspect.isawaitable(value)
