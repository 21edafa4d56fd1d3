"""Each format against another implementation, in both directions, through `ytferry convert`."""

import copy
import datetime
import io
import uuid
from decimal import Decimal
from typing import Optional

import duckdb
import pyarrow as pa
import pyarrow.csv
import pyarrow.feather
import pyarrow.parquet
import pytest
from yt import yson
from yt.wrapper import format as yt_format
from yt.wrapper import schema as yt_schema

import awkward


def convert(workspace, data, source, target, schema=None):
    (workspace.path / "in").write_bytes(data.encode() if isinstance(data, str) else data)
    given = ["--schema", schema] if schema else []
    return workspace.run("ytferry", "convert", "in", "-", "--from", source, "--to", target, *given).stdout


def assert_same_rows(found, expected):
    assert awkward.canonical(found, "list_fragment") == awkward.canonical(expected, "list_fragment")


def schema_of(columns):
    return "[" + "".join(f'{{name="{name}";type_v3={ty}}};' for name, (ty, *_) in columns.items()) + "]"


@pytest.mark.parametrize("spelling", ["binary", "text", "pretty"])
def test_yson_is_byte_for_byte_that_of_the_cpp_writer(workspace, spelling):
    rows = list(yson.loads(awkward.TABLES["typed"][1].encode(), yson_type="list_fragment", encoding=None))
    theirs = yson.dumps(rows, yson_format=spelling, yson_type="list_fragment")
    assert convert(workspace, theirs, "yson", f"<format={spelling}>yson", schema_of(awkward.COLUMNS)) == theirs


@yt_schema.yt_dataclass
class Point:
    x: yt_schema.Int32
    label: Optional[str]  # noqa: UP045  (the client knows only this spelling)


@yt_schema.yt_dataclass
class Typed:
    small: yt_schema.Int8
    big: yt_schema.Uint64
    real: float
    flag: Optional[bool]  # noqa: UP045
    raw: bytes
    points: list[Point]
    counts: dict[str, int]


def test_skiff_composites_against_the_cpp_bindings(workspace):
    rows = [
        Typed(-128, 2**64 - 1, -0.5, None, b"\xff\x00", [Point(1, "я"), Point(-2, None)], {"a": -(2**63)}),
        Typed(127, 0, 1e300, True, b"", [], {}),
    ]
    text = r"""{small=-128;big=18446744073709551615u;real=-0.5;flag=#;raw="\xff\x00";
                points=[{x=1;label="я"};{x=-2;label=#}];counts=[[a;-9223372036854775808]]};
               {small=127;big=0u;real=1e300;flag=%true;raw="";points=[];counts=[]}"""
    table = yt_schema.TableSchema.from_row_type(Typed)
    row_schema = yt_schema._SchemaRuntimeCtx().create_row_py_schema(Typed, table)
    writer, reader = (yt_format.StructuredSkiffFormat([copy.deepcopy(row_schema)], mode) for mode in (False, True))
    schema, theirs = yson.dumps(table.to_yson_type()).decode(), io.BytesIO()
    writer.dump_rows(rows, theirs)
    assert_same_rows(
        convert(workspace, theirs.getvalue(), yson.dumps(writer.to_yson_type()).decode(), "yson", schema), text
    )
    ours = convert(workspace, text, "yson", yson.dumps(reader.to_yson_type()).decode(), schema)
    assert list(reader.load_rows(io.BytesIO(ours))) == rows


