"""A subscription's quota windows."""

from datetime import UTC, datetime, timedelta

from teamster.model.usage import PlanUsage, UsageWindow
from teamster.wire.fields import mapping, mappings, maybe_text, number, text
from teamster.wire.framing import Frame

_WEEK = timedelta(days=7)
_WINDOWS = {
    "five_hour": ("five_hour", timedelta(hours=5), None),
    "seven_day": ("weekly", _WEEK, None),
    "seven_day_opus": ("weekly", _WEEK, "opus"),
    "seven_day_sonnet": ("weekly", _WEEK, "sonnet"),
}


class Quotas:
    """Remembers every quota window, since an event reports only one."""

    def __init__(self) -> None:
        self._windows: dict[tuple[str, str | None], UsageWindow] = {}
        self._plan: str | None = None

    def from_report(self, report: Frame) -> PlanUsage | None:
        """Read the reply to `get_usage`, which counts in percent."""
        limits = mapping(report, "rate_limits")
        windows = [
            _window(key, used, _iso_time(text(entry, "resets_at")))
            for key, entry in limits.items()
            if key != "extra_usage" and (used := number(entry, "utilization")) is not None
        ]
        windows += [
            UsageWindow("weekly", used, _iso_time(text(entry, "resets_at")), _WEEK, text(entry, "display_name").lower())
            for entry in mappings(limits, "model_scoped")
            if (used := number(entry, "utilization")) is not None
        ]
        self._plan = maybe_text(report, "subscription_type")
        return self._with(windows)

    def from_event(self, info: Frame) -> PlanUsage | None:
        """Read a `rate_limit_event`, which counts in fractions, and only near the limit."""
        used = number(info, "utilization")
        if used is None and info.get("status") == "rejected":
            used = 1.0
        key = text(info, "rateLimitType")
        return self._with([_window(key, round(used * 100, 6), reset_time(info))] if key and used is not None else [])

    def _with(self, windows: list[UsageWindow]) -> PlanUsage | None:
        self._windows |= {(window.name, window.model): window for window in windows}
        return PlanUsage(tuple(self._windows.values()), datetime.now(UTC), self._plan) if windows else None


def reset_time(info: Frame) -> datetime | None:
    seconds = number(info, "resetsAt")
    return datetime.fromtimestamp(seconds, UTC) if seconds and 0 < seconds < 1e11 else None


def _window(key: str, used_percent: float, resets_at: datetime | None) -> UsageWindow:
    name, duration, model = _WINDOWS.get(key, (key, None, None))
    return UsageWindow(name, used_percent, resets_at, duration, model)


def _iso_time(stamp: str) -> datetime | None:
    try:
        return datetime.fromisoformat(stamp)
    except ValueError:
        return None
