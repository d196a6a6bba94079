from pathlib import Path

import pytest

import teamster as t


def test_usage_adds_and_keeps_unreported_figures_none():
    total = t.Usage(1, 2, cost_usd=0.5) + t.Usage(3, None, 0, cost_usd=0.25, cost_estimated=True)
    assert total == t.Usage(4, 2, 0, None, 0.75, True)


@pytest.mark.parametrize(
    ("old", "new", "expected"),
    [
        (None, "a\n", "--- /dev/null\n+++ f\n@@ -0,0 +1 @@\n+a\n"),
        ("a\n", "a\fb", "--- f\n+++ f\n@@ -1 +1 @@\n-a\n+a\fb\n\\ No newline at end of file\n"),
        ("a\n", "a\n", ""),
    ],
)
def test_unified_diff(old, new, expected):
    assert t.FileDiff("f", old, new).unified() == expected


def test_capabilities_take_plain_strings():
    capabilities = t.Capabilities(frozenset({t.Capability.RESUME}), frozenset({t.Capability.PERMISSIONS}))
    assert [capabilities.how(name) for name in ("resume", "permissions", "other")] == ["native", "emulated", None]
    assert not t.Capabilities().supports("resume")


def test_an_agents_path_is_fixed_when_given_but_a_bare_name_is_left_for_path():
    paths = [t.Agent.at("claude", path).path for path in ("./a", "~/a", "a")]
    assert paths == [Path.cwd() / "a", Path.home() / "a", Path("a")]


@pytest.mark.parametrize(
    ("path", "args", "option"),
    [
        ("x", "--acp", "args"),
        ("x", [1], "args"),
        ("x", ["\0"], "args"),
        (None, (), "path"),
        ("", (), "path"),
        ("a\0b", (), "path"),
        ("~no-such-user/x", (), "path"),
    ],
)
def test_a_bad_agent_names_the_cause(path, args, option):
    with pytest.raises(t.InvalidConfiguration, match=option):
        t.Agent.acp("x", path, args)


@pytest.mark.parametrize("stop", [stop for stop in t.StopReason if stop != "completed"])
def test_raise_for_stop(stop):
    t.TurnResult("turn", t.StopReason.COMPLETED).raise_for_stop()
    result = t.TurnResult("turn", stop)
    with pytest.raises(t.TurnFailed, match=stop) as caught:
        result.raise_for_stop()
    assert caught.value.result is result
