"""Export and restore a tree of small nodes over a slow link to the proxy: ytferry against ytclone."""

import shutil
from typing import Any

from harness import minio, served_cluster
from link import Latency, link
from side_by_side import Comparison, arguments, scratch

TREE = "//home/tree"
COPY = "//home/copy"
NODES_IN_A_DIRECTORY = 50
SCHEMA = [{"name": "id", "type": "int64", "sort_order": "ascending"}, {"name": "text", "type": "string"}]
YTCLONE_EXPORTS = ["ytclone --concurrency 32 --queue-size 64", "ytclone-parallel --processes 2 --concurrency 16"]
YTCLONE_RESTORE = "ytclone --concurrency 32 --queue-size 64"


def make_tree(client: Any, nodes: int) -> None:
    """Of every ten nodes, eight are tables of 100 rows, one is a file and one a document."""
    for number in range(nodes):
        path = f"{TREE}/{number // NODES_IN_A_DIRECTORY}/{number}"
        kind = {8: "file", 9: "document"}.get(number % 10, "table")
        content: dict[str, Any] = {"table": {"schema": SCHEMA}, "document": {"value": {"number": number}}}
        client.create(kind, path, recursive=True, attributes={"note": number, **content.get(kind, {})})
        if kind == "table":
            client.write_table(path, [{"id": row, "text": f"row {row} of {number}"} for row in range(100)])
        elif kind == "file":
            client.write_file(path, f"file {number}\n".encode() * 200)


def read_tree(client: Any, path: str) -> dict[str, object]:
    found: dict[str, object] = {}
    for child in client.list(path, attributes=["type", "note", "schema", "value"]):
        kind, inner = child.attributes["type"], f"{path}/{child}"
        if kind == "map_node":
            found[str(child)] = read_tree(client, inner)
        elif kind == "table":
            found[str(child)] = child.attributes, client.read_table(inner, format="yson", raw=True).read()
        else:
            found[str(child)] = child.attributes, kind == "file" and client.read_file(inner).read()
    return found


def main() -> None:
    parser = arguments(__doc__, megabytes=0)
    parser.add_argument("--nodes", type=int, default=1000)
    parser.add_argument("--latency-ms", type=int, default=20, help="added to each request to the proxy")
    options = parser.parse_args()
    latency = Latency(options.latency_ms / 1000)
    with (
        scratch() as workspace,
        served_cluster(workspace, "east") as cluster,
        minio(workspace) as s3,
        link(cluster.url, latency) as proxy,
    ):
        workspace.env |= s3.env | {"YT_PROXY": proxy}
        off = {"enable": False}
        client = cluster.client(read_retries=off, write_retries=off, proxy={"enable_proxy_discovery": False})
        make_tree(client, options.nodes)
        expected, notes = read_tree(client, TREE), []
        exports, reruns, restores = (
            Comparison(workspace, options, options.nodes, "Nodes", [cluster.pid, s3.pid]) for _ in range(3)
        )

        def export(name: str, command: list[str], prefix: str) -> None:
            stored = workspace.path / "minio" / s3.bucket / prefix
            (workspace.path / "check.yson").write_text(
                f'{{type=s3_export;proxy="{cluster.url}";input_paths="{TREE}";output_url="s3://bucket/{prefix}"}}'
            )

            def is_whole() -> bool:
                verdict = workspace.run("ytferry", "verify", "--rows", "check.yson").stderr.decode()
                return int(verdict.rpartition("nodes verified: ")[2].replace(",", "")) > int(options.nodes)

            exports.run(name, command, prepare=lambda: shutil.rmtree(stored, ignore_errors=True), check=is_whole)
            before = set(stored.rglob("@generations/*"))
            reruns.run(name, command, prepare=lambda: None, check=lambda: set(stored.rglob("@generations/*")) == before)

        def restore(name: str, command: list[str], runs: int | None = None) -> None:
            def prepare() -> None:
                client.remove(COPY, recursive=True, force=True)
                latency.requests = 0

            restores.run(name, command, prepare=prepare, check=lambda: read_tree(client, COPY) == expected, runs=runs)
            notes.append(f"{name}: {latency.requests / options.nodes:.2f} requests to the proxy for each restored node")

        direct = "proxy_discovery=%false"
        export(
            "ytferry", workspace.spec(f'type=s3_export;input_paths="{TREE}";output_url="s3://bucket/f";{direct}'), "f"
        )
        for flags in YTCLONE_EXPORTS:
            export(flags, [*flags.split(), TREE, "s3://bucket/c", "--no-proxy-discovery"], "c")
        spec = f'type=s3_restore;input_url="s3://bucket/f{TREE[1:]}";output_path="{COPY}";{direct}'
        restore("ytferry", workspace.spec(spec))
        command = [*YTCLONE_RESTORE.split(), f"s3://bucket/c{TREE[1:]}", COPY, "--no-proxy-discovery"]
        restore(f"{YTCLONE_RESTORE}, one run", command, runs=1)

        for title, comparison in [("Export", exports), ("Export again", reruns), ("Restore", restores)]:
            comparison.print(f"{title}: {options.nodes:,} small nodes, {options.latency_ms} ms away")
        print("", *notes, sep="\n")


if __name__ == "__main__":
    main()
