"""Copy a table and mask one column: ytferry's transcode route against a script on the official Python client."""

from pathlib import Path

from harness import served_cluster
from harness.programs import Command
from side_by_side import MB, Comparison, arguments, create_events, load_events, scratch, table_digest

TABLE = "//home/events"


def main() -> None:
    options = arguments(__doc__, megabytes=1000).parse_args()
    with scratch() as workspace, served_cluster(workspace, "east") as east, served_cluster(workspace, "west") as west:
        load_events(east, TABLE, options.megabytes * MB)
        unmasked = table_digest(east, TABLE)
        results: set[str] = set()
        workspace.run("ytferry", "plugin", "list")  # Compiles the built-in plugins.
        comparison = Comparison(workspace, options, options.megabytes, "MB", [east.pid, west.pid])

        def agrees_with_all_runs() -> bool:
            results.add(table_digest(west, TABLE))
            return len(results) == 1 and unmasked not in results

        def run(name: str, command: Command, runs: int | None = None) -> None:
            comparison.run(
                name,
                command,
                prepare=lambda: create_events(west, TABLE),
                check=agrees_with_all_runs,
                env={"MASK_KEY": "sesame"},
                runs=runs,
            )

        spec = f"""type=remote_copy; proxy="{west.url}"; source_proxy="{east.url}"; source_token_file=token;
            input_table_paths=["{TABLE}"]; output_table_path="{TABLE}";
            transforms=[{{plugin=mask; options={{columns=[email]}}; secrets={{key={{env=MASK_KEY}}}}}}];"""
        run("ytferry, transcode", workspace.spec(spec))
        script = Path(__file__).resolve().with_name("mask_with_python.py")
        run("Python client with C++ bindings, one run", ["python", script, east.url, west.url, TABLE], runs=1)
        comparison.print(f"Mask 1 column of 20 in {options.megabytes:,} MB of YSON")


if __name__ == "__main__":
    main()
