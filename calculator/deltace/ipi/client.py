"""i-PI's own socket client, on a connection that notices when the server is gone."""

import select
import socket
import time
from contextlib import closing
from importlib.metadata import files
from runpy import run_path
from types import SimpleNamespace
from typing import Any

from deltace.errors import DeltaceError
from deltace.ipi.driver import Driver

Address = str | tuple[str, int]  # the path of a unix socket, or a host and port

_SCRIPT = "i-pi-py_driver"
_HEADERS = {b"STATUS", b"INIT", b"POSDATA", b"GETFORCE", b"EXIT"}
_MODE_HINT = 'is its mode "unix" or "inet"?'
_MAX_COUNT = 10**8
_RETRY_SECONDS = 0.1
_STALL_SECONDS = 60  # within a message; between two, i-PI may take any time
# A machine that stops answering is given up after two minutes. A busy server still answers.
_KEEP_ALIVE = {
    "TCP_KEEPIDLE": 60,
    "TCP_KEEPINTVL": 10,
    "TCP_KEEPCNT": 6,
    "TCP_USER_TIMEOUT": 120_000,
}


def run_client(driver: Driver, address: Address, wait: float) -> None:
    """Serve forces until i-PI ends its run. It may take `wait` seconds to start listening."""
    run_driver = _client_loop()
    place = address if isinstance(address, str) else f"{address[0]}:{address[1]}"
    try:
        connection = _connect(address, wait)
    except (OSError, UnicodeError) as error:
        raise DeltaceError(
            f"found no i-PI server at {place} in {wait:g} s: {_cause(error)}"
        ) from None
    # The loop opens its socket itself, so it gets a `socket` module that hands it this one.
    run_driver.__globals__["socket"] = SimpleNamespace(
        **vars(socket) | {"socket": lambda *_: _Connection(connection), "timeout": ()}
    )
    with closing(connection):
        try:
            run_driver(unix=True, driver=driver)
        except OSError as error:
            raise DeltaceError(f"lost the i-PI server at {place}: {_cause(error)}") from None


def _cause(error: Exception) -> str:
    return getattr(error, "strerror", None) or str(error)


def _client_loop() -> Any:
    """i-PI installs it as a script, not as a module."""
    for file in files("ipi") or ():
        if file.name == _SCRIPT:
            return run_path(str(file.locate()))["run_driver"]
    raise DeltaceError(f"this i-PI has no {_SCRIPT}: deltace's `ipi` extra brings one")


def _connect(address: Address, wait: float) -> socket.socket:
    deadline = time.monotonic() + wait
    while True:
        connection = socket.socket(socket.AF_UNIX if isinstance(address, str) else socket.AF_INET)
        connection.settimeout(max(deadline - time.monotonic(), 1))
        try:
            connection.connect(address)
            break
        except OSError as error:
            connection.close()
            may_come = isinstance(error, FileNotFoundError | ConnectionError | BlockingIOError)
            if not may_come or time.monotonic() >= deadline:
                raise
        time.sleep(_RETRY_SECONDS)
    connection.settimeout(None)
    if not isinstance(address, str):
        connection.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
        for name, value in {"TCP_NODELAY": 1, **_KEEP_ALIVE}.items():
            if hasattr(socket, name):
                connection.setsockopt(socket.IPPROTO_TCP, getattr(socket, name), value)
    return connection


class _Connection:
    """Whole messages or an error. i-PI's loop spins for ever on a closed socket, and passes over a
    header that comes in two pieces."""

    def __init__(self, connection: socket.socket) -> None:
        self._connection = connection
        self.send = self.sendall = connection.sendall

    def connect(self, address: str) -> None:
        """It is connected already."""

    def recv_into(self, buffer: Any, size: int) -> int:
        rest = whole = memoryview(buffer).cast("B")[:size]
        while rest:
            if not select.select([self._connection], [], [], _STALL_SECONDS)[0]:
                raise ConnectionError(f"it stalled within a message; {_MODE_HINT}")
            if not (received := self._connection.recv_into(rest)):
                raise ConnectionError("it closed the connection in the middle of a run")
            rest = rest[received:]
        # Items of four bytes are counts, for which the loop allocates at once.
        if size == 4 and not -1 <= (count := whole.cast("i")[0]) <= _MAX_COUNT:
            raise ConnectionError(f"it sent {count} as a count; {_MODE_HINT}")
        return size

    def recv(self, size: int) -> bytes:
        """The loop reads only headers in this way."""
        select.select([self._connection], [], [])
        self.recv_into(header := bytearray(size), size)
        if bytes(header).rstrip() not in _HEADERS:
            raise ConnectionError(f"it sent {bytes(header)!r}, which is no message of i-PI")
        return bytes(header)
