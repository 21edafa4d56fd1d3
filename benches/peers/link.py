"""A slow way to a loopback server."""

import contextlib
import socket
import socketserver
import threading
import time
from collections.abc import Callable, Iterator
from urllib.parse import urlsplit

Hook = Callable[[bytes], object]


class Latency:
    """A hook that delays each HTTP request, and counts them."""

    def __init__(self, seconds: float) -> None:
        self.seconds = seconds
        self.requests = 0

    def __call__(self, piece: bytes) -> None:
        if piece.startswith((b"GET /", b"POST /", b"PUT /")):
            self.requests += 1
            time.sleep(self.seconds)


def _forward(source: socket.socket, sink: socket.socket, before_send: Hook) -> None:
    with contextlib.suppress(OSError):
        while piece := source.recv(1 << 16):
            before_send(piece)
            sink.sendall(piece)
        sink.shutdown(socket.SHUT_WR)


@contextlib.contextmanager
def link(url: str, before_send: Hook) -> Iterator[str]:
    """Give an address that forwards to `url`, calling `before_send` for each piece in either direction."""

    class Connection(socketserver.BaseRequestHandler):
        def handle(self) -> None:
            with socket.create_connection(("127.0.0.1", urlsplit(url).port or 80)) as server:
                for end in (server, self.request):
                    end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, True)
                threading.Thread(target=_forward, args=[self.request, server, before_send], daemon=True).start()
                _forward(server, self.request, before_send)

    class Listener(socketserver.ThreadingTCPServer):
        daemon_threads = True
        request_queue_size = 256

    with Listener(("127.0.0.1", 0), Connection) as listener:
        threading.Thread(target=listener.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{listener.server_address[1]}"
        listener.shutdown()
