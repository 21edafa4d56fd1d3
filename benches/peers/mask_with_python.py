"""The peer of `transcode`: masks the column `email` on the official client and its C++ bindings.

Usage: mask_with_python.py SOURCE_PROXY DESTINATION_PROXY TABLE, with the key in MASK_KEY.
"""

import hmac
import os
import sys
from collections.abc import Iterable, Iterator
from typing import Any

import yt.wrapper as yt


def masked(rows: Iterable[dict[bytes, Any]], key: bytes) -> Iterator[dict[bytes, Any]]:
    for row in rows:
        if (email := row[b"email"]) is not None:
            row[b"email"] = hmac.digest(key, email, "sha256").hex().encode()
        yield row


def main() -> None:
    source, destination, table = sys.argv[1:]
    # The fastest settings: no compression, no decoding of strings, and structs as lists.
    config = {"proxy": {"accept_encoding": "identity", "content_encoding": "identity"}}
    row_format = yt.YsonFormat("binary", encoding=None, attributes={"complex_type_mode": "positional"})
    reader, writer = (yt.YtClient(url, token=os.environ["YT_TOKEN"], config=config) for url in (source, destination))
    rows = reader.read_table(table, format=row_format)
    writer.write_table(table, masked(rows, os.environb[b"MASK_KEY"]), format=row_format)


if __name__ == "__main__":
    main()
