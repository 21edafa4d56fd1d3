"""Tables of several shapes that no codec was tuned to. Each row starts with a rising `id`."""

import random
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from yt import yson

Row = dict[str, Any]
# Rows repeat, apart from their ids, only further apart than a compression window.
DISTINCT_BYTES = 4_000_000
PARTS = ["valve", "Schraube", "втулка", "gasket", "bearing", "軸受", "rotor", "seal", "pump", "shaft", "flange"]


@dataclass(frozen=True)
class Shape:
    columns: dict[str, Any]
    """Each column's type_v3, without `id`. A schemaless table has none."""
    row: Callable[[random.Random], Row]

    def schema(self, keyed: bool = False) -> list[Row]:
        first = {"name": "id", "type_v3": "int64"} | ({"sort_order": "ascending"} if keyed else {})
        return [first, *({"name": name, "type_v3": kind} for name, kind in self.columns.items())]

    def attributes(self) -> Row:
        return {"schema": self.schema()} if self.columns else {}

    def write(self, path: Path, size: int) -> int:
        """Save at least one row and `size` bytes, in binary YSON, and give the number of rows."""
        draw, tails, distinct = random.Random(2), [], 0
        while distinct < min(size, DISTINCT_BYTES):
            tails.append(yson.dumps(self.row(draw), yson_format="binary")[1:] + b";")
            distinct += len(tails[-1])
        with path.open("wb") as file:
            rows = 0
            while file.tell() < size:
                file.writelines(b"{\x01\x04id=\x02%s;%s" % (_varint(2 * n), tail) for n, tail in enumerate(tails, rows))
                rows += len(tails)
        return rows


def _varint(number: int) -> bytes:
    return bytes([number]) if number < 0x80 else bytes([number & 0x7F | 0x80]) + _varint(number >> 7)


def _optional(item: Any) -> Row:
    return {"type_name": "optional", "item": item}


def _text(draw: random.Random, most_words: int) -> str:
    return "-".join(draw.choices(PARTS, k=draw.randint(1, most_words)))


def _reading(draw: random.Random, index: int) -> Any:
    return [draw.randrange(-500, 90_000), round(draw.gauss(20, 9), 3), _text(draw, 2)][index % 3]


def _readings(count: int) -> dict[str, Any]:
    return {f"sensor_{index}_value": _optional(["int64", "double", "utf8"][index % 3]) for index in range(count)}


def wide(count: int) -> Shape:
    names = list(_readings(count))
    return Shape(_readings(count), lambda draw: {name: _reading(draw, at) for at, name in enumerate(names)})


def _sparse(draw: random.Random) -> Row:
    return {f"sensor_{index}_value": _reading(draw, index) for index in sorted(draw.sample(range(200), 12))}


def _order(draw: random.Random) -> Row:
    return {
        "customer": f"c{draw.randrange(10**7)}@mail.example",
        "part": _text(draw, 3),
        "note": _text(draw, 25) if draw.random() < 0.5 else None,
        "pieces": draw.randrange(1, 500),
        "total": draw.randrange(10**7) / 100,
        "placed": 1_750_000_000 + draw.randrange(10**7),
        "is_paid": draw.random() < 0.8,
        "depot": draw.choice(["Hamburg", "Almaty", "Osaka", "Recife"]),
    }


def _shuffled(draw: random.Random) -> Row:
    return dict(draw.sample(list(_order(draw).items()), len(ORDER)))


def _nested(draw: random.Random) -> Row:
    lines = [[_text(draw, 2), draw.randrange(100), [draw.random() for _ in range(3)]] for _ in range(draw.randrange(7))]
    return {"lines": lines, "extra": {part: {"n": draw.randrange(9)} for part in draw.sample(PARTS, 3)}}


ORDER = {
    "customer": "utf8",
    "part": "utf8",
    "note": _optional("utf8"),
    "pieces": "int32",
    "total": "double",
    "placed": "int64",
    "is_paid": "bool",
    "depot": "string",
}
LINE = {"part": "utf8", "pieces": "int64", "size": {"type_name": "list", "item": "double"}}
STRUCT = {"type_name": "struct", "members": [{"name": name, "type": kind} for name, kind in LINE.items()]}

SHAPES = {
    "mixed": Shape(ORDER, _order),
    "narrow": Shape({"value": "double"}, lambda draw: {"value": draw.randrange(10**5) / 16}),
    "wide": wide(700),
    "sparse": Shape(_readings(200), _sparse),
    "nested": Shape({"lines": {"type_name": "list", "item": STRUCT}, "extra": _optional("yson")}, _nested),
    "schemaless": Shape({}, lambda draw: _order(draw) | _sparse(draw)),
    "incompressible": Shape({"blob": "string"}, lambda draw: {"blob": draw.randbytes(draw.randrange(4000))}),
    "shuffled": Shape(ORDER, _shuffled),
}
