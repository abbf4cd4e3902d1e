"""A cache for lookups that several threads make at the same moment."""

from __future__ import annotations

import threading
from collections import defaultdict
from collections.abc import Callable
from typing import Generic, TypeVar

Value = TypeVar("Value")


class Once(Generic[Value]):
    """Remembers a function's results. Threads with the same arguments wait for one call, unlike with `cache`."""

    def __init__(self, function: Callable[..., Value]) -> None:
        self._function = function
        self._results: dict[tuple[object, ...], Value] = {}
        self._locks: defaultdict[tuple[object, ...], threading.Lock] = defaultdict(threading.Lock)

    def __call__(self, *arguments: object) -> Value:
        with self._locks[arguments]:
            if arguments not in self._results:
                self._results[arguments] = self._function(*arguments)
            return self._results[arguments]
