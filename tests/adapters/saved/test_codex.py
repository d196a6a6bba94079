"""Codex's saved conversations, as 0.177.3 wrote them.

`branched` is a thread that was compacted, rolled back and then forked. `tools` has the same work in each history mode.
"""

import os
from pathlib import Path

import pytest

import teamster as t
from tests.adapters.saved.homes import RECORDED, recorded, save, without
from tests.agents.saved.harness import outline, tool_facts
from tests.platforms import needs_fifos

THREAD, FORK = "01a2c9f8-fdcb-72a2-a47c-68d302f04b42", "01a2c9f9-18bc-74d0-b931-b5ba55484f37"
LEGACY, PAGINATED = "01a2c9fc-4219-7f93-afe8-66e7481fb61a", "01a2c9fc-55c7-76c1-affe-4c86ba9f5ee8"


@pytest.fixture(autouse=True)
def installed(monkeypatch, executable, sealed_environment):
    monkeypatch.setenv("TEAMSTER_CODEX_BIN", str(executable("raise SystemExit(1)")))


def keep(name, change=lambda records: records, cwd=None):
    day = Path.home() / ".codex/sessions/2026/12/31"
    return [
        save(day / path.name, change(recorded(path)), cwd, changed=number)
        for number, path in enumerate(sorted((RECORDED / "codex" / name).iterdir()), 1)
    ]


async def prompts(runtime, token):
    return [each.text for each in await runtime.read_conversation("codex", token) if each.role in ("user", "summary")]


async def test_a_rollback_and_a_fork_continue_earlier_files(runtime):
    first, *_ = keep("branched")
    first.touch()  # as a copy of the home might
    kept = ["First", "Two", "Scripted summary of the conversation.", "Three", "Sub"]
    assert (await prompts(runtime, THREAD), await prompts(runtime, FORK)) == (kept, [*kept, "First forked"])


async def test_each_thread_is_listed_once_and_a_subagents_not_at_all(runtime, tmp_path):
    assert await runtime.conversations("codex") == []
    keep("branched", cwd=tmp_path)
    keep("tools")
    save(Path.home() / ".codex/session_index.jsonl", [{"id": FORK, "thread_name": name} for name in ("Old", "New")])
    listed = await runtime.conversations("codex", cwd=tmp_path)
    assert [(each.resume_token, each.title) for each in listed] == [(FORK, "New"), (THREAD, "First")]
    assert {each.resume_token for each in await runtime.conversations("codex")} == {THREAD, FORK, LEGACY, PAGINATED}


async def test_a_fork_outlives_the_archiving_of_its_origin_but_not_its_loss(runtime):
    first, second, *_ = keep("branched")
    (archive := Path.home() / ".codex/archived_sessions").mkdir()
    for path in (first, second):
        path.rename(archive / path.name)
    assert [(each.resume_token, each.title) for each in await runtime.conversations("codex")] == [(FORK, "First")]
    (archive / first.name).unlink()
    with pytest.raises(t.ResumeFailed, match="which is gone"):
        await runtime.read_conversation("codex", FORK)
    assert await runtime.conversations("codex") == []


async def test_calls_are_read_in_both_history_modes(runtime):
    keep("tools")
    new, old = [await runtime.read_conversation("codex", token) for token in (PAGINATED, LEGACY)]
    assert outline(new)[2:9] == [
        ("execute", "failed", "bad"),
        *[("edit", "completed", None)] * 2,
        ("read", "completed", None),
        ("mcp", "completed", "hi with "),
        ("subagent", "completed", "Subdone"),
        ("execute", "completed", "late"),
    ]
    assert (new[6].tool.name, new[2].tool.exit_code, new[4].tool.diffs[0].new_text) == ("my-s/echo", 3, "y\n")
    assert outline(old)[:8] + outline(old)[9:] == outline(new)[:8] + outline(new)[9:]
    assert tool_facts(old)[:3] + tool_facts(old)[4:6] == tool_facts(new)[:3] + tool_facts(new)[4:6]


async def test_an_older_versions_rollback_drops_its_turns(runtime):
    rollback = {"type": "event_msg", "payload": {"type": "thread_rolled_back", "num_turns": 1}}
    keep("tools", lambda records: [*records, rollback])
    assert await prompts(runtime, LEGACY) == ["First"]


async def test_an_encrypted_summary_does_not_hide_the_earlier_messages(runtime):
    keep(
        "branched",
        lambda records: [x | {"payload": {"message": ""}} if x["type"] == "compacted" else x for x in records],
    )
    assert await prompts(runtime, THREAD) == ["First", "Two", "Three", "Sub"]


async def test_damage_and_unknown_records_lose_nothing_else(runtime):
    keep("tools")
    whole = outline(await runtime.read_conversation("codex", PAGINATED))
    odd = [{"type": "novel", "payload": 1}, {"type": "event_msg", "payload": {"type": "item_completed"}}, '{"type":"ev']
    keep("tools", lambda records: [*without(records, "Look."), *odd])
    assert outline(await runtime.read_conversation("codex", PAGINATED)) == [whole[0], *whole[2:]]
    with pytest.raises(t.ResumeFailed):
        await runtime.read_conversation("codex", "*")


PICTURE = [{"type": "local_image", "path": "/a.png"}, {"type": "text", "text": ""}]


@pytest.mark.parametrize(
    "event",
    [
        {"type": "item_completed", "item": {"type": "UserMessage", "content": PICTURE}},
        {"type": "user_message", "message": "", "local_images": ["/a.png"]},
    ],
)
async def test_a_picture_with_no_words_is_a_prompt(runtime, event):
    keep("tools", lambda records: [records[0], {"type": "event_msg", "payload": event}])
    assert [each.title for each in await runtime.conversations("codex")] == ["[Image]"] * 2
    assert await prompts(runtime, PAGINATED) == ["[Image]"]


@needs_fifos
async def test_a_pipe_in_place_of_a_file_is_not_waited_for(runtime):
    [legacy] = (path for path in keep("tools") if LEGACY in path.name)
    legacy.unlink()
    os.mkfifo(legacy)
    os.mkfifo(Path.home() / ".codex/session_index.jsonl")
    assert [each.resume_token for each in await runtime.conversations("codex")] == [PAGINATED]
    with pytest.raises(t.ResumeFailed, match="not a regular file"):
        await runtime.read_conversation("codex", LEGACY)
