"""What can grow in a session, on the mock agent."""

import contextlib
import json
from functools import partial

import anyio

from teamster import FileDiff, HistoryMessage, Policy, Runtime, SqliteStore, Tool, ToolCall, ToolKind, TurnEnded
from teamster.engine.diffs import WholeDiffs
from teamster.testing import CallMcp, EditFile, Pause, RunCommand, Script, UpdatePlan, WriteFile
from tests.benchmarks.growth.case import Case
from tests.benchmarks.host import require

ANSWER = "The parser now accepts both kinds of line end."
COMMAND = RunCommand("pytest -q", "12 passed")


@contextlib.asynccontextmanager
async def opened(trial, script, stored=False, **options):
    store = SqliteStore(trial.scratch / "store.sqlite3") if stored else None
    async with Runtime.with_mock(Script(script), store=store) as runtime:
        yield await runtime.open("claude", cwd=trial.cwd, permissions="allow_all", **options)


async def run_turns(session, count):
    for number in range(count):
        await session.run(f"Mend the fault that has the number {number}.")


async def turns(trial, size, **options):
    async with opened(trial, {"": [COMMAND, ANSWER]}, **options) as session:
        with trial.timed():
            await run_turns(session, size)


async def turns_that_write(trial, size):
    async with opened(trial, [[WriteFile(f"{number}.txt", "new"), ANSWER] for number in range(size)]) as session:
        with trial.timed():
            await run_turns(session, size)


async def queued_prompts(trial, size, **options):
    async with opened(trial, {"wait": [pause := Pause()], "": ANSWER}, **options) as session:
        await session.prompt("wait")
        with trial.timed():
            for number in range(size):
                await session.prompt(f"Mend the fault that has the number {number}.", when_busy="queue")
            pause.release()
            await read_turns(session.events, size + 1)


async def read_turns(events, count):
    async for event in events:
        if (count := count - isinstance(event, TurnEnded)) == 0:
            return


async def subscribers(trial, size):
    async with opened(trial, {"": [COMMAND, ANSWER]}, stored=True) as session:
        with trial.timed():
            async with anyio.create_task_group() as tasks:
                for _ in range(size):
                    tasks.start_soon(read_turns, session.subscribe(0), 3)
                await run_turns(session, 3)


async def one_turn(steps, trial, size, **options):
    """`steps` makes the turn for a size."""
    async with opened(trial, {"": steps(size)}, **options) as session:
        with trial.timed():
            (await session.run("Go")).raise_for_stop()


async def count_stock():
    return "12"


def host_tools(count):
    return [Tool(f"tool{number}", "Counts the stock.", {"type": "object"}, count_stock) for number in range(count)]


async def offered_tools(trial, size):
    with trial.timed():
        async with opened(trial, {"": [CallMcp("host", "tool0")]}, tools=host_tools(size)) as session:
            require("the tool's output", (await session.run("Go")).tools[0].output, "12")


async def attachments(trial, size):
    paths = [trial.cwd / f"{number}.txt" for number in range(size)]
    for path in paths:
        path.write_text(ANSWER)
    async with opened(trial, ANSWER) as session:
        with trial.timed():
            await session.run("Read these", paths)


async def edited_files(trial, size):
    for number in range(size):
        (trial.cwd / f"{number}.txt").write_text("old\n")
    await one_turn(lambda size: [EditFile(f"{number}.txt", "old", "new") for number in range(size)], trial, size)


async def patched_files(trial, size):
    """One call whose patch deletes each."""
    patch = "".join(f"*** Delete File: {number}.txt\n" for number in range(size))
    diffs = tuple(FileDiff(str(trial.cwd / f"{number}.txt"), None, "", deleted=True) for number in range(size))
    call = ToolCall("call", ToolKind.EDIT, input={"patch": patch}, diffs=diffs)
    with trial.timed():
        require("the decision", Policy(allow=["edit"]).check(call, trial.cwd).decision, "allow")
        require("diffs", len(WholeDiffs(trial.cwd, lambda *_: False).complete(call).diffs), size)


