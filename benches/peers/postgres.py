"""PostgreSQL as a source: a snapshot against COPY and a script, and replication against pg_recvlogical."""

import argparse
import contextlib
import signal
import statistics
import subprocess
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from harness import Cluster, Workspace, served_cluster, wait_until
from harness.databases import PASSWORD, Postgres, postgres
from side_by_side import MB, Comparison, peak_bytes, scratch, table_digest

COLUMNS = """id bigint PRIMARY KEY, customer integer NOT NULL, created timestamptz NOT NULL, price numeric(12, 2),
    weight double precision, is_paid boolean, status text, email text, note text"""
VALUES = """n, n * 7919 % 1000003, timestamptz '2024-01-01' + n * interval '1.37 s', n * 31 % 1000000 / 100.0, n / 7.0,
    n % 3 = 0, (ARRAY['new', 'paid', 'shipped', 'returned'])[n % 4 + 1], 'user' || n * 13 % 999983 || '@example.com',
    CASE WHEN n % 10 > 0 THEN md5(n::text) || ' please leave it at the door' END"""
TABLE = "//home/orders"
TRANSACTION_ROWS = 1000


def insert(table: str, first: int | str, last: int | str) -> str:
    return f"INSERT INTO {table} SELECT {VALUES} FROM generate_series(({first})::bigint, {last}) n"


