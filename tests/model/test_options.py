from pathlib import Path
from typing import get_args

import pytest

from teamster import Capability, InvalidConfiguration, OpenOptions, Permissions, Runtime, ToolKind
from teamster.model.agents import CapabilityName
from teamster.model.options import SPECS, PermissionsName
from teamster.model.tools import ToolKindName
from teamster.testing import Script

NOT_POSITIVE = [0, -1, True, "5", float("nan")]
BAD = {
    "cwd": [None, "", 3, "no/such/folder", __file__, "a\0b", "~no-such-user/project"],
    "env": ["A=1", {"A": 1}, {"A=B": "1"}, {"": "1"}, {1: "1"}, {"A": "\0"}],
    "inherit_env": ["false", 0],
    "args": ["--verbose", [1], ["\0"], {"a"}, b"-v"],
    "config_home": ["no/such/folder", 3, "~no-such-user"],
    "record_wire": ["", 3, "~no-such-user/wire"],
    "handshake_timeout": NOT_POSITIVE,
    "max_line_bytes": NOT_POSITIVE,
    "model": ["", " ", 4, "m" * 5000],
    "instructions": [["a"], "\ud83d"],
    "project_settings": ["no"],
    "resume": ["", 5, "a\0"],
    "permissions": ["yolo", True, ["ask"]],
    "effort": ["", 3],
    "config": ["mode=plan", {"mode": 1}],
    "system_prompt": [1],
    "fork_from": [""],
    "fork_at": [""],
    "require": ["fork", ["forks"]],
    "builtin_tools": ["read", ["Bash"]],
    "inherit_mcp": ["no"],
    "prices": [{"m": 3}],
    "mcp_servers": [
        ["a"],
        {"a__b": {"command": "x"}},
        {"a": {}},
        {"a": {"command": "x", "args": "y"}},
        {"a": {"command": "x", "cmd": "y"}},
        {"a": {"url": "ftp://x"}},
        {"a": {"type": "ws", "url": "http://x"}},
    ],
    "launcher": ["ssh box", ["ssh", "box"]],
    "provider": ["http://localhost:4000", {"url": "http://localhost:4000"}, True],
    "sandbox": ["yes", 1, {"write": []}],
    "store": ["sessions.db"],
    "session_id": ["", 1, "with no store"],
    "checkpoints": [1, ""],
    "auto_compact": [0, 1, 80, True],
    "context_limit": [0, 1.5],
    "fallback": ["codex", [1], [("codex", "fast")]],
    "budget": [5],
    "max_steps": [0, 1.5, True],
    "tools": [print, [print]],
    "skills": ["review", ["review"]],
    "memory": ["yes", True],
    "commands": [[print]],
    "policy": [{"deny": ["edit"]}],
    "hooks": [[print], {"pre_tool": [print]}, {"stop": print}],
    "hook_timeout": NOT_POSITIVE,
    "on_request": ["auto", True],
    "turn_timeout": NOT_POSITIVE,
    "stall_after": NOT_POSITIVE,
    "worktree": ["yes", 1],
    "sleep_after": NOT_POSITIVE,
    "metadata": ["ada", {1: "a"}, {"a": {1}}, {"a": (1,)}, {"a": float("nan")}, {"a": "\ud800"}, {"a": 2**70}],
}


def test_every_option_is_both_a_keyword_and_a_field():
    keywords = OpenOptions.__optional_keys__ | {"cwd"}
    assert not keywords - SPECS.keys(), "add these to Options in model/options.py, as `name: type = _option(check)`"
    assert not SPECS.keys() - keywords, "add these to OpenOptions in model/options.py, or to one of its bases"


def test_every_option_that_takes_a_path_says_so():
    typed = {name for name, annotation in OpenOptions.__annotations__.items() if "StrPath" in str(annotation)}
    assert {name for name, spec in SPECS.items() if spec.path} == typed | {"cwd"}, "give _option path=True"


def test_every_option_is_in_the_manual():
    page = (Path(__file__).parents[2] / "docs" / "api.md").read_text(encoding="utf-8")
    section = page.partition("\n## Options\n")[2].partition("\n## ")[0]
    assert not {name for name in OpenOptions.__optional_keys__ if f"`{name}`" not in section}, "add to docs/api.md"


@pytest.mark.parametrize(
    ("enum", "names"), [(Permissions, PermissionsName), (Capability, CapabilityName), (ToolKind, ToolKindName)]
)
def test_a_literal_lists_its_enum_s_members(enum, names):
    assert list(get_args(names)) == list(enum), f"{enum.__name__}Name must list every {enum.__name__}"


def test_every_option_has_bad_values():
    assert set(BAD) == OpenOptions.__optional_keys__ | {"cwd"}, "give BAD some values that the option must refuse"


@pytest.mark.parametrize("name", BAD)
async def test_a_bad_value_names_its_option_and_opens_nothing(name, tmp_path):
    script = Script("hi")
    async with Runtime.with_mock(script) as runtime:
        for value in BAD[name]:
            with pytest.raises(InvalidConfiguration, match=f"^{name}: ") as caught:
                await runtime.open("claude", **{"cwd": "/" if name == "launcher" else tmp_path, name: value})
            assert caught.value.option == name
    assert script.received == []


@pytest.mark.parametrize(
    ("call", "name", "message"),
    [
        ("open", "permission", "unknown option 'permission'; did you mean 'permissions'\\?"),
        ("open", "modle", "did you mean 'model'"),
        ("open", "zzz", "unknown option 'zzz'$"),
        ("probe", "model", "'model' does not apply to probe"),
        ("generate", "resume", "'resume' does not apply to generate"),
    ],
)
async def test_an_unknown_option_is_refused(call, name, message, tmp_path):
    async with Runtime.with_mock("hi") as runtime:
        with pytest.raises(InvalidConfiguration, match=message):
            await getattr(runtime, call)("claude", cwd=tmp_path, **{name: "x"})


async def test_none_means_the_default_but_turns_off_stall_after(tmp_path):
    script = Script("hi")
    async with Runtime.with_mock(script) as runtime:
        await runtime.open("claude", cwd=tmp_path)
        await runtime.open("claude", cwd=tmp_path, **dict.fromkeys(OpenOptions.__optional_keys__))
    default, given = (entry.value for entry in script.received)
    assert [name for name in BAD if getattr(default, name) != getattr(given, name)] == ["stall_after"]
    assert given.stall_after is None
