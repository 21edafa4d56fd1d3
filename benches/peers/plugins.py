"""Every built-in format and transform through `ytferry convert`, each beside the same work in DuckDB.

DuckDB reads and writes only some of the formats. For the others its time is that of CSV.
"""

import duckdb

from convert import CSV_ROW_BYTES, ROWS, SETTINGS, digest
from side_by_side import MB, Pairs, arguments, scratch

SCHEMA = """[{name=id; type=int64}; {name=time; type=timestamp}; {name=user_id; type=int64}; {name=email; type=utf8};
    {name=kind; type=utf8}; {name=country; type=utf8}; {name=url; type=utf8}; {name=agent; type=utf8};
    {name=status; type=int64}; {name=latency; type=double}; {name=price; type=double}; {name=is_bot; type=boolean}]"""
NAMES = "id;time;user_id;email;kind;country;url;agent;status;latency;price;is_bot"
# Each with the name of DuckDB's file.
FORMATS = {
    "binary YSON": ("<format=binary>yson", "csv"),
    "text YSON": ("<format=text>yson", "csv"),
    "Skiff": ("skiff", "csv"),
    "JSON": ("json", "jsonl"),
    "DSV": ("dsv", "csv"),
    "schemaful DSV": (f"<columns=[{NAMES}]; missing_value_mode=print_sentinel>schemaful_dsv", "csv"),
    "CSV": ("csv", "csv"),
    "TSV": ("tsv", "csv"),
    "Arrow": ("arrow", "csv"),
    "Parquet": ("parquet", "parquet"),
}
KEY = b"sesame"


def hmac_in_sql(column: str) -> str:
    inner, outer = (bytes(byte ^ pad for byte in KEY.ljust(64, b"\0")).hex() for pad in (0x36, 0x5C))
    return f"sha256(unhex('{outer}') || unhex(sha256(unhex('{inner}') || encode({column}))))"


# Each with its options, and the same as a query of `rows`.
TRANSFORMS = {
    "select": ("columns=[url; id]", "select url, id from rows"),
    "drop": ("columns=[email]", "select * exclude (email) from rows"),
    "rename": ("columns={email=address}", "select * rename (email as address) from rows"),
    "filter": ("expression=\"status = 200 and url like '%7'\"", "from rows where status = 200 and url like '%7'"),
    "cast": ("columns={user_id=utf8}", "select * replace (user_id::text as user_id) from rows"),
    "add": ('column=twice; expression="latency * 2"', "select *, latency * 2 as twice from rows"),
    "mask": ("columns=[email]", f"select * replace ({hmac_in_sql('email')} as email) from rows"),
    "regex_replace": (
        r'columns=[url]; pattern="[0-9]+$"; replacement=N',
        "select * replace (regexp_replace(url, '[0-9]+$', 'N', 'g') as url) from rows",
    ),
    "extract": (
        'column=details; path="/cart/size"; into=size; type=int64',
        "select *, (details->>'/cart/size')::bigint as size from rows",
    ),
    "explode": ("column=tags", "select * replace (unnest(tags) as tags) from rows"),
}
COMPOSITES = """[kind, country] as tags, '{"cart": {"size": ' || id % 9 || '}, "page": "' || url || '"}' as details"""


def in_duckdb(query: str, target: str) -> list[str]:
    return ["python", "-c", "import duckdb, sys; duckdb.sql(sys.argv[1])", f"{SETTINGS}; copy ({query}) to '{target}'"]


def formats(pairs: Pairs) -> None:
    directory = pairs.workspace.path
    expected, back = digest(directory / "flat.parquet"), directory / "back.parquet"
    for name, (spelling, extension) in FORMATS.items():
        ours, theirs = directory / "ours", directory / f"theirs.{extension}"
        write = ["ytferry", "convert", "flat.parquet", "ours", "--to", spelling, "--schema", SCHEMA]
        read = ["ytferry", "convert", "ours", back.name, "--from", spelling, "--schema", SCHEMA]
        # What is written is checked by reading it back.
        for task, command, peer, check in [
            ("write", write, in_duckdb("from 'flat.parquet'", theirs.name), ours.exists),
            ("read", read, in_duckdb(f"from '{theirs.name}'", back.name), lambda: digest(back) == expected),
        ]:
            pairs.run(name, task, command, peer, lambda: back.unlink(missing_ok=True), check)


def transforms(pairs: Pairs) -> None:
    output = pairs.workspace.path / "out.parquet"
    for name, (options, query) in TRANSFORMS.items():
        results: set[object] = set()

        def all_agree(results: set[object] = results) -> bool:
            cells = f"select count(*), sum(hash(cells::text)) from (select * from '{output}') as cells"
            results.add(duckdb.execute(cells).fetchall()[0])
            return len(results) == 1

        secrets = "secrets={key={env=MASK_KEY}}" if name == "mask" else ""
        entry = f"{{plugin={name}; options={{{options}}}; {secrets}}}"
        ours = ["ytferry", "convert", "rich.parquet", output.name, "--transform", entry]
        peer = in_duckdb(f"with rows as (from 'rich.parquet') {query}", output.name)
        pairs.run(name, "transform", ours, peer, lambda: output.unlink(missing_ok=True), all_agree)


def main() -> None:
    parser = arguments(__doc__, megabytes=150)
    parser.set_defaults(runs=1)
    options = parser.parse_args()
    duckdb.sql(f"{SETTINGS}; set timezone = 'UTC'")
    with scratch() as workspace:
        workspace.env["MASK_KEY"] = KEY.decode()
        workspace.run("ytferry", "plugin", "list")
        flat, rich = workspace.path / "flat.parquet", workspace.path / "rich.parquet"
        duckdb.sql(f"copy ({ROWS.format(count=options.megabytes * MB // CSV_ROW_BYTES)}) to '{flat}'")
        duckdb.sql(f"copy (select * exclude (time), {COMPOSITES} from '{flat}') to '{rich}'")
        pairs = Pairs(workspace, options, [])
        formats(pairs)
        transforms(pairs)
        pairs.print_speedups()


if __name__ == "__main__":
    main()
