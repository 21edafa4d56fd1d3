"""What the tests of database sources and transfers share."""

import contextlib
import json
import signal
import time
import uuid

from harness import wait_until
from harness.databases import PASSWORD


class Shop:
    """A new database on a server, and the directory of a cluster that it is loaded into."""

    def __init__(self, server, workspace, cluster):
        self.server, self.workspace, self.cluster = server, workspace, cluster
        self.name = f"shop_{uuid.uuid4().hex[:12]}"
        self.directory = f"//home/{self.name}"
        self.client = cluster.client(dynamic_table_retries={"enable": False})
        self.is_postgres = server.kind == "postgresql"
        workspace.env |= {"DB_PASSWORD": PASSWORD, "MASK_KEY": "a key"}
        server.sql(None, f"CREATE DATABASE {self.name}")

    def sql(self, *statements):
        return self.server.sql(self.name, *statements)

    def connect(self):
        return self.server.connect(self.name)

    def fill(self, table, columns, count):
        """Insert a row for each `n` from 1 to `count`."""
        if self.is_postgres:
            self.sql(f"INSERT INTO {table} SELECT {columns} FROM generate_series(1, {count}) n")
        else:
            numbers = f"WITH RECURSIVE s(n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM s WHERE n < {count})"
            self.sql(f"SET cte_max_recursion_depth = {count}", f"INSERT INTO {table} {numbers} SELECT {columns} FROM s")

    def spec(self, keys="", source="", kind="dynamic_load", name="spec.yson"):
        (self.workspace.path / name).write_text(
            f"""{{type = {kind}; proxy = "{self.cluster.url}"; output_directory = "{self.directory}";
            source = {{type = {self.server.kind}; url = "{self.server.url(self.name)}";
                password = {{env = DB_PASSWORD}}; {source}}}; {keys}}}"""
        )
        return name

    def ytferry(self, *arguments, code=0):
        """Run a command, and return what it said."""
        return self.workspace.run("ytferry", *arguments, code=code).stderr.decode()

    def load(self, keys="", source="", kind="dynamic_load", code=0):
        return self.ytferry("run", self.spec(keys, source, kind), "--report", "report.json", code=code)

    def report(self):
        return json.loads((self.workspace.path / "report.json").read_text())

    def status(self):
        return json.loads(self.workspace.run("ytferry", "status", "spec.yson", "--json").stdout)

    def start(self):
        with (self.workspace.path / "transfer.log").open("ab") as log:
            return self.workspace.start(["ytferry", "run", "spec.yson"], stderr=log)

    def log(self):
        return (self.workspace.path / "transfer.log").read_text()

    @contextlib.contextmanager
    def running(self, keys="", source="", transfer_type="snapshot_and_increment"):
        """A transfer that follows the log or a schedule, and that must stop cleanly on SIGTERM afterwards."""
        phases = ("snapshot", "waiting") if transfer_type == "snapshot" else ("replicating",)
        self.spec(f"transfer_type = {transfer_type}; {keys}", source)
        with self.start() as self.process:
            try:
                wait_until("it has started", lambda: self.check_alive() and self.status()["phase"] in phases, 200)
                yield self.process
                self.check_alive()
                self.process.send_signal(signal.SIGTERM)
                assert self.process.wait(60) == 130
            finally:
                self.process.kill()

    def check_alive(self):
        assert self.process.poll() is None, self.log()
        return True

    def rows(self, table):
        """The rows of a static or a dynamic table, with bytes for strings."""
        from yt.wrapper import YsonFormat

        path, raw = f"{self.directory}/{table}", YsonFormat(encoding=None)
        is_dynamic = self.client.get(f"{path}/@dynamic")
        rows = self.client.select_rows(f"* from [{path}]", format=raw) if is_dynamic else None
        rows = self.client.read_table(path, format=raw) if rows is None else rows
        return [{name.decode(): value for name, value in row.items()} for row in rows]

    def tuples(self, table, columns):
        text = lambda value: value.decode() if isinstance(value, bytes) else value  # noqa: E731
        return sorted(tuple(text(row[name]) for name in columns.split(", ")) for row in self.rows(table))

    def eventually(self, read, expected, seconds=60):
        """Wait until `read` gives `expected`. It may fail meanwhile, as while a table is swapped."""
        from yt.wrapper import YtError

        deadline = time.monotonic() + seconds
        while time.monotonic() < deadline:
            self.check_alive()
            with contextlib.suppress(YtError, KeyError):
                if read() == expected:
                    return
            time.sleep(0.1)
        assert read() == expected, self.log()

    def converges(self, table, columns, where="TRUE"):
        expected = sorted(self.sql(f"SELECT {columns} FROM {table} WHERE {where}"))
        self.eventually(lambda: self.tuples(table, columns), expected)
