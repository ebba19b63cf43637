"""A TCP relay in front of the emulator, which can go away and come back on the same port."""

import select
import socket
import socketserver
import threading
from contextlib import suppress


class Relay(socketserver.ThreadingTCPServer):
    """While `is_down`, it drops every connection."""

    daemon_threads = True
    request_queue_size = 128

    def __init__(self, target_port: int) -> None:
        super().__init__(("127.0.0.1", 0), _Pipe)
        self.url = f"http://127.0.0.1:{self.server_address[1]}"
        self.target_port, self.is_down = target_port, False
        threading.Thread(target=self.serve_forever, args=(0.05,), daemon=True).start()


class _Pipe(socketserver.BaseRequestHandler):
    server: Relay

    def handle(self) -> None:
        with suppress(OSError), socket.create_connection(("127.0.0.1", self.server.target_port), timeout=10) as target:
            other = {self.request: target, target: self.request}
            for end in other:
                end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            while True:
                for end in select.select(list(other), [], [])[0]:
                    data = end.recv(65_536)
                    if not data or self.server.is_down:
                        return
                    other[end].sendall(data)
