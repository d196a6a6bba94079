import importlib
import pkgutil
import re

import teamster.control
import teamster.model
import teamster_adapters
from teamster.model.patterns import lazy_pattern


def test_a_pattern_is_compiled_once_and_with_its_flags(monkeypatch):
    compiled, compile_ = [], re.compile
    with monkeypatch.context() as patched:
        patched.setattr(re, "compile", lambda *given: compiled.append(given) or compile_(*given))
        pattern = lazy_pattern("a+", re.IGNORECASE)
        assert not compiled
        assert [pattern.match(text)[0] for text in ("Aab", "a")] == ["Aa", "a"]
    assert len(compiled) == 1


def test_every_pattern_compiles():
    packages = (teamster.control, teamster.model, teamster_adapters)
    names = [each.name for top in packages for each in pkgutil.walk_packages(top.__path__, f"{top.__name__}.")]
    modules = [importlib.import_module(name) for name in names if not name.endswith("_main")]
    patterns = [each for module in modules for each in vars(module).values() if isinstance(each, lazy_pattern)]
    assert len(patterns) > 20
    assert all(pattern.groups >= 0 for pattern in patterns)
