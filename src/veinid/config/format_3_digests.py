"""The plugin digests that run directories of format 3 hold, so that those can still be verified and opened.

They cover the syntax tree of the plugin, and of each file in methods/ that its imports and strings name.
"""

import ast
import re
from collections.abc import Iterator

from veinid.core.files import compute_digest, compute_file_digest
from veinid.core.paths import PLUGINS_DIRECTORY


def compute_format_3_digest(name: str) -> str:
    candidates = [
        path for path in sorted(PLUGINS_DIRECTORY.rglob("*")) if path.is_file() and "__pycache__" not in path.parts
    ]
    files, digests = [PLUGINS_DIRECTORY / f"{name}.py"], []
    for file in files:  # the list grows during the loop
        if file.suffix != ".py":
            digests.append(compute_file_digest(file))
            continue
        tree = ast.parse(file.read_bytes())
        digests.append(compute_digest(" ".join(_iter_tokens(tree))))
        names = set(_iter_path_parts(tree))
        files += [path for path in candidates if path not in files and names & set(path.parts[1:])]
    return compute_digest(" ".join(digests))


def _iter_path_parts(tree: ast.AST) -> Iterator[str]:
    for node in ast.walk(tree):
        match node:
            case ast.ImportFrom(module=module, names=aliases):
                for part in module.split(".") if module else (alias.name for alias in aliases):
                    yield from (part, f"{part}.py")
            case ast.Constant(value=str(text)):
                yield from re.split(r"[/\\]", text)


def _iter_tokens(node: object) -> Iterator[str]:
    match node:
        case list():
            for item in node:
                yield from _iter_tokens(item)
        case ast.Import() | ast.ImportFrom() | ast.Expr(value=ast.Constant()) | ast.expr_context() | None:
            pass
        case ast.AST():
            yield f"({type(node).__name__}"
            for field, value in ast.iter_fields(node):
                if tokens := list(_iter_tokens(value)):
                    yield from (field, *tokens)
            yield ")"
        case _:
            yield ascii(node)
