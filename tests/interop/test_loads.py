"""ytferry loads files, and the `yt` command reads the tables."""

import gzip
import json

import pytest

MODES = ["direct", "via_static"]
JSON = "<encode_utf8=%false>json"


def load(workspace, cluster, kind, url, table, keys):
    source = f'source={{type=files;url="{url}"}}'
    return workspace.run_spec(f'type={kind}_load;proxy="{cluster.url}";{source};output_table_path="{table}";{keys}')


def parse(output):
    return [json.loads(line) for line in output.splitlines()]


def look_up(cluster, table, ids):
    keys = "".join(json.dumps({"id": key}) + "\n" for key in ids)
    return parse(cluster.yt("lookup-rows", table, "--format", JSON, stdin=keys.encode()))


@pytest.mark.parametrize("mode", MODES)
def test_100001_rows_with_a_key_repeated_across_batches(workspace, west, home, mode):
    rows = [{"id": 7 if n % 25_000 == 0 else n + 100, "v": f"row {n}"} for n in range(100_001)]
    (workspace.path / "rows.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
    load(workspace, west, "dynamic", "rows.jsonl", f"{home}/t", f"key_columns=[id];load_mode={mode};range_size=1000000")
    assert look_up(west, f"{home}/t", [7, 101, 100]) == [{"id": 7, "v": "row 100000"}, {"id": 101, "v": "row 1"}]
    last = {row["id"]: row for row in rows}
    assert parse(west.yt("read-table", f"{home}/t", "--format", JSON)) == [last[key] for key in sorted(last)]


@pytest.mark.parametrize("mode", MODES)
def test_a_spreadsheets_csv_is_found_in_a_hashed_table(workspace, west, home, mode):
    (workspace.path / "people.csv").write_bytes('ID;Name\r\n1;Zoë\r\n2;"a;b"\r\n'.encode("utf-8-sig"))
    rename = "transforms=[{plugin=rename;options={columns={ID=id}}}]"
    keys = f"{rename};key_columns=[id];hash_columns=[id];tablet_count=3;load_mode={mode}"
    load(workspace, west, "dynamic", "people.csv", f"{home}/t", keys)
    assert [row["Name"] for row in look_up(west, f"{home}/t", [2, 1])] == ["a;b", "Zoë"]
    assert west.client().get(f"{home}/t/@tablet_count") == 3


def test_compressed_files_make_one_sorted_static_table(workspace, west, home):
    for name, ids in (("a", [5, 1]), ("b", [3, 1])):
        text = "id,part\n" + "".join(f"{key},{name}\n" for key in ids)
        (workspace.path / f"{name}.csv.gz").write_bytes(gzip.compress(text.encode()))
    load(workspace, west, "static", "*.csv.gz", f"{home}/t", "key_columns=[id]")
    expected = [{"id": 1, "part": "b"}, {"id": 3, "part": "b"}, {"id": 5, "part": "a"}]
    assert parse(west.yt("read-table", f"{home}/t", "--format", JSON)) == expected
    assert parse(west.yt("read-table", f"{home}/t[3]", "--format", JSON)) == expected[1:2]
