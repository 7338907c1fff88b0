"""Python names that the target's tests use and the base lacks.

One such import fails a whole file of tests, old ones included, and defining the name would then "fix" them all. So
wherever a tree lacks the name, the tests get a placeholder that can be imported but not used.
"""

import ast
import builtins
import re
import warnings
from collections.abc import Callable, Iterable, Iterator, Sequence
from copy import deepcopy
from functools import cache
from pathlib import PurePosixPath

from compact.bench.git import Entries, TreeStore
from compact.bench.transition import NewName

_PLACEHOLDER = """
if not hasattr(__import__("sys").modules[__name__], {name}):
    globals()[{name}] = type({name}, (), {{"__new__": lambda *_, **__: exec("raise NotImplementedError")}})
"""
_ATTEMPT = """
try:
    exec({source!a})
except Exception:
    pass
"""
_Definition = ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef


def new_names(store: TreeStore, base: Entries, target: Entries, is_for_tests: Callable[[str], bool]) -> list[NewName]:
    python = [path for path, entry in target.items() if path.endswith(".py") and entry.is_file]
    modules = {_module_of(path, target): path for path in python if not is_for_tests(path)}
    used = {name for path in filter(is_for_tests, python) for name in _dotted_names(_parsed(store, target, path))}

    @cache
    def added_to(path: str) -> set[str]:
        old = _bindings(_parsed(store, base, _place_in(base, path)))
        return {*_bindings(_parsed(store, target, path))} - {*old, *dir(builtins)}

    found = set()
    for dotted in used:
        module, _, name = dotted.rpartition(".")
        if dotted in modules:
            found |= {NewName(modules[dotted], dotted, "")} if _place_in(base, modules[dotted]) not in base else set()
        elif module in modules and name in added_to(modules[module]):
            found.add(NewName(modules[module], module, name))
    return sorted(found)


def with_placeholders(store: TreeStore, entries: Entries, names: Iterable[NewName]) -> Entries:
    entries = dict(entries)
    for new in names:
        if (path := _place_in(entries, new.path)) not in entries:
            _append(store, entries, path, "")
        if new.name and new.name not in _bindings(_parsed(store, entries, path)):
            # In hexadecimal, so that a test which searches the source does not find the name.
            spelled = f"bytes.fromhex({new.name.encode().hex()!r}).decode()"
            _append(store, entries, path, _PLACEHOLDER.format(name=spelled))
    return entries


def with_definitions(store: TreeStore, base: Entries, target: Entries, names: Iterable[NewName]) -> Entries:
    """The base with these names as the target defines them, and no other change."""
    entries = dict(base)
    for new in names:
        ours, theirs = (_bindings(_parsed(store, side, new.path)) for side in (entries, target))
        if new.name in theirs:
            imports = [
                n for name, n in theirs.items() if name not in ours and isinstance(n, ast.Import | ast.ImportFrom)
            ]
            for node in dict.fromkeys([*imports, theirs[new.name]]):
                source = f"from __future__ import annotations\n{ast.unparse(node)}"
                _append(store, entries, new.path, _ATTEMPT.format(source=source))
    return entries


def unrequested(names: Sequence[NewName], requests: Sequence[str]) -> list[NewName]:
    words = set(re.findall(r"\w+", " ".join(requests)))
    holders = {new.module for new in names if new.name}
    return [
        new
        for new in names
        if (new.name or new.module.rpartition(".")[2]) not in words and (new.name or new.module not in holders)
    ]


def interface(store: TreeStore, target: Entries, names: Iterable[NewName]) -> str:
    """Their signatures, without any body or value."""
    lines = []
    for new in names:
        node = _bindings(_parsed(store, target, new.path)).get(new.name)
        shown = ast.unparse(_signature(node)) if isinstance(node, _Definition) else f"{new.name} = ..." * bool(new.name)
        lines.append(f"# {new.path}\n{shown}".strip())
    code = "\n\n".join(lines)
    return f"When all requests are done, these must exist too, because tests use them:\n\n```python\n{code}\n```"


