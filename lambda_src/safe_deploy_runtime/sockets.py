"""Hang up on an answer that has been given up on. One that drips would otherwise hold its thread for ever."""

from __future__ import annotations

import socket
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from typing import Any

import urllib3

_awaited: ContextVar[list[socket.socket]] = ContextVar("awaited_sockets")


def _watched(pool: Any) -> type:
    class Connection(pool.ConnectionCls):  # type: ignore[misc]
        def getresponse(self) -> Any:
            _awaited.get().append(self.sock)
            return super().getresponse()

    return type(pool.__name__, (pool,), {"ConnectionCls": Connection})


_POOLS = {"http": _watched(urllib3.HTTPConnectionPool), "https": _watched(urllib3.HTTPSConnectionPool)}


def pool_manager() -> urllib3.PoolManager:
    """One for use inside `hanging_up`."""
    manager = urllib3.PoolManager(maxsize=10)
    manager.pool_classes_by_scheme = _POOLS
    return manager


@contextmanager
def hanging_up() -> Iterator[None]:
    """If the block raises, shut the sockets on which it awaited an answer, in whichever thread."""
    sockets: list[socket.socket] = []
    token = _awaited.set(sockets)
    try:
        yield
    except BaseException:
        for each in sockets:
            with suppress(OSError):
                each.shutdown(socket.SHUT_RDWR)
        raise
    finally:
        _awaited.reset(token)
