"""Every operation on every shape and size of table, each beside its YTsaurus peer at that peer's fastest settings."""

import argparse
import hashlib
import json
import re
import shutil
from collections.abc import Callable
from pathlib import Path

from yt import yson

from harness import S3, Cluster, minio, served_cluster
from harness.programs import Command
from link import Latency, link
from shapes import SHAPES, Shape
from side_by_side import MB, STORED_FORMAT, Pairs, arguments, scratch, table_digest, write_table

TABLE = "//home/t"
TINY_FILES = 10_000
SCRIPT = Path(__file__).resolve().with_name("rows_with_python.py")
# Without compression and retries the client passes bytes on without looking for rows.
FASTEST = "proxy={accept_encoding=identity;content_encoding=identity};read_retries={enable=%false};"
FASTEST += "write_retries={enable=%false}"


def shell(line: str) -> list[str]:
    return ["bash", "-o", "pipefail", "-c", line]


def yt(command: str, proxy: str, row_format: str = STORED_FORMAT) -> str:
    return f"yt {command} {TABLE} --proxy {proxy} --format '{row_format}' --config '{{{FASTEST}}}'"


class Case:
    """One table on the east cluster and in a file. The contenders reach the clusters at `urls`."""

    def __init__(self, pairs: Pairs, name: str, shape: Shape, size: int, east: Cluster, west: Cluster) -> None:
        self.pairs, self.name, self.shape, self.east, self.west = pairs, name, shape, east, west
        self.workspace, self.urls, self.client = east.workspace, (east.url, west.url), west.client()
        file = self.workspace.path / "rows.yson"
        shape.write(file, size)
        east.client().create("table", TABLE, force=True, attributes=shape.attributes())
        with file.open("rb") as rows:
            write_table(east, TABLE, rows)
        self.expected = table_digest(east, TABLE)

    def spec(self, keys: str) -> list[str]:
        return self.workspace.spec(f'proxy="{self.urls[1]}"; {keys}')

    def empty(self) -> None:
        self.client.remove(TABLE, force=True)
        self.client.create("table", TABLE, attributes=self.shape.attributes())

    def has_arrived(self) -> bool:
        return table_digest(self.west, TABLE) == self.expected

    def race(
        self,
        operation: str,
        ours: Command,
        peer: Command,
        prepare: Callable[[], object] | None = None,
        check: Callable[[], bool] | None = None,
        bare: Command | None = None,
    ) -> None:
        self.pairs.run(operation, self.name, ours, peer, prepare or self.empty, check or self.has_arrived, bare)

    def copy(self) -> None:
        east, west = self.urls
        keys = f'type=remote_copy; input_table_paths=["{TABLE}"]; output_table_path="{TABLE}"'
        direct = f'{keys}; source_proxy="{east}"; source_token_file=token'
        pipe = shell(f"{yt('read-table', east)} | {yt('write-table', west)}")
        self.race("relay", self.spec(f"{direct}; route=relay"), pipe, bare=["bare_relay", east, west, TABLE, TABLE])
        keep_all = 'transforms=[{plugin=filter; options={expression="id >= 0"}}]'
        self.race("transcode", self.spec(f"{direct}; {keep_all}"), ["python", SCRIPT, "filter", east, west, TABLE])
        native = ["yt", "remote-copy", "--src", TABLE, "--dst", TABLE, "--cluster", "east", "--proxy", west]
        self.race("native", self.spec(f"{keys}; cluster_name=east; route=native"), native)

    def read(self) -> None:
        output = self.workspace.path / "read.yson"

        def is_the_table() -> bool:
            self.empty()
            with output.open("rb") as rows:
                write_table(self.west, TABLE, rows)
            return self.has_arrived()

        ours = shell(f"ytferry read {TABLE} --proxy {self.urls[0]} --format '{STORED_FORMAT}' > {output}")
        peer = shell(f"{yt('read-table', self.urls[0])} > {output}")
        self.race("read", ours, peer, lambda: output.unlink(missing_ok=True), is_the_table)

    def archive(self, s3: S3) -> None:
        """Both tools write and read one format, so one export serves both restores, which also check it."""
        (east, west), url = self.urls, f"s3://{s3.bucket}/a"

        def restores() -> bool:
            self.client.remove(TABLE, force=True)
            self.workspace.run("ytferry", "clone", f"{url}{TABLE[1:]}", TABLE, env={"YT_PROXY": self.west.url})
            return self.has_arrived()

        def ytclone(proxy: str, source: str, destination: str) -> list[str]:
            flags = "--concurrency 8 --part-size-mib 64 --no-proxy-discovery"
            return shell(f"YT_PROXY={proxy} exec ytclone {source} {destination} {flags}")

        export = self.workspace.spec(f'type=s3_export; proxy="{east}"; input_paths="{TABLE}"; output_url="{url}"')
        stored = self.workspace.path / "minio" / s3.bucket / "a"
        self.race("export", export, ytclone(east, TABLE, url), lambda: shutil.rmtree(stored, True), restores)
        restore = self.spec(f'type=s3_restore; input_url="{url}{TABLE[1:]}"; output_path="{TABLE}"')
        if stored.exists():
            peer = ytclone(west, f"{url}{TABLE[1:]}", TABLE)
            self.race("restore", restore, peer, lambda: self.client.remove(TABLE, force=True))

    def load(self) -> None:
        schema = yson.dumps(self.shape.schema()).decode() if self.shape.columns else "<strict=%false>[]"
        keys = f'source={{type=files; url="rows.yson"; schema={schema}}}; output_table_path="{TABLE}"'
        peer = shell(f"{yt('write-table', self.urls[1])} < rows.yson")
        self.race("static_load", self.spec(f"type=static_load; {keys}"), peer)
        if not self.shape.columns:
            return
        results = set()

        def mount_empty() -> None:
            self.client.remove(TABLE, force=True)
            self.client.create("table", TABLE, attributes={"dynamic": True, "schema": self.shape.schema(keyed=True)})
            self.client.mount_table(TABLE, sync=True)

        def all_agree() -> bool:
            self.client.unmount_table(TABLE, sync=True)
            results.add(table_digest(self.west, TABLE))
            return len(results) == 1 and hashlib.sha256().hexdigest() not in results

        script: Command = ["python", SCRIPT, "insert", "rows.yson", self.urls[1], TABLE]
        self.race("dynamic_load", self.spec(f"type=dynamic_load; {keys}"), script, mount_empty, all_agree)

    def run(self, s3: S3) -> None:
        self.copy()
        self.read()
        self.archive(s3)
        self.load()


