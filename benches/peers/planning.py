"""Plan copies of a 1 PB table and of a tree of a million nodes, and show ytferry's memory.

The cluster enforces the real limits on children and locks. The table lists one chunk a million times.
"""

import argparse
import itertools
import json
import signal
import subprocess
from typing import Any

from harness import Cluster, Workspace, served_cluster
from harness.programs import wait_until
from side_by_side import MB, measure, peak_bytes, scratch

MOST_MEMORY = 500 * MB
MOST_CHILDREN = 50_000
WINDOW = 1000
# Beyond this, the lists of chunks outgrow the embedded cluster.
MOST_PUBLISHED_TERABYTES = 100
# Few, since the cluster keeps an index entry for each of them, in each place where the chunk is listed.
ROWS_PER_CHUNK = 10
# Its jobs take no tasks, so the launcher holds as many as it ever does.
IDLE_JOBS = 'executor={type=cluster; job_count=1000; binary="idle"}; resource_limits={user_slots=1}'
PATIENT = {"proxy": {"request_timeout": 600_000}}


def show(case: str, peak: int, detail: str) -> None:
    print(f"| {case} | {peak / MB:,.0f} | {detail} |", flush=True)
    if peak >= MOST_MEMORY:
        raise RuntimeError(f"{case} took too much memory")


def copy(cluster: Cluster, name: str, keys: str) -> list[str]:
    return cluster.workspace.spec(
        f"""type=remote_copy; route=relay; proxy="{cluster.url}"; source_proxy="{cluster.url}"; {keys};
        input_paths=["//home/{name}"]; output_path="//home/copies/{name}";"""
    )


def run(workspace: Workspace, case: str, command: list[str]) -> Any:
    cost = measure(workspace, command, None, [])
    show(case, cost.peak_bytes, f"{cost.seconds:.1f} s, {cost.cpu_seconds:.1f} CPU s")
    return json.loads((workspace.path / "report.json").read_text())


def repeat(client: Any, source: str, times: int, destination: str) -> None:
    client.create("table", destination)
    client.concatenate([source] * times, destination)


def petabyte(cluster: Cluster, terabytes: int) -> None:
    """A smaller table gets smaller ranges, so that there are about as many."""
    workspace, client, chunks = cluster.workspace, cluster.client(**PATIENT), terabytes * 1000
    keys, size = f"{IDLE_JOBS}; range_size={(256 << 20) * terabytes // 1000}", f"{terabytes:,} TB"
    client.create("table", "//home/gigabyte")
    rows = itertools.repeat(b'{text="' + b"x" * (1000 * MB // ROWS_PER_CHUNK) + b'"};', ROWS_PER_CHUNK)
    client.write_table("//home/gigabyte", rows, format="yson", raw=True, table_writer={"max_row_weight": 128 << 20})
    repeat(client, "//home/gigabyte", 1000, "//home/terabyte")
    repeat(client, "//home/terabyte", terabytes, "//home/petabyte")
    (workspace.path / "idle").write_text("#!/bin/sh\nexec sleep 600\n")

    plan = run(workspace, f"{size}, dry run", [*copy(cluster, "petabyte", keys), "--dry-run"])["plan"]
    ranges = int(plan[-1].rpartition("ranges: ")[2].rstrip(")"))

    def tasks() -> int:
        inboxes = [f"//tmp/{name}/inboxes" for name in client.list("//tmp") if name.startswith("ytferry-jobs-")]
        made = filter(client.exists, inboxes)
        return sum(inbox.attributes["count"] for path in made for inbox in client.list(path, attributes=["count"]))

    with workspace.server("launcher", copy(cluster, "petabyte", keys), stdout=subprocess.DEVNULL) as launcher:
        wait_until("every job has its tasks", lambda: tasks() == 16_000, seconds=600)
        show(f"{size}, launching 1,000 jobs", peak_bytes(launcher.pid), f"{ranges:,} ranges, {tasks():,} handed out")
        launcher.send_signal(signal.SIGINT)
        launcher.wait()

    if terabytes > MOST_PUBLISHED_TERABYTES:
        return
    # Stage what the jobs would have, so that the next run has only to publish it.
    staging, windows = f"//home/copies/{client.list('//home/copies')[0]}", -(-ranges // WINDOW)
    for window in set(client.list(staging)) - {"template"}:
        client.remove(f"{staging}/{window}", recursive=True)
    for more in (0, 1):
        repeat(client, "//home/gigabyte", chunks // windows + more, f"//home/window{more}")
    batch = client.create_batch_client(raise_errors=True)
    for window in range(windows):
        batch.copy(f"//home/window{int(window < chunks % windows)}", f"{staging}/{window:09}.joined")
    batch.commit_batch()
    report = run(workspace, f"{size}, publishing {windows:,} windows", copy(cluster, "petabyte", keys))
    if (report["resumed_ranges"], client.get("//home/copies/petabyte/@row_count")) != (ranges, chunks * ROWS_PER_CHUNK):
        raise RuntimeError("the table was not published whole")


def tree(cluster: Cluster, nodes: int) -> None:
    """Its directories are as full as a directory can be."""
    client, width = cluster.client(**PATIENT), min(nodes, MOST_CHILDREN)
    client.create("map_node", "//home/tree/0", recursive=True)
    # One commit, and so one wait for the disk.
    with client.Transaction():
        batch = client.create_batch_client(raise_errors=True, max_batch_size=1000)
        for table in range(width):
            batch.create("table", f"//home/tree/0/events-of-customer-{table}")
        batch.commit_batch()
    for directory in range(1, nodes // width):
        client.copy("//home/tree/0", f"//home/tree/{directory}")

    tables = nodes // width * width
    command = [*copy(cluster, "tree", "executor={type=cluster; job_count=8}"), "--dry-run"]
    run(cluster.workspace, f"{tables:,} tables, dry run", command)
    with (cluster.workspace.path / "measured.log").open() as log:
        if sum("events-of-customer" in line for line in log) != tables:
            raise RuntimeError("the plan does not name every table once")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--nodes", type=int, default=1_000_000, help="tables in the tree")
    parser.add_argument("--terabytes", type=int, default=1000, help="size of the table, from 10")
    parser.add_argument("--only", choices=["table", "tree"])
    options = parser.parse_args()
    print("| Planning | Peak MB | |\n|---|--:|---|")
    with scratch() as workspace, served_cluster(workspace, "cluster", "--allow-jobs") as cluster:
        if options.only != "tree":
            petabyte(cluster, options.terabytes)
        if options.only != "table":
            tree(cluster, options.nodes)


if __name__ == "__main__":
    main()
