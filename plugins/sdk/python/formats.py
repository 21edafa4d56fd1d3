"""Serves the codecs in plugin.py through the `codec` world. componentize-py finds these classes by name."""

from typing import Any, Self

import plugin  # noqa: F401 (importing it registers its codecs)
from componentize_py_types import Err
from wit_world.imports import types

import ytferry_batches as batches
import ytferry_values as values
from ytferry import CODECS


class Formats:
    def describe(self) -> list[Any]:
        return [
            types.Description(name, codec.summary, [(option, "") for option in codec.options], False)
            for name, codec in CODECS.items()
        ]

    def infer_schema(self, _format: Any) -> bytes:
        return values.dumps(values.Attributed({"strict": False}, []))

    def splits(self, _format: Any, _target_bytes: int) -> list[Any]:
        return []


class Stream:
    def __init__(self, format: Any, schema: bytes) -> None:
        self.codec = CODECS[format.name]
        self.options = batches.start(self.codec.options, format.options)
        self.columns, self.strict = batches.column_types(schema)


class Decoder(Stream):
    def __init__(self, format: Any, schema: bytes) -> None:
        super().__init__(format, schema)
        self.pending = bytearray()
        self.lines: list[bytes] = []
        self.line_number = 0

    @classmethod
    def open(cls, format: Any, schema: bytes, _split: Any) -> Self:
        return cls(format, schema)

    def push(self, piece: bytes) -> None:
        self.pending += piece
        if b"\n" in piece:
            *self.lines, rest = bytes(self.pending).split(b"\n")
            self.pending = bytearray(rest)

    def finish(self) -> None:
        self.lines = [bytes(self.pending)] if self.pending else []

    def next(self) -> Any:
        if not self.lines:
            return None
        table, others, rejects = batches.Table(self.columns), [], []
        for line in self.lines:
            self.line_number += 1
            content = line.removeprefix(b"\xef\xbb\xbf") if self.line_number == 1 else line
            try:
                if (row := self.codec.decode(content.removesuffix(b"\r"), self.options)) is not None:
                    other = {name: value for name, value in row.items() if name not in self.columns}
                    if other and self.strict:
                        raise LookupError(f"the schema has no column `{min(other)}`")
                    cells, other_map = table.store(row), values.dumps(other)
                    table.rows.append(cells)
                    others.append(other_map)
            except Exception as error:
                rejects.append(types.Reject(batches.row_fault(error, len(others), f"line {self.line_number}"), line))
        self.lines = []
        batch = types.Batch(len(others), table.finish(), None if self.strict else batches.join(others), None, None)
        return types.Decoded(batch, rejects)


class Encoder(Stream):
    @classmethod
    def open(cls, format: Any, schema: bytes) -> Self:
        return cls(format, schema)

    def encode(self, batch: Any) -> bytes:
        pairs = zip(self.columns.items(), batch.columns, strict=True)
        columns = {name: batches.read_column(column, ty) for (name, ty), column in pairs}
        others = batches.split(batch.other) if batch.other else [b"{}"] * batch.rows
        lines = []
        for index, other in enumerate(others):
            try:
                row = {name: cells[index] for name, cells in columns.items()} | values.loads(other)
                line = self.codec.encode(row, self.options)
                if b"\n" in line or line.endswith(b"\r"):
                    raise ValueError("the encoded row holds a line break")
                lines.append(line + b"\n")
            except Exception as error:
                raise Err(batches.row_fault(error, index)) from error
        return b"".join(lines)

    def finish(self) -> bytes:
        return b""
