"""The decision that every agent's gate shares."""

import pytest

from teamster import Allow, Deny, ToolCall, ToolKind
from teamster_adapters.gating.decision import GateRules, HeldCall


def held(kind, name="tool", routine=False):
    return HeldCall(0, ToolCall("1", kind, name=name), routine)


@pytest.mark.parametrize("kind", ToolKind)
def test_by_default_the_session_is_asked_about_every_call(kind):
    assert GateRules().decide(held(kind, routine=True)) is None


def test_only_routine_and_approved_calls_go_unasked():
    rules = GateRules(asks_routine=False)
    assert rules.decide(held(ToolKind.READ, routine=True)) == Allow()
    assert rules.decide(held(ToolKind.EDIT), approved=True) == Allow()
    assert rules.decide(held(ToolKind.EDIT)) is None
    assert rules.decide(held(ToolKind.EDIT), refusal=Deny("Cut short.")) == Deny("Cut short.")


def test_a_tool_that_is_off_is_denied_even_if_routine_and_approved():
    rules = GateRules(asks_routine=False, builtin_tools=(), mcp_search_tool="find")
    assert rules.decide(held(ToolKind.READ, routine=True), approved=True) == Deny("tool is turned off.")
    assert [rules.decide(call) for call in (held(ToolKind.MCP), held(ToolKind.OTHER, "find"))] == [None, None]


@pytest.mark.parametrize("name", ["", None])
def test_a_nameless_tool_is_not_taken_for_the_search_tool(name):
    assert GateRules(builtin_tools=()).is_off(held(ToolKind.OTHER, name).tool)