def tiny_files(pairs: Pairs, west: Cluster) -> None:
    workspace, client = west.workspace, west.client()
    rows = [{"id": number, "text": f"file {number}"} for number in range(TINY_FILES)]
    (workspace.path / "tiny").mkdir()
    for row in rows:
        (workspace.path / f"tiny/{row['id']:05}.jsonl").write_text(json.dumps(row) + "\n")
    keys = f'proxy="{west.url}"; source={{type=files; url="tiny/*.jsonl"}}; output_table_path="{TABLE}"'
    pairs.run(
        "static_load",
        f"{TINY_FILES:,} tiny files",
        workspace.spec(f"type=static_load; {keys}"),
        shell(f"cat tiny/*.jsonl | {yt('write-table', west.url, 'json')}"),
        lambda: client.remove(TABLE, force=True),
        lambda: list(client.read_table(TABLE)) == rows,
    )


def options() -> argparse.Namespace:
    parser = arguments(__doc__, megabytes=100)
    parser.add_argument("--large-megabytes", type=int, default=2000)
    parser.add_argument("--inputs", default="", help="run only the inputs whose name matches this expression")
    parser.set_defaults(runs=1)
    return parser.parse_args()


def main() -> None:
    chosen = options()
    with (
        scratch() as workspace,
        served_cluster(workspace, "east") as east,
        served_cluster(workspace, "west") as west,
        minio(workspace) as s3,
        link(east.url, Latency(0.05)) as far_east,
        link(west.url, Latency(0.05)) as far_west,
    ):
        workspace.env |= s3.env | {"YT_USE_HOSTS": "0"}
        west.client().set("//sys/clusters/east", {"proxy": east.url})
        # Compiles the built-in plugins.
        workspace.run("ytferry", "plugin", "list")
        pairs = Pairs(workspace, chosen, [east.pid, west.pid, s3.pid])
        inputs = [("1 row", "mixed", 1), ("1 MB", "mixed", MB), ("1 row, 50 ms", "mixed", 1)]
        inputs += [("1 MB, 50 ms", "mixed", MB), *((name, name, chosen.megabytes * MB) for name in SHAPES)]
        inputs.append((f"{chosen.large_megabytes:,} MB", "mixed", chosen.large_megabytes * MB))
        for name, shape, size in inputs:
            if re.search(chosen.inputs, name):
                case = Case(pairs, name, SHAPES[shape], size, east, west)
                case.urls = (far_east, far_west) if name.endswith("ms") else case.urls
                case.run(s3)
        if re.search(chosen.inputs, "tiny files"):
            tiny_files(pairs, west)
        pairs.print_speedups()


if __name__ == "__main__":
    main()
