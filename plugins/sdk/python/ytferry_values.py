"""Python values to and from the canonical binary YSON of batches, guided by their type_v3.

Strings are `str`; bytes that are not UTF-8 become lone surrogates and turn back into the same bytes.
"""

import struct
from typing import Any

STRING, INT64, DOUBLE, FALSE, TRUE, UINT64 = range(1, 7)
INTEGER_RANGES = {f"int{bits}": range(-(2 ** (bits - 1)), 2 ** (bits - 1)) for bits in (8, 16, 32, 64)}
INTEGER_RANGES |= {f"uint{bits}": range(2**bits) for bits in (8, 16, 32, 64)}
UNSIGNED_TIMES = {"date", "datetime", "timestamp"}
SIGNED_TIMES = {"interval", "date32", "datetime64", "timestamp64", "interval64"}
NODE_TYPES = {"yson", "null", "void", "optional", "list", "struct", "tuple", "variant", "dict"}


class Unsigned(int):
    """A uint64 inside a `yson` value, where a plain int is an int64."""


class Attributed:
    """A value with attributes, inside a `yson` value."""

    def __init__(self, attributes: dict[str, Any], value: Any) -> None:
        self.attributes = attributes
        self.value = value


def text(data: bytes) -> str:
    return data.decode("utf-8", "surrogateescape")


def _read_varint(data: bytes, at: int) -> tuple[int, int]:
    value = shift = 0
    while True:
        value |= (data[at] & 0x7F) << shift
        at, shift = at + 1, shift + 7
        if data[at - 1] < 0x80:
            return value, at


