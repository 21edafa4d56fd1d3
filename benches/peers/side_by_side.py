"""What the comparisons share: test data, measuring commands, checking results and printing the table.

Memory and the servers' CPU are read from /proc, so the comparisons run on Linux only.
"""

import argparse
import contextlib
import hashlib
import http.client
import os
import re
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from harness import Cluster, Workspace
from harness.programs import TOKEN, TOOLS, Command

STORED_FORMAT = "<format=binary;complex_type_mode=positional>yson"
MB = 1_000_000


def arguments(description: str | None, megabytes: int) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--megabytes", type=int, default=megabytes, help="size of the table as binary YSON")
    parser.add_argument("--runs", type=int, default=3, help="runs of each contender; the median one is shown")
    parser.add_argument("--only", default="", help="run only the contenders whose name contains this")
    return parser


@contextlib.contextmanager
def scratch() -> Iterator[Workspace]:
    """A workspace on the disk that holds target/, since the system's temporary directory may be memory."""
    with tempfile.TemporaryDirectory(dir=TOOLS) as path:
        yield Workspace(Path(path))


@contextlib.contextmanager
def _table_request(cluster: Cluster, method: str, command: str, path: str, body: Any = None) -> Iterator[Any]:
    headers = {
        "Authorization": f"OAuth {TOKEN}",
        "X-YT-Header-Format": "<format=text>yson",
        "X-YT-Parameters": f'{{path="{path}";input_format={STORED_FORMAT};output_format={STORED_FORMAT};'
        f"table_writer={{max_row_weight={128 << 20}}}}}",
    }
    with contextlib.closing(http.client.HTTPConnection(urlsplit(cluster.url).netloc, blocksize=MB)) as connection:
        connection.request(method, f"/api/v4/{command}", body, headers)
        response = connection.getresponse()
        if response.status != 200:
            raise RuntimeError(response.read().decode())
        yield response


def create_events(cluster: Cluster, path: str) -> None:
    """Create an empty table with the schema of the generated events, replacing whatever is there."""
    from yt import yson

    schema = yson.loads(cluster.workspace.run("events").stdout)
    cluster.client().create("table", path, recursive=True, force=True, attributes={"schema": schema})


def load_events(cluster: Cluster, path: str, size: int) -> None:
    """Fill a new table with `size` bytes of generated rows."""
    create_events(cluster, path)
    with cluster.workspace.start(["events", str(size)], stdout=subprocess.PIPE) as generator:
        write_table(cluster, path, generator.stdout)
        if generator.wait() != 0:
            raise RuntimeError("the generator failed")


def write_table(cluster: Cluster, path: str, rows: Any) -> None:
    """`rows` is a file of binary YSON, which the cluster cuts into frames as a proxy does."""
    with _table_request(cluster, "PUT", "write_table", path, rows):
        pass


def table_digest(cluster: Cluster, path: str) -> str:
    """A hash of all rows in order, as the cluster spells them."""
    with _table_request(cluster, "GET", "read_table", path) as response:
        return hashlib.file_digest(response, "sha256").hexdigest()


@dataclass(frozen=True)
class Cost:
    seconds: float
    cpu_seconds: float
    peak_bytes: int
    server_cpu_seconds: float


def _cpu_seconds(pids: Sequence[int]) -> float:
    fields = (Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split() for pid in pids)
    return sum(int(field[11]) + int(field[12]) for field in fields) / os.sysconf("SC_CLK_TCK")


def peak_bytes(pid: int) -> int:
    """The sum of the peaks of a process and its descendants so far. getrusage would count this script's own."""
    try:
        status = Path(f"/proc/{pid}/status").read_text()
        children = Path(f"/proc/{pid}/task/{pid}/children").read_text().split()
    except OSError:
        return 0
    own = sum(int(line.split()[1]) * 1024 for line in status.splitlines() if line.startswith("VmHWM:"))
    return own + sum(peak_bytes(int(child)) for child in children)


def measure(
    workspace: Workspace, command: Command, env: Mapping[str, str] | None, servers: Sequence[int], code: int = 0
) -> Cost:
    """Run a command that must exit with `code`. Its cost includes all the processes that it starts and waits for."""
    log, peak, ended = workspace.path / "measured.log", 0, threading.Event()

    def watch(pid: int) -> None:
        nonlocal peak
        pause = 0.001
        while not ended.wait(pause):
            peak, pause = max(peak, peak_bytes(pid)), min(0.02, pause * 1.3)

    server_start, start = _cpu_seconds(servers), time.perf_counter()
    with log.open("wb") as output, workspace.start(command, env, stdout=output, stderr=output) as process:
        watcher = threading.Thread(target=watch, args=[process.pid], daemon=True)
        watcher.start()
        _, status, usage = os.wait4(process.pid, 0)
        seconds = time.perf_counter() - start
        ended.set()
        watcher.join()
    if os.waitstatus_to_exitcode(status) != code:
        raise RuntimeError(f"{command} failed:\n{log.read_text(errors='replace')}")
    return Cost(seconds, usage.ru_utime + usage.ru_stime, peak, _cpu_seconds(servers) - server_start)


