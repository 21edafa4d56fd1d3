"""Write ytferry plugins in Python, a row at a time.

The decorators only attach a description, so the functions stay ordinary ones that tests can call.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

Row = dict[str, Any]
Options = dict[str, Any]
Function = TypeVar("Function", bound=Callable[..., Any])


@dataclass(frozen=True)
class Transform:
    function: Callable[[Row, Options], Any]
    reads: Sequence[str]
    writes: Mapping[str, Any]
    drops: Sequence[str]
    renames: Mapping[str, str]
    options: Options
    secrets: Sequence[str]
    multiplies: bool


@dataclass(frozen=True)
class LineCodec:
    name: str
    summary: str
    decode: Callable[[bytes, Options], Row | None]
    encode: Callable[[Row, Options], bytes]
    options: Options


TRANSFORMS: dict[str, Transform] = {}
CODECS: dict[str, LineCodec] = {}


def transform(
    *,
    reads: Sequence[str],
    writes: Mapping[str, Any] | None = None,
    drops: Sequence[str] = (),
    renames: Mapping[str, str] | None = None,
    options: Options | None = None,
    secrets: Sequence[str] = (),
    multiplies: bool = False,
) -> Callable[[Function], Function]:
    """Offers `function(row, options)` as a transform.

    `writes` gives each new column's type, as in "utf8", "optional<int64>", "list<utf8>" or a type_v3 dict. `options`
    gives each option's default; the `secrets` are added to them as bytes. The function returns a dict of the written
    columns, None or False to drop the row, True to keep it, or, with `multiplies`, any number of dicts. An exception
    makes the row a bad one.
    """

    def register(function: Function) -> Function:
        TRANSFORMS[function.__name__] = Transform(
            function, reads, writes or {}, drops, renames or {}, options or {}, secrets, multiplies
        )
        return function

    return register


def line_codec(
    name: str,
    summary: str,
    *,
    decode: Callable[[bytes, Options], Row | None],
    encode: Callable[[Row, Options], bytes],
    options: Options | None = None,
) -> None:
    """Offers a format with a row on each line. Lines come and go without their ends; `decode` skips one with None."""
    CODECS[name] = LineCodec(name, summary, decode, encode, options or {})