def _read(data: bytes, at: int) -> tuple[Any, int]:
    marker, at = data[at], at + 1
    if marker in (STRING, INT64, UINT64):
        number, at = _read_varint(data, at)
        if marker == STRING:
            return text(data[at : at + number // 2]), at + number // 2
        return (Unsigned(number) if marker == UINT64 else (number >> 1) ^ -(number & 1)), at
    if marker == DOUBLE:
        return struct.unpack_from("<d", data, at)[0], at + 8
    if marker not in b"[{<":
        return {FALSE: False, TRUE: True}.get(marker), at
    items = []
    while data[at] != marker + 2:  # The closing bracket.
        item, at = _read(data, at)
        items.append(item)
        at += 1  # Over `;` or `=`.
    if marker == ord("["):
        return items, at + 1
    pairs = dict(zip(items[::2], items[1::2], strict=True))
    if marker == ord("{"):
        return pairs, at + 1
    value, at = _read(data, at + 1)
    return Attributed(pairs, value), at


def loads(data: bytes) -> Any:
    return _read(data, 0)[0]


def _varint(value: int) -> bytes:
    groups = [value >> shift & 0x7F | 0x80 for shift in range(0, value.bit_length() or 1, 7)]
    return bytes([*groups[:-1], groups[-1] & 0x7F])


def _pairs(pairs: dict[str, Any]) -> bytes:
    return b"".join(dumps(to_stored("string", key)) + b"=" + dumps(value) + b";" for key, value in pairs.items())


def dumps(value: Any) -> bytes:
    match value:
        case None:
            return b"#"
        case bool():
            return bytes([TRUE if value else FALSE])
        case int() if isinstance(value, Unsigned) or value >= 2**63:
            return bytes([UINT64]) + _varint(to_stored("uint64", value))
        case int():
            return bytes([INT64]) + _varint(to_stored("int64", value) << 1 ^ value >> 63)
        case float():
            return bytes([DOUBLE]) + struct.pack("<d", value)
        case str() | bytes():
            data: bytes = to_stored("string", value)
            return bytes([STRING]) + _varint(2 * len(data)) + data
        case list() | tuple():
            return b"[" + b"".join(dumps(item) + b";" for item in value) + b"]"
        case dict():
            return b"{" + _pairs(value) + b"}"
        case Attributed():
            return b"<" + _pairs(value.attributes) + b">" + dumps(value.value)
    raise TypeError(f"YSON cannot hold a {type(value).__name__}")


def parse_type(spelled: Any) -> Any:
    """Turns "optional<T>" and "list<T>" into type_v3."""
    if isinstance(spelled, str) and spelled.endswith(">"):
        name, _, item = spelled[:-1].partition("<")
        return {"type_name": name, "item": parse_type(item)}
    return spelled


def _untagged(ty: Any) -> tuple[str, Any]:
    name = ty if isinstance(ty, str) else ty["type_name"]
    return _untagged(ty["item"]) if name == "tagged" else (name, ty)


def _is_nullable(ty: Any) -> bool:
    return _untagged(ty)[0] in ("optional", "null", "void")


def physical(ty: Any) -> str:
    """How a column of this type is held in a batch."""
    name, ty = _untagged(ty)
    if name == "optional" and not _is_nullable(ty["item"]):
        return physical(ty["item"])
    if name in INTEGER_RANGES or name in UNSIGNED_TIMES or name in SIGNED_TIMES:
        return "uint64" if name.startswith("u") or name in UNSIGNED_TIMES else "int64"
    return (
        "nodes" if name in NODE_TYPES else {"float": "double", "double": "double", "bool": "boolean"}.get(name, "bytes")
    )


def _convert_parts(name: str, ty: Any, value: Any, convert: Any) -> Any:
    """Converts what is inside a composite other than a struct. These look alike in Python and in storage."""
    if name == "optional":
        return [convert(ty["item"], value[0])] if _is_nullable(ty["item"]) else convert(ty["item"], value)
    if name == "list":
        return [convert(ty["item"], item) for item in value]
    if name == "dict":
        pairs = value.items() if isinstance(value, dict) else value
        return [[convert(ty["key"], key), convert(ty["value"], item)] for key, item in pairs]
    parts = ty.get("elements") or ty["members"]
    if name == "variant":
        return [value[0], convert(parts[value[0]]["type"], value[1])]
    return [convert(part["type"], item) for part, item in zip(parts, value, strict=True)]


def from_stored(ty: Any, value: Any) -> Any:
    """Gives the members of structs their names."""
    name, ty = _untagged(ty)
    if value is None or name == "yson" or name not in NODE_TYPES:
        return value
    if name == "struct":
        members = zip(ty["members"], value, strict=True)
        return {member["name"]: from_stored(member["type"], item) for member, item in members}
    return _convert_parts(name, ty, value, from_stored)


def to_stored(ty: Any, value: Any) -> Any:
    """Checks a value against its type, and gives it as a batch or `dumps` takes it."""
    name, ty = _untagged(ty)
    if name == "yson" or (value is None and _is_nullable(ty)):
        return value
    kind = physical(ty) if name != "optional" else "nodes"
    if kind == "bytes" and isinstance(value, str):
        return value.encode("utf-8", "strict" if name in ("utf8", "json") else "surrogateescape")
    if kind == "bytes" and isinstance(value, bytes):
        return value.decode().encode() if name in ("utf8", "json") else value
    if kind in ("int64", "uint64") and isinstance(value, int) and not isinstance(value, bool):
        if int(value) not in INTEGER_RANGES.get(name, INTEGER_RANGES[kind]):
            raise ValueError(f"the number is out of range for {name}")
        return Unsigned(value) if kind == "uint64" else int(value)
    if kind == "double" and (isinstance(value, float) or (type(value) is int and float(value) == value)):
        return float(value)
    if kind == "boolean" and isinstance(value, bool):
        return value
    if name == "struct" and isinstance(value, dict) and value.keys() <= {member["name"] for member in ty["members"]}:
        return [to_stored(member["type"], value.get(member["name"])) for member in ty["members"]]
    if name == "optional" or (name in ("list", "dict", "tuple", "variant") and isinstance(value, list | tuple | dict)):
        return _convert_parts(name, ty, value, to_stored)
    raise TypeError(f"expected {name}, found {type(value).__name__}")
