from datetime import UTC, datetime

import pytest

import teamster as t
from teamster.testing import Emit, Use


async def test_totals_are_by_model_and_a_missing_cost_is_estimated_or_unknown(play):
    session = await play({"told": Use(1, 1, 0.25), "": Use(1_000_000, 500_000)}, prices={"mine": t.Price(2, 4)})
    for model, prompt in [("mock", "told"), ("mine", "a"), ("mine", "b"), ("gpt-4o", "a"), ("unheard-of", "a")]:
        await session.configure("model", model)
        await session.run(prompt)
    assert {model: (used.cost_usd, used.cost_estimated) for model, used in session.usage.items()} == {
        "mock": (0.25, False),
        "mine": (8.0, True),
        "gpt-4o": (pytest.approx(7.5), True),
        "unheard-of": (None, False),
    }


async def test_without_the_price_list_a_cost_stays_unknown(play, monkeypatch):
    monkeypatch.setattr("teamster.engine.usage._has_price_list", lambda: False)
    assert (await (await play([Use(5, 5)], model="gpt-4o")).run("a")).usage.cost_usd is None


def test_a_sum_with_an_unpriced_part_has_no_cost():
    assert (t.Usage(1, 1, cost_usd=1.0) + t.Usage(1, 1) + t.Usage(1, 1, cost_usd=1.0)).cost_usd is None


async def test_plan_usage_is_filtered_by_model():
    windows = (t.UsageWindow("weekly", 10), t.UsageWindow("weekly", 90, model="opus"))
    usage = t.PlanUsage(windows, datetime.now(UTC))
    async with t.Runtime.with_mock([Emit(t.PlanUsageUpdated(usage))]) as runtime:
        assert (await runtime.plan_usage("claude", "claude-haiku")).windows == windows[:1]
        assert (await runtime.plan_usage("claude", "claude-opus")).windows == windows
        assert (await runtime.plan_usage_all())["claude"] == usage


async def test_plan_usage_all_says_why_an_agent_has_none():
    async with t.Runtime.with_mock([], capabilities=[]) as runtime:
        assert {type(found) for found in (await runtime.plan_usage_all()).values()} == {t.UnsupportedFeature}
