"""Every public name, method and field has a docstring for an editor's tooltip.

This reads the source, as an editor does: the docstring of a field or a type alias does not exist at run time.
"""

import ast
import importlib
import inspect
import re
from functools import cache
from itertools import pairwise

MODULES = ["teamster", "teamster.sync", "teamster.testing", "teamster.store.base"]
MODULES += [f"teamster.wire.{name}" for name in ("adapter", "fields", "framing", "jsonrpc", "signals")]


@cache
def parsed(module):
    return ast.parse(inspect.getsource(importlib.import_module(module)))


def definitions(body):
    """Each name that the statements define, with its node and whether it has a docstring."""
    for node, following in pairwise([*body, None]):
        match node:
            case ast.ClassDef() | ast.FunctionDef() | ast.AsyncFunctionDef():
                yield node.name, node, bool(ast.get_docstring(node))
            case ast.Assign([target]) | ast.AnnAssign(target):
                documented = isinstance(following, ast.Expr) and isinstance(following.value, ast.Constant)
                match target:
                    case ast.Name(name) | ast.Attribute(ast.Name("self"), name):
                        yield name, node, documented
            case ast.If():
                yield from definitions(node.body)


def find(module, name):
    """The module that defines `name`, the definition and whether it has a docstring. None if it is not teamster's."""
    found = [(module, node, documented) for each, node, documented in definitions(parsed(module).body) if each == name]
    if found:
        return max(found, key=lambda definition: definition[2])  # of a function's overloads, one is enough
    for node in ast.walk(parsed(module)):
        if isinstance(node, ast.ImportFrom) and node.module.startswith("teamster"):
            for alias in node.names:
                if (alias.asname or alias.name) == name:
                    return find(node.module, alias.name)
    return None


def members(module, kind):
    """A class's public members, each with whether it has a docstring there or in a base class."""
    found = list(definitions(kind.body))
    found += [each for name, node, _ in found if name == "__init__" for each in definitions(node.body) if is_own(each)]
    for base in kind.bases:
        base = base.value if isinstance(base, ast.Subscript) else base
        if isinstance(base, ast.Name) and (parent := find(module, base.id)):
            found += [(name, None, documented) for name, documented in members(*parent[:2]).items()]
    documented = {name for name, _, has_docstring in found if has_docstring}
    return {name: name in documented for name, _, _ in found if not name.startswith("_")}


def is_own(definition):
    """In `__init__`, an attribute of `self` and not a local variable."""
    return ast.unparse(definition[1]).startswith("self.")


def undocumented(module):
    defined = [name for name, _, _ in definitions(parsed(module).body) if not name.startswith("_")]
    for name in getattr(importlib.import_module(module), "__all__", dict.fromkeys(defined)):
        home, node, documented = find(module, name)
        if not documented:
            yield f"{home}.{name}"
        if isinstance(node, ast.ClassDef):
            yield from (f"{home}.{name}.{each}" for each, has in members(home, node).items() if not has)


def test_everything_public_has_a_docstring():
    missing = [name for module in MODULES for name in undocumented(module)]
    missing = [name for name in missing if not re.fullmatch(r".*\.steps\.\w+\.type", name)]  # only a tag for JSON
    assert not missing, "these need a docstring:\n" + "\n".join(missing)


def test_each_kind_of_missing_docstring_is_found(tmp_path, monkeypatch):
    source = '''
        Alias = int | str
        class _Base:
            inherited: int
            overridden: int
            """Documented."""
        class Public(_Base):
            overridden = 1
            field: int
            def __init__(self):
                local = self._private = 1
                self.attribute = local
            def method(self): ...
    '''
    (tmp_path / "bare_module.py").write_text(inspect.cleandoc(source))
    monkeypatch.syspath_prepend(tmp_path)
    missing = {name.rpartition(".")[2] for name in undocumented("bare_module")}
    assert missing == {"Alias", "Public", "inherited", "field", "attribute", "method"}
