"""Each operation at a usual size and at ten times that, and input past a limit. Time should grow in proportion."""

import argparse
import re
import shutil
from collections.abc import Callable

from yt import yson

from harness import Cluster, served_cluster
from shapes import SHAPES, Shape, wide
from side_by_side import MB, Cost, measure, scratch, table_digest, write_table

SOURCE = "//home/source"
COPY = "//home/copy"
MIB = 1 << 20
TABLES_IN_A_DIRECTORY = 1000


class Scale:
    def __init__(self, east: Cluster, west: Cluster) -> None:
        self.east, self.west, self.workspace = east, west, east.workspace
        self.source, self.destination = (it.client(proxy={"request_timeout": 600_000}) for it in (east, west))

    def fill(self, path: str, shape: Shape, size: int) -> None:
        file = self.workspace.path / "rows.yson"
        shape.write(file, size)
        self.source.create("table", path, recursive=True, force=True, attributes=shape.attributes())
        with file.open("rb") as rows:
            write_table(self.east, path, rows)

    def move(
        self, digest: Callable[[Cluster, str], object], load: Shape | None = None, decodes: bool = True
    ) -> dict[str, Cost]:
        """Takes the source every way, and checks each copy."""
        to_west = f'proxy="{self.west.url}"; output_path="{COPY}"'
        copy = f'type=remote_copy; {to_west}; source_proxy="{self.east.url}"; input_paths=["{SOURCE}"]'
        specs = {
            "relay": f"{copy}; source_token_file=token; route=relay",
            "transcode": f"{copy}; source_token_file=token; route=transcode",
            "export": f'type=s3_export; proxy="{self.east.url}"; input_paths="{SOURCE}"; output_url=archive',
            "restore": f'type=s3_restore; {to_west}; input_url="archive{SOURCE[1:]}"',
        }
        if not decodes:
            del specs["transcode"]
        if load:
            file = f'{{type=files; url="rows.yson"; schema={yson.dumps(load.schema()).decode()}}}'
            specs["static_load"] = (
                f'type=static_load; proxy="{self.west.url}"; source={file}; output_table_path="{COPY}"'
            )
        expected, costs = digest(self.east, SOURCE), {}
        for name, keys in specs.items():
            costs[name] = measure(self.workspace, self.workspace.spec(keys), None, [])
            if name != "export" and digest(self.west, COPY) != expected:
                raise RuntimeError(f"{name} gave a wrong result")
            self.destination.remove(COPY, recursive=True, force=True)
        shutil.rmtree(self.workspace.path / "archive")
        self.source.remove(SOURCE, recursive=True)
        return costs

    def gigabytes(self, count: int) -> dict[str, Cost]:
        self.fill("//home/piece", SHAPES["mixed"], 250 * MB)
        self.source.create("table", SOURCE, attributes=SHAPES["mixed"].attributes())
        self.source.concatenate(["//home/piece"] * (4 * count), SOURCE)
        return self.move(table_digest)

    def nodes(self, count: int) -> dict[str, Cost]:
        """Every table is counted, and one in each directory is compared."""
        self.fill(f"{SOURCE}/0/0", SHAPES["mixed"], 2000)
        with self.source.Transaction():
            batch = self.source.create_batch_client(raise_errors=True)
            for table in range(1, TABLES_IN_A_DIRECTORY):
                batch.copy(f"{SOURCE}/0/0", f"{SOURCE}/0/{table}")
            batch.commit_batch()
        directories = range(count // TABLES_IN_A_DIRECTORY)
        for directory in directories[1:]:
            self.source.copy(f"{SOURCE}/0", f"{SOURCE}/{directory}")

        def digest(cluster: Cluster, root: str) -> object:
            client = cluster.client()
            listings = (client.list(f"{root}/{directory}", attributes=["row_count"]) for directory in directories)
            counts = [sorted((str(table), table.attributes["row_count"]) for table in tables) for tables in listings]
            return counts, [table_digest(cluster, f"{root}/{directory}/{directory}") for directory in directories]

        return self.move(digest, decodes=False)

    def columns(self, count: int) -> dict[str, Cost]:
        self.fill(SOURCE, wide(count), count * 60_000)
        return self.move(table_digest, wide(count))

    def row_mebibytes(self, count: int) -> dict[str, Cost]:
        shape = Shape({"blob": "string"}, lambda draw: {"blob": draw.randbytes(count * MIB // 2).hex()})
        self.fill(SOURCE, shape, 8 * count * MIB)
        return self.move(table_digest, shape)

    def refusals(self) -> None:
        print("\n| Past a limit | Seconds | Peak MB |\n|---|--:|--:|")
        cases = {
            "a row of 1 GB in CSV": ("csv", b"text\n" + b"x" * 1000 * MB, "128 MiB|first MiB"),
            "a row of 1 GB in JSON": ("jsonl", b'{"text":"' + b"x" * 1000 * MB, "128 MiB"),
            "a YSON string that claims 1 GB": ("yson", b"{\x01\x08text=\x01\x80\x80\x80\x80\x08abc", "128 MiB"),
            "a Skiff string that claims 2 GB": ("skiff", b"\0\0\x01\xff\xff\xff\x7f", "128 MiB"),
            "a million nested brackets": ("jsonl", b'{"text":' + b"[" * MB + b"]" * MB + b"}\n", "255"),
            "a zstd frame that claims a 2 GiB window": ("csv.zst", b"\x28\xb5\x2f\xfd\x00\xa8\x01\x00\x00", "memory"),
        }
        for name, (extension, content, reason) in cases.items():
            (self.workspace.path / f"in.{extension}").write_bytes(content)
            kind = "any" if "brackets" in name else "string"
            command = f"ytferry convert in.{extension} out.yson --schema [{{name=text;type={kind}}}]".split()
            cost = measure(self.workspace, command, None, [], code=1)
            if not re.search(reason, said := (self.workspace.path / "measured.log").read_text()):
                raise RuntimeError(f"{name}: {said}")
            print(f"| {name} | {cost.seconds:.2f} | {cost.peak_bytes / MB:,.0f} |", flush=True)


def main() -> None:
    sizes = {"gigabytes": 2, "nodes": 10_000, "columns": 500, "row_mebibytes": 10}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=[*sizes, "refusals"], action="append")
    chosen = parser.parse_args().only or [*sizes, "refusals"]
    with scratch() as workspace, served_cluster(workspace, "east") as east, served_cluster(workspace, "west") as west:
        workspace.run("ytferry", "plugin", "list")
        scale = Scale(east, west)
        print("| Size | Operation | Seconds | At 10x | Growth | Of CPU | Peak MB | At 10x |\n|---|---|" + "--:|" * 6)
        for name in filter(sizes.__contains__, chosen):
            usual, large = (getattr(scale, name)(sizes[name] * times) for times in (1, 10))
            for operation, (one, ten) in ((it, (usual[it], large[it])) for it in usual):
                print(
                    f"| {sizes[name]:,} {name} | {operation} | {one.seconds:.2f} | {ten.seconds:.2f} "
                    f"| {ten.seconds / one.seconds:.1f}x | {ten.cpu_seconds / one.cpu_seconds:.1f}x "
                    f"| {one.peak_bytes / MB:,.0f} | {ten.peak_bytes / MB:,.0f} |",
                    flush=True,
                )
        if "refusals" in chosen:
            scale.refusals()


if __name__ == "__main__":
    main()
