"""The peers of `matrix` that take a script on the official client and its C++ bindings.

Usage: rows_with_python.py filter SOURCE_PROXY PROXY TABLE | insert FILE PROXY TABLE
"""

import itertools
import os
import sys

import yt.wrapper as yt
from yt import yson

BATCH_ROWS = 20_000
BATCH_BYTES = 8 << 20


def main() -> None:
    task, source, proxy, table = sys.argv[1:]
    # The fastest settings: no compression, no decoding of strings, and structs as lists.
    config = {"proxy": {"accept_encoding": "identity", "content_encoding": "identity", "enable_proxy_discovery": False}}
    row_format = yt.YsonFormat("binary", encoding=None, attributes={"complex_type_mode": "positional"})
    client = yt.YtClient(proxy, token=os.environ["YT_TOKEN"], config=config)
    if task == "filter":
        rows = yt.YtClient(source, token=os.environ["YT_TOKEN"], config=config).read_table(table, format=row_format)
        client.write_table(table, (row for row in rows if row[b"id"] >= 0), format=row_format)
        return
    with open(source, "rb") as file:
        unparsed = yson.load(file, yson_type="list_fragment", raw=True)
        for first in unparsed:
            batch = [first, *itertools.islice(unparsed, min(BATCH_ROWS, BATCH_BYTES // len(first)))]
            client.insert_rows(table, b"".join(batch), format=row_format, raw=True)


if __name__ == "__main__":
    main()
