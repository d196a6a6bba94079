"""`teamster usage`."""

from datetime import datetime
from typing import Any

from rich.text import Text

from teamster import PlanUsage, Runtime, TeamsterError, UnsupportedFeature, UsageWindow
from teamster.cli import flags, notices
from teamster.cli.common import execute, found_agents
from teamster.cli.terminal import Screen, one_line, write_json

_BAR = 24


def command(agent: flags.AgentArgument = None, as_json: flags.Json = False) -> None:
    """Show how much of each subscription's quota is used. Calls no model."""

    async def work(runtime: Runtime) -> None:
        reports: dict[str, PlanUsage | TeamsterError]
        if agent is None:
            found_agents(runtime)
            reports = await runtime.plan_usage_all()
        else:
            reports = {agent: await runtime.plan_usage(agent)}
        if as_json:
            write_json({"agents": [{"id": id, **_as_data(report)} for id, report in reports.items()]}, indent=2)
            return
        screen = Screen()
        for id, report in reports.items():
            for line in _lines(id, report):
                screen.print(line)

    execute(work)


def _as_data(report: PlanUsage | TeamsterError) -> dict[str, Any]:
    from teamster.model import codec

    if isinstance(report, TeamsterError):
        return {"error": {"type": type(report).__name__, "message": str(report)}}
    return {"usage": codec.dump(report)}


def _lines(id: str, report: PlanUsage | TeamsterError) -> list[Text]:
    name = one_line(id, "bold")
    if isinstance(report, TeamsterError):
        style = "dim" if isinstance(report, UnsupportedFeature) else "red"
        return [Text("  ").join([name, one_line(str(report), style)])]
    facts = [f"{report.plan} plan"] if report.plan else []
    if report.credits is not None:
        facts.append(f"{report.credits:,.2f} credits left")
    if not report.windows:
        facts.append("no quota reported")
    facts.append(f"as of {report.as_of.astimezone():%Y-%m-%d %H:%M}")
    labels = [
        one_line(each.name.replace("_", " ") + (f" ({each.model})" if each.model else "")) for each in report.windows
    ]
    width = max((label.cell_len for label in labels), default=0)
    lines = [Text("  ").join([name, one_line(" · ".join(facts), "dim")])]
    for label, window in zip(labels, report.windows, strict=True):
        label.align("left", width)
        gauge = notices.gauge(window.used_percent / 100, _BAR)
        lines.append(Text.assemble("  ", label, "  ", gauge, f" {window.used_percent:3.0f}%", (_reset(window), "dim")))
    return lines


def _reset(window: UsageWindow) -> str:
    if window.resets_at is None:
        return ""
    minutes = round((window.resets_at.timestamp() - datetime.now().timestamp()) / 60)
    if minutes <= 0:
        return "  due to reset"
    parts = {"d": minutes // 1440, "h": minutes // 60 % 24, "min": minutes % 60 if minutes < 1440 else 0}
    return "  resets in " + " ".join(f"{count} {unit}" for unit, count in parts.items() if count)
