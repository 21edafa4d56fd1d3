"""Copy a table with one job and with eight, each connection to the source being throttled so that CPU is no limit."""

import contextlib
import socket
import socketserver
import threading
import time
from collections.abc import Iterator
from urllib.parse import urlsplit

from harness import served_cluster
from side_by_side import MB, Comparison, arguments, create_events, load_events, scratch, table_digest

TABLE = "//home/events"
# Two for each of the 8 streams of 8 jobs.
RANGES = 128


def forward(source: socket.socket, sink: socket.socket, bytes_per_second: float) -> None:
    with contextlib.suppress(OSError):
        due = 0.0
        while piece := source.recv(16 << 10):
            # A late wake-up is made up for, but an idle connection saves nothing.
            due = max(due, time.monotonic() - 0.05) + len(piece) / bytes_per_second
            time.sleep(max(0, due - time.monotonic()))
            sink.sendall(piece)
    with contextlib.suppress(OSError):
        sink.shutdown(socket.SHUT_RDWR)


@contextlib.contextmanager
def throttled(url: str, bytes_per_second: float) -> Iterator[str]:
    """Give another address of a server, at which each connection has this rate in each direction."""

    class Connection(socketserver.BaseRequestHandler):
        def handle(self) -> None:
            with socket.create_connection(("127.0.0.1", urlsplit(url).port or 80)) as server:
                for end in (server, self.request):
                    end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, True)
                threading.Thread(target=forward, args=[self.request, server, bytes_per_second], daemon=True).start()
                forward(server, self.request, bytes_per_second)

    class Link(socketserver.ThreadingTCPServer):
        daemon_threads = True
        request_queue_size = 256

    with Link(("127.0.0.1", 0), Connection) as link:
        threading.Thread(target=link.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{link.server_address[1]}"
        link.shutdown()


def main() -> None:
    parser = arguments(__doc__, megabytes=250)
    parser.add_argument("--rate", type=int, default=64_000, help="compressed bytes a second on each connection")
    options = parser.parse_args()
    with (
        scratch() as workspace,
        served_cluster(workspace, "east") as east,
        served_cluster(workspace, "west", "--allow-jobs") as west,
        throttled(east.url, options.rate) as slow_east,
    ):
        load_events(east, TABLE, options.megabytes * MB)
        expected = table_digest(east, TABLE)
        size = max(east.client().get(f"{TABLE}/@{key}") for key in ("data_weight", "uncompressed_data_size"))
        comparison = Comparison(workspace, options, options.megabytes, "MB", [east.pid, west.pid])

        def copy(source: str, job_count: int) -> list[str]:
            return workspace.spec(
                f"""type=remote_copy; proxy="{west.url}"; source_proxy="{source}"; source_token_file=token;
                proxy_discovery=%false; input_table_paths=["{TABLE}"]; output_table_path="{TABLE}";
                range_size={int(size / (RANGES - 0.5))}; executor={{type=cluster; job_count={job_count}}}"""
            )

        # Puts the binary into the file cache, so that neither contender pays for that.
        workspace.run(*copy(east.url, 1))
        for name, job_count in [("8 jobs", 8), ("1 job", 1)]:
            comparison.run(
                name,
                copy(slow_east, job_count),
                prepare=lambda: create_events(west, TABLE),
                check=lambda: table_digest(west, TABLE) == expected,
            )
        comparison.print(f"Copy {options.megabytes:,} MB of YSON at {options.rate:,} bytes/s a connection")


if __name__ == "__main__":
    main()
