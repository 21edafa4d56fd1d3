"""Copy a table with one job and with eight, each connection to the source being throttled so that CPU is no limit."""

import threading
import time

from harness import served_cluster
from link import link
from side_by_side import MB, Comparison, arguments, create_events, load_events, scratch, table_digest

TABLE = "//home/events"
# Two for each of the 8 streams of 8 jobs.
RANGES = 128


class Throttle(threading.local):
    """A hook that holds each direction of each connection, which has a thread of its own, to one rate."""

    def __init__(self, bytes_per_second: int) -> None:
        self.bytes_per_second = bytes_per_second
        self.due = 0.0

    def __call__(self, piece: bytes) -> None:
        # A late wake-up is made up for, but an idle connection saves nothing.
        self.due = max(self.due, time.monotonic() - 0.05) + len(piece) / self.bytes_per_second
        time.sleep(max(0, self.due - time.monotonic()))


def main() -> None:
    parser = arguments(__doc__, megabytes=320)
    parser.add_argument("--rate", type=int, default=64_000, help="compressed bytes a second on each connection")
    options = parser.parse_args()
    with (
        scratch() as workspace,
        served_cluster(workspace, "east") as east,
        served_cluster(workspace, "west", "--allow-jobs") as west,
        link(east.url, Throttle(options.rate)) as slow_east,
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
