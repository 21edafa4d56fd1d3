"""Export a large table to MinIO and restore it: ytferry against ytclone, and against the bare transfer."""

import hashlib
import io
import itertools
import json
import shutil

import zstandard

from harness import S3, minio, served_cluster
from side_by_side import MB, Comparison, arguments, create_events, load_events, scratch, table_digest

TABLE = "//home/events"
COPY = "//home/copy"
BARE_RANGES = 32
# A table stays in one process of ytclone-parallel, so only the streams and the parts' size matter.
YTCLONE_EXPORTS = [
    "ytclone",
    "ytclone --concurrency 2 --part-size-mib 128 --buffer-size-mib 64",
    "ytclone --concurrency 8 --part-size-mib 64",
    "ytclone-parallel",
]


def archive_digest(s3: S3, prefix: str) -> str:
    """A hash of the archived rows in order, read without either tool."""
    digest = hashlib.sha256()
    for part in json.loads(s3.request("GET", f"/{prefix}{TABLE[1:]}/%40manifest.json")[1])["parts"]:
        stored = s3.request("GET", "/" + part["object"]["key"].replace("@", "%40"))[1]
        rows = zstandard.ZstdDecompressor().stream_reader(io.BytesIO(stored), read_across_frames=True)
        while piece := rows.read(MB):
            digest.update(piece)
    return digest.hexdigest()


def main() -> None:
    options = arguments(__doc__, megabytes=2000).parse_args()
    with scratch() as workspace, served_cluster(workspace, "east") as cluster, minio(workspace) as s3:
        workspace.env |= s3.env | {"YT_PROXY": cluster.url}
        load_events(cluster, TABLE, options.megabytes * MB)
        client, expected = cluster.client(), table_digest(cluster, TABLE)
        rows, pieces = client.get(f"{TABLE}/@row_count"), [f"{COPY}{index}" for index in range(BARE_RANGES)]
        cuts = itertools.pairwise(rows * index // BARE_RANGES for index in range(BARE_RANGES + 1))
        ranges = [f"{TABLE}[#{start}:#{stop}]" for start, stop in cuts]

        def bare(direction: str, method: str, tables: list[str]) -> list[str]:
            pairs = ((table, s3.presigned(method, f"/bare/{index}")) for index, table in enumerate(tables))
            return ["bare_archive", direction, cluster.url, s3.endpoint, *itertools.chain(*pairs)]

        def export(name: str, command: list[str], prefix: str) -> None:
            exports.run(
                name,
                command,
                prepare=lambda: shutil.rmtree(workspace.path / "minio" / s3.bucket / prefix, ignore_errors=True),
                check=lambda: prefix == "bare" or archive_digest(s3, prefix) == expected,
            )

        def restore(name: str, command: list[str], runs: int | None = None) -> None:
            restores.run(
                name,
                command,
                prepare=lambda: client.remove(COPY, force=True),
                check=lambda: table_digest(cluster, COPY) == expected,
                runs=runs,
            )

        def empty_pieces() -> None:
            for piece in pieces:
                create_events(cluster, piece)

        def pieces_match() -> bool:
            create_events(cluster, COPY)
            client.concatenate(pieces, COPY)
            return table_digest(cluster, COPY) == expected

        exports = Comparison(workspace, options, options.megabytes, "MB", [cluster.pid, s3.pid])
        export("ytferry", workspace.spec(f'type=s3_export;input_paths="{TABLE}";output_url="s3://bucket/f"'), "f")
        export("bare transfer", bare("export", "PUT", ranges), "bare")
        for flags in YTCLONE_EXPORTS:
            export(flags, [*flags.split(), TABLE, "s3://bucket/c", "--no-proxy-discovery"], "c")
        exports.print(f"Export {options.megabytes:,} MB of YSON")

        restores = Comparison(workspace, options, options.megabytes, "MB", [cluster.pid, s3.pid])
        restore("ytferry", workspace.spec(f'type=s3_restore;input_url="s3://bucket/f{TABLE[1:]}";output_path="{COPY}"'))
        restores.run(
            "bare transfer",
            bare("restore", "GET", pieces),
            prepare=empty_pieces,
            check=pieces_match,
        )
        restore("ytclone, one run", ["ytclone", f"s3://bucket/c{TABLE[1:]}", COPY, "--no-proxy-discovery"], runs=1)
        restores.print(f"Restore {options.megabytes:,} MB of YSON")


if __name__ == "__main__":
    main()
