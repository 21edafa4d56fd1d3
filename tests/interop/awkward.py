"""Tables of awkward values as text YSON, and ways to compare tables through the official C++ parser."""

from yt import yson

PAIR = "members=[{name=a;type=int8};{name=b;type={type_name=optional;item=utf8}}]"

# Each column's type, and its values in the three rows.
COLUMNS = {
    "id": ("int64", "-9223372036854775808", "0", "9223372036854775807"),
    "big": ("uint64", "18446744073709551615u", "0u", "9007199254740993u"),
    "real": ("{type_name=optional;item=double}", "%nan", "-0.", "%-inf"),
    "single": ("float", "1.5", "%inf", "-0.25"),
    "flag": ("{type_name=optional;item=bool}", "%true", "#", "%false"),
    "bytes": ("{type_name=optional;item=string}", r'"\xff\x00};{\n"', '""', "#"),
    "имя с пробелом": ("utf8", '"日本語 \\"é\\" 🚢"', '"#"', '" "'),
    "json": ("json", '"{\\"a\\": [1e400]}"', '"null"', '"\\"\\""'),
    "uuid": ("uuid", "abcdefghijklmnop", '"' + r"\x00" * 16 + '"', '"' + r"\xff" * 16 + '"'),
    "date": ("date", "0u", "49672u", "1u"),
    "timestamp64": ("timestamp64", "-1", "0", "4611669811199999999"),
    "money": (
        "{type_name=decimal;precision=5;scale=4}",
        r'"\x80\x00\x7a\xb7"',
        r'"\x7f\xff\x95\xd2"',
        r'"\xff\xff\xff\xff"',
    ),
    "any": ("{type_name=optional;item=yson}", '{k=<a=1u>[#;{}];""=%nan}', "#", '"text"'),
    "twice_optional": ("{type_name=optional;item={type_name=optional;item=int8}}", "#", "[#]", "[-128]"),
    "list": ("{type_name=list;item={type_name=optional;item=string}}", "[]", "[#;a]", '[""]'),
    "struct": (f"{{type_name=struct;{PAIR}}}", "{a=1;b=#}", '{a=-1;b="я"}', '{a=0;b=""}'),
    "variant": (f"{{type_name=variant;{PAIR}}}", "[a;1]", "[b;#]", "[b;x]"),
    "dict": ("{type_name=dict;key=string;value=uint8}", "[[b;1u];[a;2u];[b;3u]]", "[]", '[["";255u]]'),
    "tagged": ("{type_name=tagged;tag=point;item={type_name=tuple;elements=[{type=double}]}}", "[1.]", "[2.]", "[3.]"),
    "nothing": ("void", "#", "#", "#"),
}


def _typed_table():
    columns = [f'{{name="{name}";type_v3={ty}' for name, (ty, *_) in COLUMNS.items()]
    schema = f"<unique_keys=%true>[{columns[0]};sort_order=ascending}};{'};'.join(columns[1:])}}}]"
    rows = ("{" + ";".join(f'"{name}"={column[row]}' for name, column in COLUMNS.items()) + "};" for row in (1, 2, 3))
    return f"schema={schema};optimize_for=scan;compression_codec=zstd_5;erasure_codec=lrc_12_2_2", "".join(rows)


# Each table's attributes and rows.
TABLES = {
    "typed": _typed_table(),
    "loose": (
        "schema=<strict=%false>[{name=k;type=string;sort_order=descending}]",
        r'{k=b;extra=#};{k=a;other=[1;1u;1.];"\xfe"=%true};{k=#};',
    ),
    "schemaless": ("", '{};{a=#};{b=1u;a="1"};{a={b=<c=1>#}};'),
    "empty": ("schema=[{name=k;type=int64;required=%true}]", ""),
}
USER_ATTRIBUTES = r'note="\xffé";nested=<a=1>{list=[1u;%nan;#]}'
PORTABLE = ["schema", "schema_mode", "sorted_by", "optimize_for", "compression_codec", "erasure_codec"]


def canonical(data, kind="node"):
    """YSON in one spelling. Unlike Python's equality it tells 1 from 1u and 0. from -0., and holds NaN equal."""
    value = yson.loads(data.encode() if isinstance(data, str) else data, yson_type=kind, encoding=None)
    return yson.dumps(value, yson_format="text", yson_type=kind, sort_keys=True).decode()


def write_tables(cluster, directory):
    """Create every table of TABLES with the `yt` command."""
    for name, (attributes, rows) in TABLES.items():
        path = f"{directory}/{name}"
        cluster.yt("create", "table", path, "--recursive", "--attributes", f"{{{USER_ATTRIBUTES};{attributes}}}")
        cluster.yt("write-table", path, "--format", "yson", stdin=rows.encode())


def read_rows(cluster, path):
    return canonical(cluster.yt("read-table", path, "--format", "yson"), "list_fragment")


def read_attributes(cluster, path):
    """A table's schema, storage settings and the attributes of USER_ATTRIBUTES."""
    names = [word for name in [*PORTABLE, "note", "nested"] for word in ("--attribute", name)]
    return canonical(cluster.yt("get", f"{path}/@", *names, "--format", "yson"))