def _median(
    workspace: Workspace,
    command: Command,
    env: Mapping[str, str] | None,
    servers: Sequence[int],
    runs: int,
    prepare: Callable[[], object],
    check: Callable[[], bool],
) -> Cost:
    costs = []
    for _ in range(runs):
        prepare()
        costs.append(measure(workspace, command, env, servers))
        if not check():
            raise RuntimeError(f"{command} gave a wrong result")
    return sorted(costs, key=lambda cost: cost.seconds)[runs // 2]


class Comparison:
    """Contenders that do the same `amount` of work, in `unit`s, against the same servers."""

    def __init__(
        self, workspace: Workspace, options: argparse.Namespace, amount: float, unit: str, servers: Sequence[int]
    ) -> None:
        self.workspace = workspace
        self.options = options
        self.amount = amount
        self.unit = unit
        self.servers = servers
        self.costs: dict[str, Cost] = {}

    def run(
        self,
        name: str,
        command: Command,
        *,
        prepare: Callable[[], object],
        check: Callable[[], bool],
        env: Mapping[str, str] | None = None,
        runs: int | None = None,
    ) -> None:
        """Measure a contender. `prepare` comes before each run and `check` after it, both untimed."""
        if self.options.only not in name:
            return
        runs = runs or self.options.runs
        self.costs[name] = _median(self.workspace, command, env, self.servers, runs, prepare, check)
        print(f"{name}: {self.costs[name].seconds:.2f} s", file=sys.stderr)

    def print(self, title: str) -> None:
        """Print a Markdown table. The last two columns are each contender's cost as a multiple of the first's."""
        print(f"\n| {title} | {self.unit}/s | Seconds | CPU s | Peak MB | Servers' CPU s | Time | CPU |")
        print("|---|" + "--:|" * 7)
        for name, cost in self.costs.items():
            first = next(iter(self.costs.values()))
            print(
                f"| {name} | {self.amount / cost.seconds:,.0f} | {cost.seconds:.2f} | {cost.cpu_seconds:.2f} "
                f"| {cost.peak_bytes / MB:,.0f} | {cost.server_cpu_seconds:.2f} "
                f"| {cost.seconds / first.seconds:.1f}x | {cost.cpu_seconds / first.cpu_seconds:.1f}x |",
                flush=True,
            )


class Pairs:
    """Many small contests of ytferry with one peer. It prints a line for each, and at the end a table of them all."""

    def __init__(self, workspace: Workspace, options: argparse.Namespace, servers: Sequence[int]) -> None:
        self.workspace = workspace
        self.options = options
        self.servers = servers
        self.speedups: dict[tuple[str, str], float] = {}
        costs = "Seconds | CPU s | Peak MB | Servers' CPU s | Peer's seconds | CPU s | Peak MB | Speedup | Of bare"
        print(f"| | | {costs} |\n|---|---|" + "--:|" * 9, flush=True)

    def run(
        self,
        task: str,
        case: str,
        ours: Command,
        peer: Command,
        prepare: Callable[[], object],
        check: Callable[[], bool],
        bare: Command | None = None,
    ) -> None:
        """`--only` is an expression for the task. `prepare` and `check` are as in a `Comparison`."""
        if not re.search(self.options.only, task):
            return

        def median(command: Command) -> Cost:
            return _median(self.workspace, command, None, self.servers, self.options.runs, prepare, check)

        self.record(task, case, median(ours), median(peer), median(bare) if bare else None)

    def record(self, task: str, case: str, ours: Cost, peer: Cost, bare: Cost | None = None) -> None:
        self.speedups[task, case] = peer.seconds / ours.seconds
        print(
            f"| {task} | {case} | {ours.seconds:.3f} | {ours.cpu_seconds:.2f} | {ours.peak_bytes / MB:,.0f} "
            f"| {ours.server_cpu_seconds:.2f} | {peer.seconds:.2f} | {peer.cpu_seconds:.2f} "
            f"| {peer.peak_bytes / MB:,.0f} | {self.speedups[task, case]:.1f}x "
            f"| {f'{bare.seconds / ours.seconds:.0%}' if bare else ''} |",
            flush=True,
        )

    def print_speedups(self) -> None:
        tasks, cases = (list(dict.fromkeys(key[side] for key in self.speedups)) for side in (0, 1))
        cell = {key: f"{speedup:.1f}" for key, speedup in self.speedups.items()}
        if len(tasks) > len(cases) * 2:
            tasks, cases, cell = cases, tasks, {key[::-1]: text for key, text in cell.items()}
        print(f"\n| The peer's time over ours | {' | '.join(tasks)} |\n|---|" + "--:|" * len(tasks))
        for case in cases:
            print(f"| {case} | {' | '.join(cell.get((task, case), '') for task in tasks)} |")
