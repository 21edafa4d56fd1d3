"""What the two kinds of component share: columns to and from lists of Python values, options and faults."""

import sys
import traceback
from collections.abc import Sequence
from itertools import accumulate, pairwise
from typing import Any

from componentize_py_types import Err
from wit_world.imports import log, types

import ytferry_values as values
from ytferry import Options, Row

ANY = {"type_name": "optional", "item": "yson"}
SCALARS = {
    "int64": (types.Values_Int64, 0),
    "uint64": (types.Values_Uint64, 0),
    "double": (types.Values_Double, 0.0),
    "boolean": (types.Values_Boolean, False),
}


class Log:
    """Sends what `print` writes to the host, a line at a time."""

    pending = ""

    def write(self, text: str) -> None:
        *lines, self.pending = (self.pending + text).split("\n")
        for line in lines:
            log.write(line.encode("utf-8", "replace").decode())

    def flush(self) -> None:
        pass


def start(declared: Options, given: bytes) -> Options:
    """Gives the options over their defaults."""
    sys.stdout = sys.stderr = Log()
    options: Options = values.loads(given)
    for name, value in options.items():
        if name not in declared:
            raise options_error(f"unknown option `{name}`; it has: {', '.join(declared) or 'none'}")
        expected = (int, float) if isinstance(declared[name], float) else type(declared[name])
        if declared[name] is not None and not isinstance(value, expected):
            raise options_error(f"the option `{name}` takes a {type(declared[name]).__name__}")
    return declared | options


def options_error(message: str) -> Exception:
    error: Exception = Err(types.Fault(types.FaultKind.OPTIONS, message, None, None, None, None))
    return error


def row_fault(error: Exception, row: int, place: str | None = None) -> Any:
    # `extract_tb` would open the source files, which the sandbox forbids.
    frames = traceback.walk_tb(error.__traceback__)
    lines = [line for frame, line in frames if frame.f_globals.get("__name__") == "plugin"]
    where = f" (plugin.py, line {lines[-1]})" if lines else ""
    message = f"{type(error).__name__}: {error}{where}".encode("utf-8", "replace").decode()
    return types.Fault(types.FaultKind.DATA, message, row, getattr(error, "column", None), None, place)


def column_types(schema: bytes) -> tuple[dict[str, Any], bool]:
    """The declared columns, and whether the schema is strict."""
    node = values.loads(schema)
    return {column["name"]: column["type_v3"] for column in node.value}, node.attributes["strict"]


def split(strings: Any) -> list[bytes]:
    return [strings.data[start:end] for start, end in pairwise(strings.offsets)]


def join(pieces: Sequence[bytes]) -> Any:
    return types.Strings([0, *accumulate(map(len, pieces))], b"".join(pieces))


def read_column(column: Any, ty: Any) -> list[Any]:
    cells: list[Any] = column.values.value
    if isinstance(column.values, types.Values_Bytes | types.Values_Nodes):
        cells = split(cells)
    for index, byte in enumerate(column.validity):
        for row in range(8 * index, min(8 * index + 8, len(cells))) if byte != 0xFF else ():
            if not byte >> row % 8 & 1:
                cells[row] = None
    if isinstance(column.values, types.Values_Bytes):
        return [None if cell is None else values.text(cell) for cell in cells]
    if isinstance(column.values, types.Values_Nodes):
        return [None if cell is None else values.from_stored(ty, values.loads(cell)) for cell in cells]
    return cells


class Table:
    """Gathers checked rows into columns."""

    def __init__(self, columns: dict[str, Any]) -> None:
        self.columns = [(name, ty, values.physical(ty)) for name, ty in columns.items()]
        self.rows: list[list[Any]] = []

    def store(self, row: Row) -> list[Any]:
        cells = []
        for name, ty, kind in self.columns:
            try:
                cell = values.to_stored(ty, row.get(name))
                cells.append(values.dumps(cell) if kind == "nodes" and cell is not None else cell)
            except (TypeError, ValueError) as error:
                vars(error)["column"] = name
                raise
        return cells

    def finish(self) -> list[Any]:
        columns = []
        for index, (_, _, kind) in enumerate(self.columns):
            cells = [row[index] for row in self.rows]
            validity = bytearray(b"\xff" * ((len(cells) + 7) // 8))
            wrap, filler = SCALARS.get(kind, (types.Values_Nodes if kind == "nodes" else types.Values_Bytes, b""))
            for row in [row for row, cell in enumerate(cells) if cell is None]:
                validity[row // 8] &= ~(1 << row % 8)
                cells[row] = filler
            columns.append(types.Column(bytes(validity), wrap(cells if kind in SCALARS else join(cells))))
        return columns
