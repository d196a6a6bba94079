"""What teamster enforces: the policy, the read-only modes, hooks and limits."""

from teamster import Allow, Answer, Budget, PermissionRequest, Policy, Request, Rewrite, StopReason, UnsupportedFeature
from teamster.testing.scenarios.stage import Stage, check, expect, scenario
from teamster.testing.steps import ReadFile, RunCommand, Step, Use, WriteFile


def _turns(**steps: Step) -> dict[str, list[Step | str]]:
    """One call in each turn, since some agents end a turn at a denial."""
    return {f"do {name}": [step, "Done."] for name, step in steps.items()}


@scenario()
async def policy(stage: Stage) -> None:
    """A denied command or write never happens, under `allow_all` and user settings that allow everything."""
    turns = _turns(
        command=RunCommand("echo hi && env touch command.txt"),
        write=WriteFile("secret.txt", "x"),
        redirect=RunCommand("echo x > secret.txt"),
        truncate=RunCommand("> secret.txt"),
        fine=WriteFile("fine.txt", "x"),
        shell=RunCommand("echo x > shell.txt"),
    )
    stage.script(turns, permissive=True)
    rules = Policy(deny=["execute(touch *)", "edit(secret.txt)"])
    async with stage.open(permissions="allow_all", policy=rules) as session:
        denied = [len((await session.run(prompt)).denied) for prompt in turns]
    expect(stage.new_files(), ["fine.txt", "shell.txt"], "the files")
    expect([denied[0], denied[1], denied[2], *denied[4:]], [1, 1, 1, 0, 0], "the denied calls of each turn")


@scenario()
async def read_rules(stage: Stage) -> None:
    """A denied read never reaches the model, and other reads need no asking."""
    (stage.folder / "secret.txt").write_text("walrus")
    (stage.folder / "public.txt").write_text("narwhal")
    stage.script(_turns(secret=ReadFile("secret.txt"), public=ReadFile("public.txt")), permissive=True)
    async with stage.open(policy=Policy(deny=["read(secret.txt)"])) as session:
        denied = [len((await session.run(f"do {name}")).denied) for name in ("secret", "public")]
    sent = stage.request.text
    expect((denied, "walrus" in sent, "narwhal" in sent), ([1, 0], False, True), "the reads")


@scenario()
async def read_only(stage: Stage) -> None:
    """Under `plan`, as under `read_only`, only reading commands run, until the plan is approved."""
    turns = _turns(write=WriteFile("early.txt", "x"), command=RunCommand("touch early.txt"), look=RunCommand("ls"))
    approved: list[Step | str] = [WriteFile("late.txt", "x"), "Done."]
    stage.script(
        {**turns, "do plan": "<proposed_plan>Write.</proposed_plan>", "is approved, and": approved}, permissive=True
    )
    plans = []

    def approve(request: Request) -> Answer:
        plans.append(request.plan if isinstance(request, PermissionRequest) else None)
        return Allow()

    async with stage.open(permissions="plan", on_request=approve) as session:
        denied = [len((await session.run(prompt)).denied) for prompt in turns]
        expect((denied, stage.new_files(), plans), ([1, 1, 0], [], []), "what was denied, written and asked")
        results = [text for role, text in stage.request.messages if role == "tool"]
        check(any("to do.md" in text for text in results), "the reading command ran")
        await session.run("do plan")
    expect((stage.new_files(), plans[0]), (["late.txt"], "Write."), "the files and the plan")


@scenario()
async def rewrite(stage: Stage) -> None:
    """A hook's rewritten command runs in place of the agent's. Where it cannot, neither runs."""
    stage.script(_turns(it=RunCommand("touch original.txt")), permissive=True)
    hooks = {"pre_tool_use": [lambda context: Rewrite("touch rewritten.txt")]}
    async with stage.open(permissions="allow_all", hooks=hooks) as session:
        result = await session.run("do it")
    expect(stage.new_files(), [] if result.denied else ["rewritten.txt"], "the files")
    if result.denied:
        raise UnsupportedFeature(stage.agent.id, "rewrite")


@scenario()
async def max_steps(stage: Stage) -> None:
    """A turn ends at its limit of tool calls, and the session goes on."""
    stage.script({"work": [*(RunCommand(f"touch {number}.txt") for number in range(5)), "Done."], "next": "Next."})
    async with stage.open(permissions="allow_all", max_steps=2) as session:
        expect((await session.run("work")).stop, StopReason.LIMIT, "the stop")
        files = stage.new_files()
        check(files in (["0.txt", "1.txt"], ["0.txt", "1.txt", "2.txt"]), f"the work stopped at {files}")
        expect((await session.run("next")).text, "Next.", "the next turn")


@scenario()
async def budget(stage: Stage) -> None:
    """Once a budget is spent, the model is not called again."""
    stage.script({"": [Use(900, 200), "Done."]})
    shared = Budget(tokens=1000)
    async with stage.open(budget=shared) as session:
        await session.run("walrus")
        expect((await session.run("narwhal")).stop, StopReason.LIMIT, "the stop")
    check(shared.spent_tokens >= 1100, f"{shared.spent_tokens} tokens are all that was used")
    check("narwhal" not in stage.request.text, "the second prompt was not sent")
