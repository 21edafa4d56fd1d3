"""Convert CSV and JSON lines to Parquet and back: ytferry against DuckDB and pyarrow, each with its defaults."""

import statistics
import subprocess
import time
from pathlib import Path

import duckdb

from harness import Workspace
from side_by_side import MB, Comparison, arguments, scratch

CSV_ROW_BYTES = 158
JSON_ROW_BYTES = 271
SMALL_RUNS = 21
# No time is a whole second, which DuckDB would spell in a way that its own JSON reader then refuses.
ROWS = """
    select i as id,
        timestamp '2024-01-01' + to_microseconds(i * 1000 + 1 + (hash(i, 1) % 999)::bigint) as time,
        (hash(i, 2) % 5000000)::bigint as user_id,
        case when hash(i, 3) % 10 > 0 then 'user' || hash(i, 2) % 5000000 || '@example.com' end as email,
        ['view', 'click', 'purchase', 'scroll'][1 + (hash(i, 4) % 4)::int] as kind,
        ['DE', 'US', 'BR', 'IN', 'JP', 'KE'][1 + (hash(i, 5) % 6)::int] as country,
        'https://shop.example/catalog/' || hash(i, 6) % 100000 as url,
        ['Firefox/128.0 (X11, Linux)', 'Chrome/126.0 (Windows NT 10.0)'][1 + (hash(i, 7) % 2)::int] as agent,
        [200, 200, 304, 404][1 + (hash(i, 8) % 4)::int] as status,
        (hash(i, 9) % 4000) / 8 as latency,
        case when hash(i, 10) % 10 < 3 then (hash(i, 11) % 50000) / 100 end as price,
        hash(i, 12) % 20 = 0 as is_bot
    from range({count}) as numbers(i)"""
DIGEST = """
    select count(*), sum(hash(id::bigint, time::timestamptz, user_id::bigint, nullif(email, ''), kind, country, url,
        agent, status::bigint, latency::double, price::double, is_bot::boolean)) from '{path}'"""
SETTINGS = "set autoinstall_known_extensions = false; set enable_progress_bar = false"
DUCKDB = f"import duckdb; duckdb.sql(\"{SETTINGS}; copy (from '{{source}}') to '{{target}}'\")"
# Each streams where pyarrow can. It has no JSON writer.
PYARROW = {
    ("csv", "parquet"): "r = csv.open_csv('{source}'); w = parquet.ParquetWriter('{target}', r.schema)",
    ("jsonl", "parquet"): "r = json.open_json('{source}'); w = parquet.ParquetWriter('{target}', r.schema)",
    ("parquet", "csv"): "f = parquet.ParquetFile('{source}'); r = f.iter_batches(); "
    "w = csv.CSVWriter('{target}', f.schema_arrow)",
}
PYARROW_SCRIPT = "from pyarrow import csv, json, parquet\n{}\nfor batch in r: w.write_batch(batch)\nw.close()"


def digest(path: Path) -> object:
    return duckdb.execute(DIGEST.format(path=path)).fetchall()


def compare(comparison: Comparison, source: Path, target: Path, expected: object) -> None:
    kinds = (source.suffix[1:], target.suffix[1:])
    commands = {
        "ytferry": ["ytferry", "convert", source.name, target.name],
        "DuckDB": ["python", "-c", DUCKDB.format(source=source.name, target=target.name)],
    }
    if kinds in PYARROW:
        script = PYARROW_SCRIPT.format(PYARROW[kinds].format(source=source.name, target=target.name))
        commands["pyarrow"] = ["python", "-c", script]
    for name, command in commands.items():
        comparison.run(
            name, command, prepare=lambda: target.unlink(missing_ok=True), check=lambda: digest(target) == expected
        )
    target.unlink(missing_ok=True)
    comparison.print(f"{kinds[0]} to {kinds[1]}, {comparison.amount:,.0f} MB of text")
    if ours := comparison.costs.get("ytferry"):
        print(f"\nytferry kept {ours.cpu_seconds / ours.seconds:.1f} cores busy in {ours.peak_bytes / MB:.0f} MB.")
        if theirs := comparison.costs.get("DuckDB"):
            print(f"It took {ours.seconds / theirs.seconds:.2f} of DuckDB's time; the target is at most 2.")


def convert_small_files(workspace: Workspace) -> None:
    """Also warms the compile cache for the large ones."""
    for name in ["small.csv", "small.jsonl", "small.parquet"]:
        duckdb.sql(f"copy ({ROWS.format(count=6)}) to '{workspace.path / name}'")
    print("\n| About 1 KB; the target is 30 ms | Median ms |\n|---|--:|")
    for source, target in [("csv", "parquet"), ("jsonl", "parquet"), ("parquet", "csv"), ("csv", "jsonl")]:
        times = []
        for _ in range(SMALL_RUNS):
            start = time.perf_counter()
            command = ["ytferry", "convert", f"small.{source}", f"out.{target}"]
            with workspace.start(command, stderr=subprocess.DEVNULL) as process:
                if process.wait() != 0:
                    raise RuntimeError(f"{command} failed")
            times.append(time.perf_counter() - start)
        if digest(workspace.path / f"out.{target}") != digest(workspace.path / f"small.{source}"):
            raise RuntimeError(f"{source} to {target} gave a wrong result")
        print(f"| {source} to {target} | {statistics.median(times) * 1000:.1f} |", flush=True)


def main() -> None:
    options = arguments(__doc__, megabytes=1000).parse_args()
    duckdb.sql(f"{SETTINGS}; set timezone = 'UTC'")
    with scratch() as workspace:
        convert_small_files(workspace)
        for kind, row_bytes in [("csv", CSV_ROW_BYTES), ("jsonl", JSON_ROW_BYTES)]:
            text, columns = workspace.path / f"rows.{kind}", workspace.path / "rows.parquet"
            duckdb.sql(f"copy ({ROWS.format(count=options.megabytes * MB // row_bytes)}) to '{columns}'")
            duckdb.sql(f"copy (from '{columns}') to '{text}'")
            expected, megabytes = digest(columns), text.stat().st_size / MB
            for source, target in [(text, "out.parquet"), (columns, f"out.{kind}")]:
                compare(Comparison(workspace, options, megabytes, "MB", []), source, workspace.path / target, expected)
            text.unlink()


if __name__ == "__main__":
    main()
