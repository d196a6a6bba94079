"""Permissions, plans and questions. Only a clear yes lets a call run."""

import asyncio

import pytest
from acp import RequestError, schema

from teamster import Allow, Deny, Policy, Question, QuestionRequest, Reply, Withdraw
from teamster.cli.acp.asking import CANNOT_ASK, ask_questions
from teamster.testing import Ask, ProposePlan, RunCommand, WriteFile
from tests.editors import protocol

FORMS = {"elicitation": {"form": {}}}


def answers(editor):
    return [each.value for each in editor.script.received if each.kind == "answer"]


@pytest.mark.parametrize(
    ("choice", "asked", "status"),
    [("allow_once", 2, "completed"), ("allow_always", 1, "completed"), ("reject_once", 2, "failed")],
)
async def test_the_users_choice_is_carried_out(connect, choice, asked, status):
    editor = await connect([[WriteFile("a.txt", "one"), WriteFile("a.txt", "two")]])
    editor.choose = choice
    await editor.prompt(await editor.new(), "Go")
    assert (len(editor.asked), [each["status"] for each in editor.tools]) == (asked, [status] * 2)
    request = editor.asked[0]
    assert [each["kind"] for each in request["options"]] == ["allow_once", "allow_always", "reject_once"]
    assert request["toolCall"]["content"][0]["newText"] == "one"
    assert request["toolCall"]["toolCallId"] == editor.tools[0]["toolCallId"]
    methods = [
        frame["params"].get("update", {}).get("sessionUpdate") for _, frame in editor.frames if "params" in frame
    ]
    assert "tool_call" in methods[: [f.get("params") for _, f in editor.frames if "params" in f].index(request)]
    assert any(each["type"] == "diff" for each in editor.tools[0]["content"]) == (status == "completed")


async def fail(_):
    raise RequestError.internal_error()


@pytest.mark.parametrize("reply", ["yes", fail, {"outcome": "allow_once"}, {"outcome": {"optionId": "allow_once"}}])
async def test_an_answer_that_was_not_offered_denies(connect, reply):
    editor = await connect([[RunCommand("make")]])
    editor.choose = reply
    await editor.prompt(await editor.new(), "Go")
    assert ([type(each) for each in answers(editor)], editor.tools[0]["status"]) == ([Deny], "failed")


async def test_an_answer_that_cannot_be_read_denies(connect):
    editor = await connect([[RunCommand("make")]])
    turn = asyncio.create_task(editor.prompt(await editor.new(), "Go"))
    await editor.until(lambda: editor.asked)
    editor.writer.write(b'{"jsonrpc": "2.0", "id": 1, "result": {"outcome": \n')
    await turn
    assert [type(each) for each in answers(editor)] == [Deny]


async def test_a_cancel_takes_back_an_open_request_and_a_late_yes_allows_nothing(connect):
    editor = await connect([[RunCommand("make")], [RunCommand("make install")]])
    turn = asyncio.create_task(editor.prompt(session := await editor.new(), "Go"))
    await editor.until(lambda: editor.asked)
    await editor.agent.cancel(session)
    assert ((await turn).stop_reason, editor.tools[0]["status"]) == ("cancelled", "failed")
    await editor.until(lambda: editor.calls("$/cancel_request") == [{"requestId": 1}])

    async def late_yes_then_no(_):
        editor.writer.write(b'{"id": 1, "result": {"outcome": {"outcome": "selected", "optionId": "allow_once"}}}\n')
        return "reject_once"

    editor.choose = late_yes_then_no
    await editor.prompt(session, "Again")
    assert answers(editor) == [Withdraw(), Deny()]


async def test_an_editor_that_leaves_allows_nothing_now_or_later(connect, store):
    editor = await connect([[RunCommand("make")]])
    turn = asyncio.create_task(editor.prompt(session := await editor.new(), "Go"))
    await editor.until(lambda: editor.asked)
    await editor.leave()
    assert ((await turn).stop_reason, answers(editor)) == ("cancelled", [Withdraw()])
    assert (await store.get(session)).status == "idle"


