"""The README and docs/ stay true: their code runs, their links lead somewhere, and they name the whole API."""

import ast
import asyncio
import inspect
import re
import sys
import textwrap
import types
from pathlib import Path

import pytest

import teamster
import teamster.testing
from teamster.testing import RunCommand, ScriptedModel, Think, WriteFile
from tests.platforms import needs_launcher

ROOT = Path(__file__).resolve().parents[1]
DOCS = sorted((ROOT / "docs").rglob("*.md"))
PAGES = [ROOT / "README.md", ROOT / "SKILL.md", ROOT / "CONTRIBUTING.md", *DOCS]
FENCE = re.compile(r"^ *(?P<fence>`{3,}|~{3,}) *(?P<info>[^\n]*)\n(?P<code>.*?)^ *(?P=fence) *$", re.M | re.S)

# Reasoning, requests and a diff, so that an example's branches for them run too.
ANY_TURN = {"": [Think("Let me see."), RunCommand("pytest", "1 passed"), WriteFile("CHANGES.md", "New.\n"), "Done."]}
NEEDS = {"launcher=": needs_launcher}


def read(path):
    return path.read_text(encoding="utf-8")


def label(path):
    return path.relative_to(ROOT).as_posix()


def python_blocks(text):
    """Each block's first line number and code. Nothing after the language's name exempts a block."""
    for block in FENCE.finditer(text):
        if block["info"].lower().startswith("py"):
            yield text.count("\n", 0, block.start("code")) + 1, textwrap.dedent(block["code"])


def examples():
    for page in PAGES:
        for line, code in python_blocks(read(page)):
            # Padded, so that a traceback gives the line in the page.
            marks = [mark for words, mark in NEEDS.items() if words in code]
            yield pytest.param(page, "\n" * (line - 1) + code, id=f"{label(page)}:{line}", marks=marks)
    for file in sorted((ROOT / "docs" / "examples").rglob("*.py")):
        # One that needs arguments, a repository or a client has its own tests.
        name = file.relative_to(ROOT / "docs" / "examples").parts[0].removesuffix(".py")
        if not (ROOT / "tests" / "examples" / f"test_{name}.py").exists():
            yield pytest.param(file, read(file), id=label(file))


@pytest.fixture
def mocked_runtime(monkeypatch):
    """`Runtime()` gives the mock, which plays the script of the example's `ScriptedModel` if it has one."""
    real, enter = teamster.Runtime, ScriptedModel.__enter__
    scripts = [ANY_TURN]

    class Runtime(real):
        def __new__(cls, **settings):
            # An example that brings its own agent runs it for real.
            return real(**settings) if "profiles" in settings else real.with_mock(lambda: scripts[-1], **settings)

        with_mock = real.with_mock

    def note_script(model):
        scripts.append(model.script)
        return enter(model)

    monkeypatch.setattr(teamster, "Runtime", Runtime)
    monkeypatch.setattr(ScriptedModel, "__enter__", note_script)


@pytest.mark.parametrize(("path", "source"), list(examples()))
def test_example_runs(path, source, mocked_runtime, monkeypatch, tmp_path):
    main = types.ModuleType("__main__")
    main.__file__ = str(path)
    monkeypatch.setitem(sys.modules, "__main__", main)
    monkeypatch.setattr(sys, "argv", [str(path)])
    monkeypatch.chdir(tmp_path)
    flags = ast.PyCF_ALLOW_TOP_LEVEL_AWAIT if path.suffix == ".md" else 0
    outcome = eval(compile(source, str(path), "exec", flags, dont_inherit=True), vars(main))
    if inspect.iscoroutine(outcome):
        asyncio.run(outcome)


def test_every_form_of_python_block_is_found():
    page = "```python\na\n```\n```sh\nb\n```\n- item\n  ```py skip\n  c\n  ```\n~~~Python\nd\n~~~\n"
    assert list(python_blocks(page)) == [(2, "a\n"), (9, "c\n"), (12, "d\n")]


def anchors(page):
    headings = re.findall(r"^#+ (.+)$", FENCE.sub("", read(page)), re.M)
    return {re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=label)
def test_relative_links_lead_somewhere(page):
    def works(link):
        file, _, anchor = link.partition("#")
        target = page.parent / file if file else page
        return target.exists() and (not anchor or anchor in anchors(target))

    links = re.findall(r"\]\((?!\w+:)([^)\s]+)\)", FENCE.sub("", read(page)))
    assert [link for link in links if not works(link)] == []


@pytest.mark.parametrize("module", [teamster, teamster.testing], ids=lambda module: module.__name__)
def test_every_public_name_is_documented(module):
    # Only code counts: "Allow" or "Status" can be a plain word of a sentence.
    spans = [span for page in DOCS for span in re.findall(r"`([^`\n]+)`", FENCE.sub("", read(page)))]
    blocks = [code for page in DOCS for _, code in python_blocks(read(page))]
    mentioned = set(re.findall(r"\w+", " ".join(spans + blocks)))
    assert sorted(set(module.__all__) - mentioned) == []
