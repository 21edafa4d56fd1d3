"""Every column type with its extreme values, through a snapshot and through the log."""

import datetime
import math
import struct

import pytest

DAY = 86_400_000_000
FLOAT_MAX, FLOAT_TINY = struct.unpack("<2f", struct.pack("<2I", 0x7F7FFFFF, 1))
DOUBLES = {"1.7976931348623157e308": 1.7976931348623157e308, "5e-324": 5e-324, "0.30000000000000004": 0.1 + 0.2}
BYTES = bytes(range(256))


def days(year, month, day):
    cycles = year // 400 - 1
    return (datetime.date(year - 400 * cycles, month, day) - datetime.date(1970, 1, 1)).days + 146_097 * cycles


def decimal(scaled, width):
    return (scaled + (1 << 8 * width - 1)).to_bytes(width)


def texts(*values):
    return {f"'{value}'": value.encode() for value in values}


def integers(bits, signed=True):
    low, high = (-(1 << bits - 1), (1 << bits - 1) - 1) if signed else (0, (1 << bits) - 1)
    return {str(value): value for value in (low, high, 1)}


def decimals(precision, scale, width):
    nines = f"{'9' * (precision - scale)}.{'9' * scale}"
    scaled = {nines: 10**precision - 1, f"-{nines}": 1 - 10**precision, f"1e-{scale}": 1, "0": 0}
    return {text: decimal(value, width) for text, value in scaled.items()}


