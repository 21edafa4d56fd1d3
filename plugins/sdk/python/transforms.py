"""Serves the transforms in plugin.py through the `transform` world. componentize-py finds these classes by name."""

from typing import Any, Self

import plugin  # noqa: F401 (importing it registers its transforms)
from wit_world.imports import types

import ytferry_batches as batches
import ytferry_values as values
from ytferry import TRANSFORMS, Options, Row, Transform


class Transforms:
    def describe(self) -> list[Any]:
        def describe(name: str, transform: Transform) -> Any:
            options = [(option, f"default {default!r}") for option, default in transform.options.items()]
            return types.Description(name, (transform.function.__doc__ or "").strip(), options, False)

        return [describe(name, transform) for name, transform in TRANSFORMS.items()]


class DeclaredRow(Row):
    def __missing__(self, name: str) -> Any:
        raise LookupError(f"a transform is given only the columns that it declares in `reads`, and `{name}` is not one")


class Transformer:
    def __init__(self, transform: Transform, options: Options, declared: dict[str, Any]) -> None:
        self.transform = transform
        self.options = options
        self.read_types = [declared.get(name, batches.ANY) for name in transform.reads]
        self.writes = {name: values.parse_type(ty) for name, ty in transform.writes.items()}

    @classmethod
    def open(cls, name: str, options: bytes, secrets: list[tuple[str, bytes]], schema: bytes) -> tuple[Self, Any]:
        transform = TRANSFORMS[name]
        if set(transform.secrets) != set(dict(secrets)):
            raise batches.options_error(f"its `secrets` are: {', '.join(transform.secrets) or 'none'}")
        self = cls(
            transform, batches.start(transform.options, options) | dict(secrets), batches.column_types(schema)[0]
        )
        plan = types.Plan(
            reads=list(transform.reads),
            writes=[(column, values.dumps(ty)) for column, ty in self.writes.items()],
            drops=list(transform.drops),
            renames=list(transform.renames.items()),
            selects=None,
            multiplies=transform.multiplies,
            labels=False,
        )
        return self, plan

    def outputs(self, row: Row) -> list[Row]:
        result = self.transform.function(row, self.options)
        if result is None or result is False:
            return []
        if result is True or isinstance(result, dict):
            outputs = [{} if result is True else result]
        elif self.transform.multiplies:
            outputs = list(result)
        else:
            raise TypeError("return a dict, a bool or None, or declare multiplies=True")
        for output in outputs:
            if output.keys() != self.writes.keys():
                raise LookupError(f"the result must have just the columns in `writes`: {', '.join(self.writes)}")
        return outputs

    def apply(self, rows: int, columns: list[Any]) -> Any:
        cells = [batches.read_column(column, ty) for column, ty in zip(columns, self.read_types, strict=True)]
        table, origins, faults = batches.Table(self.writes), [], []
        for index, row in enumerate(zip(*cells, strict=True) if cells else [()] * rows):
            try:
                outputs = self.outputs(DeclaredRow(zip(self.transform.reads, row, strict=True)))
                table.rows += [table.store(output) for output in outputs]
                origins += [index] * len(outputs)
            except Exception as error:
                faults.append(batches.row_fault(error, index))
        return types.Transformed(None if origins == list(range(rows)) else origins, table.finish(), None, faults)
