"""Follow a name in Python source to what it was imported as, assigned from or defined as."""

import ast
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from safe_deploy.review.findings import Fault

Function = ast.FunctionDef | ast.AsyncFunctionDef
Found = Iterator[tuple[ast.expr | ast.stmt, Fault]]

_MOST_HOPS = 12


@dataclass(eq=False)
class Module:
    """A parsed file."""

    file: Path
    tree: ast.Module
    lines: list[bytes]

    @cached_property
    def parents(self) -> dict[ast.AST, ast.AST]:
        """Each node's parent."""
        return {child: node for node in ast.walk(self.tree) for child in ast.iter_child_nodes(node)}

    @cached_property
    def calls(self) -> list[ast.Call]:
        """Every call."""
        return [node for node in self.parents if isinstance(node, ast.Call)]

    def above(self, node: ast.AST) -> Iterator[ast.AST]:
        """The nodes around `node`, innermost first."""
        while node in self.parents:
            node = self.parents[node]
            yield node

    def scope(self, node: ast.AST) -> ast.AST:
        """The function that `node` is in, or the module."""
        return next((each for each in self.above(node) if isinstance(each, Function)), self.tree)

    def text(self, node: ast.AST) -> str:
        """The lines that `node` spans."""
        return b"\n".join(self.lines[getattr(node, "lineno", 1) - 1 : getattr(node, "end_lineno", None)]).decode(
            "utf-8", "replace"
        )

    @cached_property
    def bindings(self) -> dict[tuple[ast.AST, str], ast.AST | str | None]:
        """By scope and name: the value, the dotted name of an import, or None for a bare parameter.

        An attribute of `self` counts as the module's, under "self.name".
        """
        found: dict[tuple[ast.AST, str], ast.AST | str | None] = {}
        for node in self.parents:
            for name, value in _bound_by(node):
                found[self.tree if name.startswith("self.") else self.scope(node), name] = value
        return found


def _bound_by(node: ast.AST) -> Iterator[tuple[str, ast.AST | str | None]]:
    match node:
        case ast.Import(names):
            yield from (
                (each.asname, each.name) if each.asname else (each.name.partition(".")[0],) * 2 for each in names
            )
        case ast.ImportFrom(module, names):
            yield from ((each.asname or each.name, f"{module or ''}.{each.name}".lstrip(".")) for each in names)
        case ast.FunctionDef(name) | ast.AsyncFunctionDef(name):
            yield name, node
        case ast.arg(name, annotation):
            yield name, annotation and ast.copy_location(ast.Call(annotation, [], []), node)  # as if made by its type
        case ast.Assign([target, *_], value) | ast.AnnAssign(target, value=value) | ast.withitem(value, target):
            if value and not isinstance(value, ast.Constant) and (assigned := _plain_name(target)):
                yield assigned, value


def _plain_name(node: ast.AST | None) -> str | None:
    match node:
        case ast.Name(name):
            return name
        case ast.Attribute(ast.Name("self"), name):
            return f"self.{name}"
    return None


class Origin(NamedTuple):
    """Where a value comes from. `name` is like "boto3.client().put_item", with the calls that its () stand for."""

    name: str
    calls: tuple[tuple[Module, ast.Call], ...] = ()
    node: ast.AST | None = None
    """The expression or function that it ends at, where it is not a library's."""
    module: Module | None = None


class Program:
    """Modules that may import each other."""

    def __init__(self, modules: list[Module]) -> None:
        self._modules: dict[str, list[Module]] = {}
        for module in modules:
            parts = module.file.resolve().with_suffix("").parts
            parts = parts[:-1] if parts[-1] == "__init__" else parts
            for length in range(1, min(len(parts), 8)):
                self._modules.setdefault(".".join(parts[-length:]), []).append(module)

    def origin(self, module: Module, node: ast.AST | None, hops: int = 0) -> Origin:
        """Follow `node` through names, attributes, calls, and functions that return something."""
        if hops > _MOST_HOPS or node is None:
            return Origin("")
        if name := _plain_name(node):
            scopes = [each for each in module.above(node) if isinstance(each, Function | ast.Module)]
            return self._bound(
                module, next(((each, name) for each in scopes if (each, name) in module.bindings), None), hops
            )
        match node:
            case ast.Attribute(value, attribute):
                base = self.origin(module, value, hops + 1)
                return (
                    self._imported(base._replace(name=f"{base.name}.{attribute}"), module, hops)
                    if base.name
                    else Origin("")
                )
            case ast.Call(function):
                base = self.origin(module, function, hops + 1)
                if isinstance(base.node, Function) and base.module:
                    last = base.node.body[-1]
                    return self.origin(base.module, last.value if isinstance(last, ast.Return) else None, hops + 1)
                return Origin(f"{base.name}()", (*base.calls, (module, node))) if base.name else Origin("")
        return Origin("", node=node, module=module)

    def _bound(self, module: Module, key: tuple[ast.AST, str] | None, hops: int) -> Origin:
        value = module.bindings.get(key) if key else None
        return (
            self._imported(Origin(value), module, hops)
            if isinstance(value, str)
            else self.origin(module, value, hops + 1)
        )

    def _imported(self, origin: Origin, importer: Module, hops: int) -> Origin:
        """Go on into one of the program's own modules, if the name leads to just one."""
        path, _, name = origin.name.rpartition(".")
        found = [
            each for each in self._modules.get(path, []) if each is not importer and (each.tree, name) in each.bindings
        ]
        return (
            self._bound(found[0], (found[0].tree, name), hops + 1) if len(found) == 1 and hops < _MOST_HOPS else origin
        )


def argument(call: ast.Call, name: str, position: int | None = None) -> ast.expr | None:
    """The argument of that name or position. A starred one stands in for any that it might hold."""
    named = next((each.value for each in call.keywords if each.arg == name), None)
    if named is None and position is not None and position < len(call.args):
        return call.args[position]
    starred = [
        *(each for each in call.args if isinstance(each, ast.Starred)),
        *(each.value for each in call.keywords if each.arg is None),
    ]
    return named or next(iter(starred), None)


def is_given(value: ast.expr | None) -> bool:
    """Whether an argument is there, and is not None."""
    return value is not None and not (isinstance(value, ast.Constant) and value.value is None)