# The source's type, the type that it gets, and what each literal becomes.
POSTGRES = [
    ("smallint", "int16", integers(16)),
    ("integer", "int32", integers(32)),
    ("bigint", "int64", integers(64)),
    ("boolean", "bool", {"true": True, "false": False}),
    ("real", "float", {"'3.4028235e38'": FLOAT_MAX, "'1e-45'": FLOAT_TINY, "'-Infinity'": -math.inf}),
    ("double precision", "double", {**DOUBLES, "'NaN'": math.nan, "'-0'": -0.0, "'Infinity'": math.inf}),
    ("numeric(9,2)", "decimal", decimals(9, 2, 4) | {"'NaN'": b"\xff" * 4}),
    ("numeric(18,5)", "decimal", decimals(18, 5, 8)),
    ("numeric(35,10)", "decimal", decimals(35, 10, 16)),
    ("numeric(35,1)", "decimal", decimals(35, 1, 16)),
    ("numeric(60,2)", "utf8", texts("9" * 58 + ".01")),
    ("numeric", "utf8", texts("1" * 200 + ".10", "Infinity", "NaN")),
    ("money", "decimal", {"'-92233720368547758.08'": decimal(-(1 << 63), 16), "'1234.5'": decimal(123450, 16)}),
    ("text", "utf8", texts("", 'я "😀" \\ \n\t', "x" * 300_000)),
    ("varchar(5)", "utf8", texts("a b ")),
    ("char(3)", "utf8", {"'a'": b"a  "}),
    ("bytea", "string", {f"'\\x{BYTES.hex()}'": BYTES, "''": b""}),
    ("date", "date32", {"'4713-01-01 BC'": days(-4712, 1, 1), "'140000-12-31'": days(140000, 12, 31)}),
    ("timestamp", "timestamp64", {"'4713-01-01 BC'": days(-4712, 1, 1) * DAY, "'1969-12-31 23:59:59.999999'": -1}),
    ("timestamptz", "timestamp64", {"'140000-01-01 03:00+03'": days(140000, 1, 1) * DAY}),
    ("time", "interval64", {"'24:00'": DAY, "'00:00:00.000001'": 1}),
    ("timetz", "utf8", texts("23:59:59.999999-15:59")),
    (
        "interval",
        "struct",
        {"'-178000000 years 3 days -00:00:00.5'": {b"months": -2_136_000_000, b"days": 3, b"microseconds": -500_000}},
    ),
    ("uuid", "utf8", texts("a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11")),
    ("json", "json", texts('{"b": 1,  "a": 12345678901234567890.10}', "null")),
    ("jsonb", "json", texts('{"a": [12345678901234567890.10, null]}')),
    ("bigint[]", "list", {f"'{{{-(1 << 63)},NULL}}'": [-(1 << 63), None], "'{}'": []}),
    ("text[]", "list", {"ARRAY['NULL', NULL, 'a,\"b\\', '', '{']": [b"NULL", None, b'a,"b\\', b"", b"{"]}),
    ("bytea[]", "list", {"ARRAY['\\x00ff'::bytea]": [b"\x00\xff"]}),
    ("timestamptz[]", "list", {"'{\"1970-01-02 00:00+00\"}'": [DAY]}),
    ("numeric(9,2)[]", "list", {"'{-1.5}'": [decimal(-150, 4)]}),
    ("integer[][]", "utf8", texts("{{1,2},{3,4}}")),
    ("mood", "utf8", texts("so so")),
    ("positive", "int32", {"7": 7}),
    ("pair", "utf8", texts("(1,a)", "(,)")),
    ("inet", "utf8", texts("192.168.0.1", "::1/64")),
    ("macaddr", "utf8", texts("08:00:2b:01:02:03")),
    ("bit(3)", "utf8", texts("101")),
    ("varbit", "utf8", texts("")),
    ("int4range", "utf8", texts("[1,5)", "empty")),
    ("point", "utf8", texts("(0.1,1e+300)")),
    ("xml", "utf8", texts("<a>я</a>")),
    ("tsvector", "utf8", {"'a'": b"'a'"}),
    ("oid", "utf8", texts("4294967295")),
]
POSTGRES_TYPES = [
    "CREATE TYPE mood AS ENUM ('so so')",
    "CREATE DOMAIN positive AS integer CHECK (VALUE > 0)",
    "CREATE TYPE pair AS (n integer, t text)",
]
WIDTHS = [("tinyint", 8, 8), ("smallint", 16, 16), ("mediumint", 24, 32), ("int", 32, 32), ("bigint", 64, 64)]
HOURS_838 = (838 * 3600 + 59 * 60 + 59) * 1_000_000
MYSQL = [
    *((name, f"int{held}", integers(bits)) for name, bits, held in WIDTHS),
    *((f"{name} unsigned", f"uint{held}", integers(bits, signed=False)) for name, bits, held in WIDTHS),
    ("int(5) zerofill", "uint32", {"7": 7}),
    ("float", "float", {repr(FLOAT_MAX): FLOAT_MAX, "16777215": 16777215.0, repr(FLOAT_TINY): FLOAT_TINY}),
    ("double", "double", DOUBLES),
    ("decimal(9,2)", "decimal", decimals(9, 2, 4)),
    ("decimal(35,10)", "decimal", decimals(35, 10, 16)),
    ("decimal(65,30)", "utf8", texts(f"-{'9' * 35}.{'9' * 30}", f"0.{'0' * 29}1")),
    ("bit(64)", "uint64", integers(64, signed=False)),
    ("bit(3)", "uint64", {"5": 5}),
    ("year", "uint16", {"1901": 1901, "2155": 2155, "0": 0}),
    ("date", "date32", {"'0001-01-01'": days(1, 1, 1), "'9999-12-31'": days(9999, 12, 31)}),
    ("datetime(6)", "timestamp64", {"'9999-12-31 23:59:59.999999'": days(10000, 1, 1) * DAY - 1}),
    ("datetime", "timestamp64", {"'1000-01-01'": days(1000, 1, 1) * DAY}),
    ("timestamp(3)", "timestamp64", {"'2038-01-19 06:14:07.999+03:00'": (1 << 31) * 1_000_000 - 1000}),
    ("time", "interval64", {"'-838:59:59'": -HOURS_838, "'838:59:59'": HOURS_838}),
    ("time(1)", "interval64", {"'-00:00:00.5'": -500_000, "'-00:00:01.1'": -1_100_000}),
    ("time(6)", "interval64", {"'-00:00:00.000001'": -1}),
    ("char(100)", "utf8", texts("я😀", "")),
    ("varchar(10)", "utf8", texts("a b ")),
    ("varchar(10) CHARACTER SET latin1", "utf8", texts("é€")),
    ("longtext", "utf8", texts("x" * 300_000)),
    ("binary(3)", "string", {"x'01'": b"\x01\x00\x00"}),
    ("varbinary(300)", "string", {f"x'{BYTES.hex()}'": BYTES}),
    ("blob", "string", {"x'00ff'": b"\x00\xff", "''": b""}),
    ("enum('a','so, so')", "utf8", texts("so, so")),
    ("set('a','b','c')", "utf8", texts("a,c", "")),
    ("json", "json", texts('{"a": [1, -2.5, null, true], "я": 18446744073709551615}', "null")),
    ("point", "string", {"POINT(1, 2)": struct.pack("<IBI2d", 0, 1, 1, 1, 2)}),
]
# The log alone cannot spell these, so their rows are read again.
MYSQL_READ_AGAIN = [
    ("varchar(10) CHARACTER SET cp1251", "utf8", texts("я")),
    ("enum('it''s','😀')", "utf8", texts("😀")),
    ("json", "json", texts("[1e300]")),
]