def _signature(node: _Definition) -> ast.stmt:
    bare = deepcopy(node)
    members = node.body if isinstance(node, ast.ClassDef) else []
    public = [m for m in members if isinstance(m, _Definition) and (m.name == "__init__" or m.name[0] != "_")]
    bare.body = [*map(_signature, public)] or [ast.Expr(ast.Constant(...))]
    return bare


def _place_in(entries: Entries, path: str) -> str:
    """One tree may have a module where another has a package."""
    stem = path.removesuffix(".py").removesuffix("/__init__")
    return next(filter(entries.__contains__, (f"{stem}/__init__.py", f"{stem}.py")), path)


def _append(store: TreeStore, entries: Entries, path: str, source: str) -> None:
    if path not in entries:
        entries[path] = store.add_file(source.encode())
    elif entries[path].is_file:
        entries[path] = store.add_file(store.content(entries[path]) + b"\n" + source.encode())


def _parsed(store: TreeStore, entries: Entries, path: str) -> ast.Module:
    """Empty if it is missing or cannot be parsed."""
    try:
        with warnings.catch_warnings(action="ignore"):
            return ast.parse(store.content(entries[path]) if path in entries and entries[path].is_file else b"")
    except (SyntaxError, ValueError, RecursionError):
        return ast.parse("")


def _module_of(path: str, entries: Entries) -> str:
    """Its import name: from the outermost package that holds it, or else from the top or `src`."""
    file = PurePosixPath(path)
    top = next((folder for folder in reversed(file.parents[:-1]) if f"{folder}/__init__.py" in entries), None)
    inner = file.relative_to(top.parent) if top else PurePosixPath(path.removeprefix("src/"))
    return ".".join(inner.with_suffix("").parts).removesuffix(".__init__")


def _bindings(node: ast.AST) -> dict[str, ast.stmt]:
    """The module's own names, each with the statement that binds it."""
    found: dict[str, ast.stmt] = {}
    for child in ast.iter_child_nodes(node):
        if isinstance(child, _Definition):
            found[child.name] = child
        elif isinstance(child, ast.Import | ast.ImportFrom):
            found |= {alias.asname or alias.name.partition(".")[0]: child for alias in child.names}
        elif isinstance(child, ast.Assign | ast.AnnAssign):
            stored = (n for n in ast.walk(child) if isinstance(n, ast.Name) and isinstance(n.ctx, ast.Store))
            found |= {name.id: child for name in stored}
        elif not isinstance(child, ast.expr):
            found |= _bindings(child)
    return found


def _dotted_names(tree: ast.Module) -> Iterator[str]:
    """What a test file imports, reaches through an import, or patches by name, with every prefix of it."""
    aliases, names = dict[str, str](), list[str]()
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            aliases |= {alias.asname: alias.name for alias in node.names if alias.asname}
            names += [alias.name for alias in node.names]
        elif isinstance(node, ast.ImportFrom) and node.module:
            aliases |= {alias.asname or alias.name: f"{node.module}.{alias.name}" for alias in node.names}
            names += [f"{node.module}.{alias.name}" for alias in node.names]

    def resolved(node: ast.AST) -> str:
        if isinstance(node, ast.Attribute):
            return f"{resolved(node.value)}.{node.attr}"
        return aliases.get(node.id, node.id) if isinstance(node, ast.Name) else ""

    for node in ast.walk(tree):
        match node:
            case ast.Attribute():
                names.append(resolved(node))
            case ast.Call(args=[ast.Constant(value=str(patched)), *_]) if re.fullmatch(r"[\w.]{1,200}", patched):
                names.append(patched)
            case ast.Call(args=[holder, ast.Constant(value=str(attribute)), *_]) if attribute.isidentifier():
                names.append(f"{resolved(holder)}.{attribute}")
    for parts in (name.split(".") for name in set(names)):
        yield from (".".join(parts[:count]) for count in range(1, len(parts) + 1))
