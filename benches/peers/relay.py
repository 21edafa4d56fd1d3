"""Copy a table between two served clusters: ytferry's relay route against `yt read-table | yt write-table`.

The bare transfer is the limit that the servers set: it joins four pairs of sockets, and checks nothing.
"""

from harness import served_cluster
from side_by_side import MB, STORED_FORMAT, Comparison, arguments, create_events, load_events, scratch, table_digest

TABLE = "//home/events"
STREAMS = 4
IDENTITY = "proxy={accept_encoding=identity;content_encoding=identity}"
# Without retries the client passes bytes on without looking for rows, and any broken connection ends the copy.
NO_RETRIES = "read_retries={enable=%false};write_retries={enable=%false}"


def main() -> None:
    options = arguments(__doc__, megabytes=1000).parse_args()
    with scratch() as workspace, served_cluster(workspace, "east") as east, served_cluster(workspace, "west") as west:
        load_events(east, TABLE, options.megabytes * MB)
        expected = table_digest(east, TABLE)
        comparison = Comparison(workspace, options, options.megabytes, "MB", [east.pid, west.pid])

        def run(name: str, command: list[str], runs: int | None = None) -> None:
            comparison.run(
                name,
                command,
                prepare=lambda: create_events(west, TABLE),
                check=lambda: table_digest(west, TABLE) == expected,
                runs=runs,
            )

        def pipe(config: str) -> list[str]:
            common = f"{TABLE} --format '{STORED_FORMAT}' --config '{{{config}}}'"
            line = f"yt read-table --proxy {east.url} {common} | yt write-table --proxy {west.url} {common}"
            return ["bash", "-o", "pipefail", "-c", line]

        spec = f"""type=remote_copy; route=relay; proxy="{west.url}"; source_proxy="{east.url}";
            source_token_file=token; input_table_paths=["{TABLE}"]; output_table_path="{TABLE}";"""
        run("ytferry, relay", workspace.spec(spec))
        rows = east.client().get(f"{TABLE}/@row_count")
        parts = [f"{TABLE}_{index}" for index in range(STREAMS)]
        bare = ["bare_relay", east.url, west.url]
        for index, part in enumerate(parts):
            bare += [f"{TABLE}[#{rows * index // STREAMS}:#{rows * (index + 1) // STREAMS}]", part]

        def parts_make_the_table() -> bool:
            create_events(west, TABLE)
            west.client().concatenate(parts, TABLE)
            return table_digest(west, TABLE) == expected

        def create_parts() -> None:
            for part in parts:
                create_events(west, part)

        comparison.run("bare transfer", bare, prepare=create_parts, check=parts_make_the_table)
        run("`yt` pipe, identity", pipe(IDENTITY))
        run("`yt` pipe, identity, retries off", pipe(f"{IDENTITY};{NO_RETRIES}"))
        run("`yt` pipe, gzip (its default), one run", pipe(""), runs=1)
        comparison.print(f"Copy {options.megabytes:,} MB of YSON")


if __name__ == "__main__":
    main()
