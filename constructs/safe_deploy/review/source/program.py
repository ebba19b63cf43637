"""Follow a name in Python source to what it was imported as, assigned from or defined as."""

import ast
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

from safe_deploy.review.rules import Fault

Function = ast.FunctionDef | ast.AsyncFunctionDef
Found = Iterator[tuple[ast.expr | ast.stmt, Fault]]

_MOST_HOPS = 12
_COMPREHENSIONS = (ast.ListComp, ast.SetComp, ast.DictComp, ast.GeneratorExp)
# An import of one of these means the library, even where the source holds a copy or a module of the same name.
_LIBRARIES = ("requests", "httpx")


class Binding(NamedTuple):
    """A value that a name is given."""

    since: tuple[int, int]
    """The line and column from which it holds."""
    value: ast.AST | str | None
    """An expression or function, the dotted name of an import, or None for a bare parameter or a loop's variable."""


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

    def namespaces(self, node: ast.AST) -> Iterator[ast.AST]:
        """The nodes whose names `node` can see, innermost first."""
        innermost = True
        for child, parent in pairwise([node, *self.above(node)]):
            match parent:
                case ast.FunctionDef() | ast.AsyncFunctionDef():  # its defaults and decorators are outside it
                    is_visible = isinstance(child, ast.stmt) or isinstance(node, ast.arg)
                case ast.ClassDef():  # its methods do not see its names
                    is_visible = innermost
                case _:
                    is_visible = isinstance(parent, (ast.Module, ast.Lambda, *_COMPREHENSIONS))
            if is_visible:
                innermost = False
                yield parent

    @cached_property
    def bindings(self) -> dict[tuple[ast.AST, str], list[Binding]]:
        """By namespace and name. An attribute of `self` counts as the module's, under "self.name"."""
        found: dict[tuple[ast.AST, str], list[Binding]] = {}
        for node in self.parents:
            for name, value, last in _bound_by(node):
                namespace = self.tree if name.startswith("self.") else next(self.namespaces(node))
                since = (last.end_lineno or 0, last.end_col_offset or 0)
                found.setdefault((namespace, name), []).append(Binding(since, value))
        return found

    def value(self, name: str, use: ast.expr) -> ast.AST | str | None:
        """What `name` stands for at `use`: its latest value in the same namespace, or else its final one."""
        for depth, namespace in enumerate(self.namespaces(use)):
            if found := self.bindings.get((namespace, name)):
                earlier = [each for each in found if depth == 0 and each.since <= (use.lineno, use.col_offset)]
                return max(earlier, key=lambda each: each.since, default=found[-1]).value
        return None


def _bound_by(node: ast.AST) -> Iterator[tuple[str, ast.AST | str | None, ast.stmt | ast.expr | ast.arg]]:
    """Each name that `node` binds, its value, and the node after which that holds."""
    match node:
        case ast.Import(names):
            for each in names:
                package = each.name.partition(".")[0]
                yield each.asname or package, each.name if each.asname else package, node
        case ast.ImportFrom(module, names, level):
            prefix = "." * level + (f"{module}." if module else "")
            yield from ((each.asname or each.name, prefix + each.name, node) for each in names)
        case ast.FunctionDef(name) | ast.AsyncFunctionDef(name):
            yield name, node, node
        case ast.arg(name, annotation):  # as if made by its type
            yield name, annotation and ast.copy_location(ast.Call(annotation, [], []), node), node
        case ast.For(ast.Name(name) as variable) | ast.comprehension(ast.Name(name) as variable):
            yield name, None, variable
        case ast.Assign([target, *_], value) | ast.AnnAssign(target, value=value) | ast.withitem(value, target):
            if value and not isinstance(value, ast.Constant) and (assigned := _plain_name(target)):
                yield assigned, value, value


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
        if isinstance(node, ast.expr) and (name := _plain_name(node)):
            return self._follow(module, module.value(name, node), hops)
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

    def _follow(self, module: Module, value: ast.AST | str | None, hops: int) -> Origin:
        return (
            self._imported(Origin(value), module, hops)
            if isinstance(value, str)
            else self.origin(module, value, hops + 1)
        )

    def _imported(self, origin: Origin, importer: Module, hops: int) -> Origin:
        """Go on into one of the program's own modules, if the name leads to just one."""
        path, _, name = origin.name.rpartition(".")
        candidates = [] if path in _LIBRARIES else self._modules.get(path.lstrip("."), [])
        found = [each for each in candidates if each is not importer and (each.tree, name) in each.bindings]
        if len(found) != 1 or hops >= _MOST_HOPS:
            return origin
        return self._follow(found[0], found[0].bindings[found[0].tree, name][-1].value, hops + 1)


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