def test_skiff_sparse_and_other_columns_against_the_cpp_bindings(workspace):
    sparse = [{"name": "n", "wire_type": "int64"}, {"name": "s", "wire_type": "string32"}]
    children = [
        {"name": "id", "wire_type": "uint64"},
        {"name": "$sparse_columns", "wire_type": "repeated_variant16", "children": sparse},
        {"name": "$other_columns", "wire_type": "yson32"},
    ]
    skiff = yt_format.SkiffFormat([{"wire_type": "tuple", "children": children}])
    rows = [{"id": 1, "n": -5}, {"id": 2, "s": "x", "extra": [1, {"k": 2.5}]}, {"id": 3}]
    text = "{id=1u;n=-5};{id=2u;s=x;extra=[1;{k=2.5}]};{id=3u}"
    records, theirs = [skiff.get_schemas()[0].create_record() for _ in rows], io.BytesIO()
    for record, row in zip(records, rows, strict=True):
        for name, value in row.items():
            record[name] = value
    skiff.dump_rows(records, theirs)
    name = yson.dumps(skiff.to_yson_type()).decode()
    assert_same_rows(convert(workspace, theirs.getvalue(), name, "<skip_null_values=%true>yson"), text)
    ours = convert(workspace, text, "yson", name, "<strict=%false>[]")
    assert [dict(record.items()) for record in skiff.load_rows(io.BytesIO(ours))] == rows


MOMENT = datetime.datetime(2024, 1, 31, 9, 30, 5, 250)
# The table's type and value, then Arrow's, then DuckDB's type.
SCALARS = {
    "small": ("int8", "-128", pa.int8(), -128, "TINYINT"),
    "big": ("uint64", "18446744073709551615u", pa.uint64(), 2**64 - 1, "UBIGINT"),
    "single": ("float", "1.5", pa.float32(), 1.5, "FLOAT"),
    "real": ("double", "0.1", pa.float64(), 0.1, "DOUBLE"),
    "flag": ("bool", "%true", pa.bool_(), True, "BOOLEAN"),
    "имя": ("utf8", r'"a, \"b\"\n🚢"', pa.string(), 'a, "b"\n🚢', "VARCHAR"),
    "day": ("date32", "-1", pa.date32(), datetime.date(1969, 12, 31), "DATE"),
    "at": ("timestamp64", "1706693405000250", pa.timestamp("us"), MOMENT, "TIMESTAMP"),
    "money": (
        "{type_name=decimal;precision=5;scale=4}",
        r'"\x7f\xff\x95\xd2"',
        pa.decimal128(5, 4),
        Decimal("-2.7182"),
        "DECIMAL(5,4)",
    ),
}
NULLABLE = "{type_name=optional;item=int32}"
COLUMNS = SCALARS | {
    "raw": ("string", r'"\xff\x00"', pa.binary(), b"\xff\x00", "BLOB"),
    "guid": ("uuid", "abcdefghijklmnop", pa.uuid(), uuid.UUID(bytes=b"abcdefghijklmnop"), "UUID"),
    "items": (f"{{type_name=list;item={NULLABLE}}}", "[1;#]", pa.list_(pa.int32()), [1, None], "INTEGER[]"),
    "point": (
        f"{{type_name=struct;members=[{{name=x;type={NULLABLE}}}]}}",
        "{x=3}",
        pa.struct({"x": pa.int32()}),
        {"x": 3},
        "STRUCT(x INTEGER)",
    ),
    "counts": (
        f"{{type_name=dict;key=utf8;value={NULLABLE}}}",
        "[[b;1];[a;#]]",
        pa.map_(pa.string(), pa.int32()),
        [("b", 1), ("a", None)],
        "MAP(VARCHAR, INTEGER)",
    ),
}


def both_tables(columns):
    """A row of values and a row of nulls: their schema and YSON, and the same as an Arrow table."""
    schema = schema_of({name: (f"{{type_name=optional;item={it[0]}}}",) for name, it in columns.items()})
    values, nulls = ("".join(f'"{name}"={it[1] if full else "#"};' for name, it in columns.items()) for full in (1, 0))
    table = pa.table({name: pa.array([it[3], None], it[2]) for name, it in columns.items()})
    return schema, f"{{{values}}};{{{nulls}}}", table


def write_stream(table, sink, compression):
    with pa.ipc.new_stream(sink, table.schema, options=pa.ipc.IpcWriteOptions(compression=compression)) as writer:
        writer.write_table(table, max_chunksize=1)


def read_stream(source):
    return pa.ipc.open_stream(source).read_all()