async def test_a_looser_mode_answers_an_open_request_but_the_policy_stands(connect):
    editor = await connect([[RunCommand("make"), RunCommand("rm -r a")]], policy=Policy(deny=["execute(rm *)"]))
    turn = asyncio.create_task(editor.prompt(session := await editor.new(), "Go"))
    await editor.until(lambda: editor.asked)
    await editor.agent.set_session_mode(session_id=session, mode_id="allow_all")
    await turn
    made, removed = editor.tools
    assert (made["status"], removed["status"], len(editor.asked)) == ("completed", "failed", 1)
    assert "execute(rm *)" in removed["content"][0]["content"]["text"]
    assert editor.calls("$/cancel_request") == [{"requestId": 1}]


async def test_an_approved_plan_changes_the_mode(connect):
    editor = await connect([[WriteFile("a", ""), ProposePlan("1. Write"), WriteFile("a", "")]], permissions="plan")
    editor.choose = "allow_once"
    await editor.prompt(await editor.new(), "Go")
    plan = editor.asked[0]["toolCall"]
    assert (plan["kind"], plan["content"][0]["content"]["text"]) == ("switch_mode", "1. Write")
    assert [each["status"] for each in editor.tools] == ["failed", "completed", "completed"]
    assert [each["currentModeId"] for each in editor.updates("current_mode_update")] == ["ask"]
    assert answers(editor)[1:] == [Allow(), Allow()]


@pytest.mark.parametrize(
    ("reply", "answer"),
    [
        (schema.AcceptElicitationResponse(action="accept", content={"question_1": "Blue"}), Reply("Blue")),
        (schema.AcceptElicitationResponse(action="accept", content={"question_1_other": "Teal"}), Reply("Teal")),
        (schema.AcceptElicitationResponse(action="accept", content={}), Deny()),
        (schema.AcceptElicitationResponse(action="accept", content={"question_1": "\0"}), Withdraw()),
        (schema.DeclineElicitationResponse(action="decline"), Deny()),
        (schema.CancelElicitationResponse(action="cancel"), Withdraw()),
    ],
)
async def test_a_question_is_a_form(connect, reply, answer):
    editor = await connect([[Ask("Which colour?", ["Red", "Blue"])]], FORMS)
    editor.fill_in = reply
    await editor.prompt(await editor.new(), "Go")
    [form] = editor.calls("elicitation/create")
    choices = form["requestedSchema"]["properties"]["question_1"]["oneOf"]
    assert (form["message"], [each["const"] for each in choices]) == ("Which colour?", ["Red", "Blue"])
    assert answers(editor) == [answer]


async def test_several_questions_share_a_form():
    async def ask(method, params):
        protocol.check({"jsonrpc": "2.0", "id": 1, "method": method, "params": {"sessionId": "s", **params}}, {})
        assert [each["type"] for each in params["requestedSchema"]["properties"].values()] == [
            "array",
            "string",
            "string",
        ]
        return {"action": "accept", "content": {"question_1": ["Cat"], "question_1_other": "Eel", "question_2": "Bo"}}

    questions = Question("Pets?", {"Cat": "Purrs", "Dog": ""}, multiple=True), Question("Name?")
    assert await ask_questions(ask, QuestionRequest("q", questions), None) == Reply(["Cat", "Eel"], "Bo")


async def test_with_no_forms_a_question_is_shown_and_nobody_answers_for_the_user(connect):
    editor = await connect([[Ask("Which colour?", ["Red", "Blue"])]])
    editor.choose = "allow_once"
    await editor.prompt(await editor.new(), "Go")
    assert (editor.text(), answers(editor), editor.asked) == ("Which colour?\n- Red\n- Blue", [CANNOT_ASK], [])
