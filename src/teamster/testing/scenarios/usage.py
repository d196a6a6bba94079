"""Tokens, context and quotas."""

from teamster import Capability, ContextUsage, UnsupportedFeature, Usage
from teamster.testing.scenarios.stage import NotRun, Stage, check, expect, gather, only, scenario
from teamster.testing.scripted_model.agents import CLIENTS
from teamster.testing.steps import RunCommand, Use


def _tokens(usage: Usage) -> tuple[int | None, ...]:
    return usage.input_tokens, usage.cache_read_tokens, usage.output_tokens


@scenario()
async def usage(stage: Stage) -> None:
    """A turn's usage is all of its model calls and no others, with the cached tokens apart."""
    stage.script([[RunCommand("echo hi"), "Done."], "Again."])
    async with stage.open(permissions="allow_all") as session:
        two_calls, one_call = await session.run("first"), await session.run("second")
    expect([_tokens(two_calls.usage), _tokens(one_call.usage)], [(200, 40, 20), (100, 20, 10)], "the turns' tokens")
    expect([_tokens(total) for total in session.usage.values()], [(300, 60, 30)], "the session's tokens")
    check(stage.request.model in next(iter(session.usage)), f"{list(session.usage)} names the model")


@scenario(Capability.CONTEXT_USAGE)
async def context_usage(stage: Stage) -> None:
    """The agent tells how full its context is."""
    stage.script([[Use(20_000, 10), "Hi."]])
    async with stage.open() as session:
        await session.prompt("hello")
        events = await gather(
            session, lambda seen: any(each.used_tokens for each in only(ContextUsage, seen)), "ContextUsage"
        )
    fill = only(ContextUsage, events)[-1]
    check(fill.used_tokens < (fill.window_tokens or 0), f"{fill.used_tokens} tokens fit in {fill.window_tokens}")


@scenario(Capability.PLAN_USAGE)
async def plan_usage(stage: Stage) -> None:
    """A subscription's quota windows are read with no model call."""
    stage.script([])
    try:
        found = await stage.runtime.plan_usage(stage.agent, **stage.options())
    except UnsupportedFeature:
        if CLIENTS[stage.agent.id].has_subscriptions:
            raise NotRun("it needs an account") from None
        raise
    check(found.windows, "it tells its windows")
    expect(stage.model.requests, [], "the model calls")
