"""The locks by which threads take turns at one connection or writer."""

import os
import threading
import weakref


class Turn:
    """A reentrant lock that is free in a forked child, where the thread that held it does not exist."""

    def __init__(self) -> None:
        self._lock = threading.RLock()
        _ALL.add(self)

    def __enter__(self) -> None:
        self._lock.acquire()

    def __exit__(self, *_: object) -> None:
        self._lock.release()


_ALL: weakref.WeakSet[Turn] = weakref.WeakSet()


def _free_all() -> None:
    for turn in _ALL:
        turn._lock = threading.RLock()


os.register_at_fork(after_in_child=_free_all)