async def changed_files(trial, size, rolls_back):
    async with opened(trial, {"": [pause := Pause(), ANSWER]}, checkpoints=True) as session:
        await session.prompt("Go")
        await pause.wait()
        for number in range(size):
            (folder := trial.cwd / str(number // 20)).mkdir(exist_ok=True)
            (folder / f"{number}.txt").write_text(f"{number}\n")
        pause.release()
        with trial.timed():
            await read_turns(session.events, 1)
        if rolls_back:
            with trial.timed():
                await session.rollback(files=True)
            require("what is left", list(trial.cwd.iterdir()), [])


async def long_diff(trial, size):
    """One line in ten has changed."""
    old = "".join(f"value{number} = {number}\n" for number in range(size))
    diff = FileDiff("a.py", old, old.replace("0\n", "1\n"))
    with trial.timed():
        require("changed lines", diff.unified().count("\n+value"), size // 10)


async def replayed_history(trial, size):
    history = [HistoryMessage(("user", "assistant")[number % 2], ANSWER * 40) for number in range(size)]
    async with opened(trial, ANSWER) as session:
        with trial.timed():
            await session.clear(history)
            await session.run("Go on")


async def stored_history(read, trial, size):
    async with opened(trial, {"": [COMMAND, ANSWER]}, stored=True) as session:
        await run_turns(session, size)
        with trial.timed():
            await getattr(session.store, read)(session.id)


async def saved_conversation(trial, size):
    """Claude Code's, which is read from its file."""
    token, said = "11111111-1111-4111-8111-111111111111", {"message": {"content": [{"type": "text", "text": ANSWER}]}}
    records = (
        {"type": ("user", "assistant")[at % 2], "uuid": str(at + 1), "parentUuid": str(at) if at else None, **said}
        for at in range(size)
    )
    (folder := trial.scratch / "projects" / "project").mkdir(parents=True)
    (folder / f"{token}.jsonl").write_text("".join(f"{json.dumps(record)}\n" for record in records))
    async with Runtime() as runtime:
        with trial.timed():
            messages = await runtime.read_conversation(trial.agent("Claude"), token, config_home=trial.scratch)
    require("messages", len(messages), size)


async def policy_rules(trial, size):
    forms = ("execute(tool{} *)", "edit(folder{}/**)")
    with trial.timed():
        rules = [forms[number % 2].format(number) for number in range(size)]
        policy = Policy(allow=rules[: size // 2], deny=rules[size // 2 :])
        for call in ("execute(git status && make > log)", "edit(src/a.py)"):
            require("the decision", policy.check(call, trial.cwd).decision, None)


async def shell_line(line, trial, size):
    policy, call = Policy(allow=["execute(echo *)"], deny=["execute(rm *)"]), f"execute({line(size)})"
    with trial.timed():
        for _ in range(10):
            require("the decision", policy.check(call, trial.cwd).decision, "allow")


CASES = [
    Case("Turns in a session", 100, turns),
    Case("Turns in a session, with a store", 20, partial(turns, stored=True)),
    Case("Turns in a session, with `auto_compact`", 100, partial(turns, auto_compact=0.9, context_limit=10**9)),
    Case("Turns in a session, with checkpoints", 5, partial(turns, checkpoints=True)),
    Case("Turns that each write a new file", 50, turns_that_write),
    Case("Queued prompts", 100, queued_prompts),
    Case("Queued prompts, with a store", 50, partial(queued_prompts, stored=True)),
    Case("Subscribers", 20, subscribers),
    Case("Host tools", 300, offered_tools),
    Case("Calls of a host tool", 100, partial(one_turn, lambda n: [CallMcp("host", "tool0")] * n, tools=host_tools(1))),
    Case("Attachments", 300, attachments),
    Case(
        "Entries in a plan",
        3000,
        partial(one_turn, lambda n: [UpdatePlan(dict.fromkeys(map(str, range(n)), "pending"))]),
    ),
    Case("Files edited in one turn", 50, edited_files),
    Case("Files in one patch", 100, patched_files),
    Case("Changed files in a checkpoint", 200, partial(changed_files, rolls_back=False)),
    Case("Changed files in a rollback", 200, partial(changed_files, rolls_back=True)),
    Case("Lines in a diff", 1000, long_diff),
    Case("Messages to replay", 500, replayed_history),
    Case("Stored turns to read as history", 20, partial(stored_history, "history")),
    Case("Stored turns to export", 20, partial(stored_history, "export")),
    Case("Messages in a saved conversation", 500, saved_conversation, "Claude"),
    Case("Rules in a policy", 300, policy_rules),
    Case("Commands in a shell line", 30, partial(shell_line, lambda n: "; ".join(f"echo {i}" for i in range(n)))),
    Case("Words in a shell command", 200, partial(shell_line, lambda n: "echo" + " 'a word'" * n)),
]