def plain(value):
    """Floats compare by their bits."""
    return struct.pack("<d", value) if isinstance(value, float) else value


def test_every_type_arrives_exact(shop):
    tables = {"everything": POSTGRES} if shop.is_postgres else {"everything": MYSQL, "rare": MYSQL_READ_AGAIN}
    shop.sql(*POSTGRES_TYPES if shop.is_postgres else ["DO 0"])
    cast = (lambda text, kind: f"({text})::{kind}") if shop.is_postgres else (lambda text, _: text)

    def insert(first_id):
        """Each value, then a row of nulls."""
        expected = {}
        for table, columns in tables.items():
            for index in range(7):
                cells = [(kind, *[*values.items(), *[("NULL", None)] * 7][index]) for kind, _, values in columns]
                literals = ", ".join(cast(text, kind) for kind, text, _ in cells)
                shop.sql(f"INSERT INTO {table} VALUES ({first_id + index}, {literals})")
                expected[table, first_id + index] = {f"c{n}": plain(cell[2]) for n, cell in enumerate(cells)}
        return expected

    def found():
        rows = ((table, row) for table in tables for row in shop.rows(table))
        return {(table, row.pop("id")): {name: plain(value) for name, value in row.items()} for table, row in rows}

    for table, columns in tables.items():
        declared = ", ".join(f"c{index} {kind}" for index, (kind, _, _) in enumerate(columns))
        shop.sql(f"CREATE TABLE {table} (id integer PRIMARY KEY, {declared})")
    expected = insert(0)
    shop.load(kind="static_load")
    assert found() == expected
    types = [column["type_v3"]["item"] for column in shop.client.get(f"{shop.directory}/everything/@schema")[1:]]
    assert [ty if isinstance(ty, str) else ty["type_name"] for ty in types] == [ty for _, ty, _ in tables["everything"]]

    shop.client.remove(shop.directory, recursive=True)
    with shop.running():
        assert found() == expected
        shop.eventually(found, expected | insert(100))
        assert shop.log().count("taking a snapshot") == 1


def test_a_value_without_a_faithful_form_follows_on_error(shop):
    bad = "infinity" if shop.is_postgres else "0000-00-00"
    lenient = [] if shop.is_postgres else ["SET sql_mode = ''"]
    shop.sql("CREATE TABLE t (id integer PRIMARY KEY, day date)")
    shop.sql(*lenient, f"INSERT INTO t VALUES (1, '1970-01-02'), (2, '{bad}')")
    said = shop.load(code=1)
    assert 'column "day"' in said and "no faithful form" in said and "key 2" in said
    assert not shop.client.exists(f"{shop.directory}/t")

    shop.load(source='text_columns = ["t.day"]')
    assert shop.tuples("t", "id, day") == [(1, "1970-01-02"), (2, bad)]

    with shop.running('cleanup_policy = drop; on_error = {reject_to = "rejects.jsonl"}'):
        assert shop.tuples("t", "id, day") == [(1, 1)]
        shop.sql(*lenient, f"UPDATE t SET day = '{bad}' WHERE id = 1", "INSERT INTO t VALUES (3, '1970-01-04')")
        shop.eventually(lambda: shop.tuples("t", "id, day"), [(3, 3)])
    assert (shop.workspace.path / "rejects.jsonl").read_text().count("no faithful form") == 2


@pytest.mark.parametrize("shop", ["postgres"], indirect=True)
def test_decimal_keys_stay_apart_and_in_order(shop):
    shop.sql("CREATE TABLE t (id numeric(30, 0) PRIMARY KEY, n integer)")
    shop.sql(f"INSERT INTO t VALUES ({10**29 + 1}, 3), ({10**29}, 2), (-1, 1)")
    with shop.running():
        assert [row["n"] for row in shop.rows("t")] == [1, 2, 3]
        shop.sql(f"DELETE FROM t WHERE id = {10**29}")
        shop.converges("t", "n")
