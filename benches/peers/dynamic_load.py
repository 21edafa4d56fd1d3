"""Load JSON lines into a dynamic table: ytferry against a script on the official client's insert_rows."""

import json
import random
from pathlib import Path
from typing import Any

from harness import served_cluster
from harness.programs import Command
from side_by_side import MB, Comparison, arguments, scratch, table_digest

TABLE = "//home/events"
WORDS = ["ferry", "harbour", "ticket", "deck", "north", "morning", "cargo", "cabin", "return", "island", "café", "tide"]
TYPES = {bool: "boolean", int: "int64", float: "double", str: "utf8"}


def event(draw: random.Random) -> dict[str, Any]:
    user = draw.randrange(5_000_000)
    return {
        "user_id": user,
        "time": 1_700_000_000_000 + draw.randrange(10**10),
        "session": f"{draw.getrandbits(128):032x}",
        "email": f"user{user}@example.com",
        "action": draw.choice(["visit", "search", "purchase", "sign_up"]),
        "url": f"https://shop.example/{draw.choice(WORDS)}/{draw.randrange(100_000)}",
        "country": draw.choice(["DE", "FR", "JP", "BR", "US"]),
        "amount": draw.randrange(100_000) / 100,
        "quantity": draw.randrange(10),
        "is_mobile": draw.random() < 0.6,
        "coupon": f"SAVE{draw.randrange(100)}" if draw.random() < 0.3 else None,
        "comment": " ".join(draw.choices(WORDS, k=draw.randrange(20))),
    }


def write_events(path: Path, size: int) -> list[dict[str, str]]:
    """Gives the schema. Ids rise, and rows repeat only further apart than a request or a compression window."""
    draw = random.Random(1)
    events = [event(draw) for _ in range(100_000)]
    tails = [json.dumps(row, ensure_ascii=False, separators=(",", ":"))[1:].encode() for row in events]
    with path.open("wb") as file:
        first = 0
        while file.tell() < size:
            file.writelines(b'{"id":%d,%s\n' % (n, tails[n % len(tails)]) for n in range(first, first + 10_000))
            first += 10_000
    sample = next(row for row in events if None not in row.values())
    values = [{"name": name, "type": TYPES[type(value)]} for name, value in sample.items()]
    return [{"name": "id", "type": "int64", "sort_order": "ascending"}, *values]


def main() -> None:
    options = arguments(__doc__, megabytes=1000).parse_args()
    with scratch() as workspace, served_cluster(workspace, "west") as west:
        schema, client = write_events(workspace.path / "events.jsonl", options.megabytes * MB), west.client()
        workspace.run("ytferry", "plugin", "list")  # Compiles the built-in plugins.
        comparison = Comparison(workspace, options, options.megabytes, "MB", [west.pid])
        results: set[str] = set()

        def create_table() -> None:
            client.create("table", TABLE, force=True, attributes={"dynamic": True, "schema": schema})
            client.mount_table(TABLE, sync=True)

        def agrees_with_all_runs() -> bool:
            client.unmount_table(TABLE, sync=True)
            results.add(table_digest(west, TABLE))
            return len(results) == 1 and client.get(f"{TABLE}/@chunk_row_count") > 0

        def run(name: str, command: Command, runs: int | None = None) -> None:
            comparison.run(name, command, prepare=create_table, check=agrees_with_all_runs, runs=runs)

        source = 'source={type=files; url="events.jsonl"}'
        run("ytferry", workspace.spec(f'type=dynamic_load; proxy="{west.url}"; {source}; output_table_path="{TABLE}"'))
        script = Path(__file__).resolve().with_name("insert_with_python.py")
        run("Python client with C++ bindings, one run", ["python", script, west.url, TABLE, "events.jsonl"], runs=1)
        comparison.print(f"Upsert {options.megabytes:,} MB of JSON lines")


if __name__ == "__main__":
    main()