class Bench:
    def __init__(self, workspace: Workspace, server: Postgres, cluster: Cluster, options: argparse.Namespace) -> None:
        self.workspace, self.server, self.cluster, self.options = workspace, server, cluster, options
        self.client = cluster.client()
        self.url = f"{server.url('postgres')}?sslmode=disable"
        self.count: int = options.rows

    def spec(self, kind: str, table: str, keys: str) -> list[str]:
        source = f'source = {{type = postgresql; url = "{self.url}"; tables = [{table}]}}'
        output = f'proxy = "{self.cluster.url}"; output_table_path = "//home/{table}"'
        return self.workspace.spec(f"type = {kind}; {source}; {output}; {keys}")

    def snapshot(self) -> None:
        self.server.sql(None, f"CREATE TABLE orders ({COLUMNS})", insert("orders", 1, self.count))
        self.server.sql(None, "VACUUM (FREEZE, ANALYZE) orders", "CHECKPOINT")
        load = self.spec("static_load", "orders", "cleanup_policy = drop")
        self.workspace.run(*load)
        expected, schema = table_digest(self.cluster, TABLE), self.client.get(f"{TABLE}/@schema")
        comparison = Comparison(self.workspace, self.options, self.count, "rows", [self.cluster.pid])

        def create() -> None:
            self.client.create("table", TABLE, force=True, attributes={"schema": schema})

        def is_right() -> bool:
            rows = self.client.get(f"{TABLE}/@row_count")
            return bool(rows == self.count and table_digest(self.cluster, TABLE) == expected)

        copy = "COPY orders TO STDOUT (FORMAT binary)"
        script = Path(__file__).with_name("load_with_psycopg.py")
        comparison.run("ytferry", load, prepare=create, check=is_right)
        psql: list[str | Path] = [self.server.programs / "psql", self.url, "-o", "/dev/null", "-c", copy]
        comparison.run("COPY into /dev/null", psql, prepare=create, check=lambda: True)
        python: list[str | Path] = ["python", script, self.url, self.cluster.url, TABLE]
        comparison.run("psycopg and the official client, one run", python, prepare=create, check=is_right, runs=1)
        comparison.print(f"Snapshot of {self.count:,} rows")
        self.server.sql(None, "DROP TABLE orders")
        self.client.remove(TABLE)

    @contextlib.contextmanager
    def replicating(self) -> Iterator[subprocess.Popen[bytes]]:
        command = self.spec("dynamic_load", "changes", "transfer_type = snapshot_and_increment")
        with self.workspace.server("transfer", command) as process:
            yield process
            process.send_signal(signal.SIGTERM)
            process.wait()

    def lookup(self, keys: list[int]) -> list[Any]:
        return list(self.client.lookup_rows("//home/changes", [{"id": key} for key in keys]))

    def backlog(self, title: str, *statements: str) -> None:
        """Time both readers over the log of these statements, from their start to the last row."""
        sql, log = self.server.sql, self.workspace.path / "transfer.log"
        sql(None, f"CREATE TABLE changes ({COLUMNS})")
        with self.replicating():
            wait_until("the log is followed", lambda: "following" in log.read_text())
        [(slot,)] = sql(None, "SELECT pubname FROM pg_publication")
        sql(None, "SELECT pg_create_logical_replication_slot('peer', 'pgoutput')", *statements)
        [(end,)] = sql(None, insert("changes", 0, 0), "SELECT pg_current_wal_lsn()")
        sql(None, "VACUUM changes", "CHECKPOINT")

        started = time.perf_counter()
        options = ["-o", "proto_version=1", "-o", f"publication_names={slot}", f"--endpos={end}", "-F", "0"]
        peer = [str(self.server.programs / "pg_recvlogical"), "-d", self.url, "-S", "peer", "-f", "/dev/null"]
        self.workspace.run(*peer, "--start", *options)
        peer_seconds, started = time.perf_counter() - started, time.perf_counter()
        with self.replicating() as process:
            wait_until("the last row has come", lambda: self.lookup([0]), seconds=900)
            seconds, peak = time.perf_counter() - started, peak_bytes(process.pid)
            self.check()
            lags = self.lags()
        print(f"| {title} | {seconds:.2f} | {peer_seconds:.2f} | {peer_seconds / seconds:.2f} ", end="")
        print(f"| {peak / MB:.0f} | {1000 * statistics.median(lags):.0f} | {1000 * max(lags):.0f} |", flush=True)
        self.workspace.run("ytferry", "remove-transfer", "spec.yson")
        sql(None, "SELECT pg_drop_replication_slot('peer')", "DROP TABLE changes")
        self.client.remove("//home/changes")

    def check(self) -> None:
        """Compare the number of rows, and every 97th."""
        wanted = self.server.sql(None, "SELECT id, customer, email FROM changes WHERE id % 97 = 0 ORDER BY id")
        found = [(row["id"], row["customer"], row["email"]) for row in self.lookup([*range(0, self.count + 1, 97)])]
        keys = self.client.read_table("//home/changes{id}", format="<format=text>yson", raw=True).read()
        if found != wanted or [(keys.count(b"\n"),)] != self.server.sql(None, "SELECT count(*) FROM changes"):
            raise RuntimeError("replication gave a wrong result")

    def lags(self) -> list[float]:
        """From before a commit to when a lookup finds its row."""
        lags = []
        with self.server.connect() as connection:
            for key in range(-1, -51, -1):
                time.sleep(0.05)
                started = time.perf_counter()
                connection.execute(f"INSERT INTO changes VALUES ({key}, 0, now())")
                while not self.lookup([key]):
                    time.sleep(0.001)
                lags.append(time.perf_counter() - started)
        return lags

    def replication(self) -> None:
        print(
            "\n| Backlog | ytferry, s | pg_recvlogical, s | Share of its speed | Peak MB | Median lag, ms | Longest |"
        )
        print("|---|" + "--:|" * 6)
        rows, batch = self.count // 5, f"id BETWEEN i AND i + {TRANSACTION_ROWS - 1}"

        def in_transactions(last: int, statement: str) -> str:
            return f"DO $$ BEGIN FOR i IN 1..{last} BY {TRANSACTION_ROWS} LOOP {statement}; COMMIT; END LOOP; END $$"

        self.backlog(
            f"{rows:,} inserts, {rows // 2:,} updates, {rows // 10:,} deletes, {TRANSACTION_ROWS:,} a transaction",
            in_transactions(rows, insert("changes", "i", f"i + {TRANSACTION_ROWS - 1}")),
            in_transactions(rows // 2, f"UPDATE changes SET customer = customer + 1 WHERE {batch}"),
            in_transactions(rows // 10, f"DELETE FROM changes WHERE {batch}"),
        )
        self.backlog(f"One transaction of {self.count:,} inserts", insert("changes", 1, self.count))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", nargs="?", choices=["snapshot", "replication"], help="default: both")
    parser.add_argument("--rows", type=int, default=5_000_000)
    parser.add_argument("--runs", type=int, default=3, help="runs of each snapshot; the median one is shown")
    parser.add_argument("--only", default="", help="run only the snapshots whose name contains this")
    options = parser.parse_args()
    with scratch() as workspace, postgres(workspace) as server, served_cluster(workspace, "west") as cluster:
        workspace.env["PGPASSWORD"] = PASSWORD
        bench = Bench(workspace, server, cluster, options)
        if options.part != "replication":
            bench.snapshot()
        if options.part != "snapshot":
            bench.replication()


if __name__ == "__main__":
    main()
