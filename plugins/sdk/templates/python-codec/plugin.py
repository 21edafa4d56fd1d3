import ast

from ytferry import Options, Row, line_codec


def decode(line: bytes, options: Options) -> Row | None:
    return dict(ast.literal_eval(line.decode())) if line.strip() else None


def encode(row: Row, options: Options) -> bytes:
    return repr(row).encode()


line_codec("literals", "A Python dict on each line", decode=decode, encode=encode)