@pytest.mark.parametrize(
    ("ours", "read", "write", "compression"),
    [
        ("arrow", read_stream, write_stream, None),
        ("arrow", read_stream, write_stream, "zstd"),
        ("<file=%true>arrow", pa.feather.read_table, pa.feather.write_feather, "lz4"),
        *[
            (f"<compression={it}>parquet", pa.parquet.read_table, pa.parquet.write_table, it)
            for it in ("snappy", "zstd", "gzip", "lz4", "none")
        ],
    ],
)
def test_arrow_and_parquet_against_pyarrow(workspace, ours, read, write, compression):
    schema, rows, table = both_tables(COLUMNS)
    found = read(pa.BufferReader(convert(workspace, rows, "yson", ours, schema)))
    assert found.schema.types == table.schema.types
    assert found.to_pylist() == table.to_pylist()
    theirs = io.BytesIO()
    write(table, theirs, compression=compression)
    assert_same_rows(convert(workspace, theirs.getvalue(), ours, "yson"), rows)


def test_the_layouts_that_only_other_writers_use(workspace):
    columns = {
        "category": pa.array(["b", None, "b"]).dictionary_encode(),
        "view": pa.array(["a", "longer than twelve bytes", None], pa.string_view()),
        "large": pa.array([[1], [], None], pa.large_list(pa.int16())),
        "nanos": pa.array([1000, -2000, None], pa.timestamp("ns", "Asia/Tokyo")),
        "wait": pa.array([1, None, -1], pa.duration("s")),
    }
    rows = """{category=b;view=a;large=[1];nanos=1;wait=1000000};
              {category=#;view="longer than twelve bytes";large=[];nanos=-2;wait=#};
              {category=b;view=#;large=#;nanos=#;wait=-1000000}"""
    for name, write in [("arrow", pa.feather.write_feather), ("parquet", pa.parquet.write_table)]:
        theirs = io.BytesIO()
        write(pa.table(columns), theirs)
        assert_same_rows(convert(workspace, theirs.getvalue(), name, "yson"), rows)


def test_parquet_against_duckdb(workspace):
    schema, rows, _ = both_tables(COLUMNS)
    ours, theirs = workspace.path / "ours.parquet", workspace.path / "theirs.parquet"
    ours.write_bytes(convert(workspace, rows, "yson", "parquet", schema))
    found = duckdb.read_parquet(str(ours))
    assert [str(ty) for ty in found.types] == [it[4] for it in COLUMNS.values()]
    values = {name: it[3] for name, it in COLUMNS.items()} | {"counts": {"b": 1, "a": None}}
    assert found.fetchall() == [tuple(values.values()), (None,) * len(values)]
    found.write_parquet(str(theirs))
    assert_same_rows(convert(workspace, theirs.read_bytes(), "parquet", "yson"), rows)


@pytest.mark.parametrize(("name", "delimiter"), [("csv", ","), ("tsv", "\t")])
def test_csv_against_pyarrow_and_duckdb(workspace, name, delimiter):
    schema, rows, table = both_tables(SCALARS)
    name, path = f"<keep_blank_rows=%true>{name}", workspace.path / "table.txt"
    path.write_bytes(convert(workspace, rows, "yson", name, schema))

    # The text names its zone.
    types = {column: it[2] for column, it in SCALARS.items()} | {"at": pa.timestamp("us", "UTC")}
    found = pa.csv.read_csv(
        path,
        parse_options=pa.csv.ParseOptions(delimiter=delimiter, newlines_in_values=True),
        convert_options=pa.csv.ConvertOptions(column_types=types, strings_can_be_null=True),
    )
    assert found.cast(table.schema) == table
    found = duckdb.read_csv(str(path), dtype={column: it[4] for column, it in SCALARS.items()})
    assert found.fetchall() == [tuple(row.values()) for row in table.to_pylist()]

    pa.csv.write_csv(table, path, pa.csv.WriteOptions(delimiter=delimiter))
    assert_same_rows(convert(workspace, path.read_bytes(), name, "yson", schema), rows)
    duckdb.from_arrow(table).write_csv(str(path), sep=delimiter)
    assert_same_rows(convert(workspace, path.read_bytes(), name, "yson", schema), rows)
