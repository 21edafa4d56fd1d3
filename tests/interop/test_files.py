"""Compressed files and exports with `layout = files`, as other programs write and read them."""

import duckdb
import pyarrow
import pyarrow.dataset
import pytest

import awkward

CSV = b"id,text\n" + b"".join(b"%d,row number %d\n" % (index, index) for index in range(200_000))
TEXT_TABLE = (
    "schema=[{name=id;type=int64};{name=text;type=utf8};{name=day;type=date}]",
    '{id=1;text="é,\\"\\n";day=1u};{id=2};',
)


@pytest.mark.parametrize(("codec", "extension"), [("gzip", "gz"), ("zstd", "zst"), ("lz4", "lz4")])
def test_compression_agrees_with_the_reference_libraries(workspace, codec, extension):
    theirs, ours = (workspace.path / f"{name}.csv.{extension}" for name in ("theirs", "ours"))
    with pyarrow.output_stream(theirs, compression=codec) as stream:
        stream.write(CSV)
    workspace.run("ytferry", "convert", theirs, ours)
    with pyarrow.input_stream(ours, compression=codec) as stream:
        assert stream.read() == CSV


def export(workspace, cluster, path, url, keys, env=None):
    place = f'proxy="{cluster.url}";input_paths=["{path}"];output_url="{url}"'
    workspace.run_spec(f"type=s3_export;layout=files;{place};{keys}", env)


@pytest.mark.parametrize(
    ("keys", "pattern"),
    [("format=parquet", "*.parquet"), ("format=csv;compression=gzip", "*.csv.gz"), ("format=json", "*.jsonl")],
)
def test_duckdb_reads_an_export(workspace, east, home, keys, pattern):
    east.yt("create", "table", f"{home}/t", "--attributes", f"{{{TEXT_TABLE[0]}}}")
    east.yt("write-table", f"{home}/t", "--format", "yson", stdin=TEXT_TABLE[1].encode())
    export(workspace, east, f"{home}/t", "lake", keys)
    directory = workspace.path / "lake" / home[2:] / "t"
    with duckdb.connect(config={"autoinstall_known_extensions": False}) as connection:
        rows = connection.sql(f"select id, text, day::date::text from '{directory}/{pattern}'").fetchall()
    assert rows == [(1, 'é,"\n', "1970-01-02"), (2, None, None)]
    if pattern == "*.parquet":
        assert pyarrow.dataset.dataset(directory).count_rows() == 2


def test_awkward_tables_come_back_from_a_real_bucket_or_are_refused(workspace, east, west, home, minio):
    awkward.write_tables(east, f"{home}/tables")
    with pytest.raises(RuntimeError, match='typed: format parquet, row #2: column "money"'):
        export(workspace, east, f"{home}/tables", "s3://bucket/lake", "format=parquet", minio.env)
    export(workspace, east, f"{home}/tables/typed", "s3://bucket/lake", "format=yson;compression=zstd", minio.env)
    places = f'input_url="s3://bucket/lake/{home[2:]}/tables";output_path="{home}/tables"'
    workspace.run_spec(f'type=s3_restore;proxy="{west.url}";{places}', minio.env)
    for name, (_, rows) in awkward.TABLES.items():
        path = f"{home}/tables/{name}"
        assert awkward.read_rows(west, path) == awkward.canonical(rows, "list_fragment")
        assert awkward.read_attributes(west, path) == awkward.read_attributes(east, path)
