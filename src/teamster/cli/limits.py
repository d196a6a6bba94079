"""The flags for what an agent may spend and do: a budget, a time limit and rules."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated, Any

import typer

import teamster
from teamster import Budget, InvalidConfiguration
from teamster.model.values import as_count, as_positive, checked

Usd = Annotated[float | None, typer.Option("--budget", metavar="USD", help="Stop once this much has been spent.")]
Tokens = Annotated[
    int | None, typer.Option("--budget-tokens", metavar="COUNT", help="Stop once this many tokens have been used.")
]
Seconds = Annotated[
    float | None, typer.Option("--turn-timeout", "--timeout", metavar="SECONDS", help="Stop a turn after this long.")
]
Allowed = Annotated[
    list[str] | None,
    typer.Option("--allow", metavar="RULE", help="Run such calls unasked, as in 'execute(pytest *)'. May be repeated."),
]
Denied = Annotated[
    list[str] | None,
    typer.Option("--deny", metavar="RULE", help="Refuse such calls, as in 'edit(.github/**)'. May be repeated."),
]


@dataclass(frozen=True, slots=True)
class Limits:
    usd: float | None
    tokens: int | None
    seconds: float | None
    allow: Sequence[str] | None
    deny: Sequence[str] | None

    def apply(self, preset: dict[str, Any]) -> dict[str, Any]:
        """A preset's options, with these flags. A number replaces only its own limit, and rules are added."""
        options = dict(preset)
        if self.seconds is not None:
            options["turn_timeout"] = checked("--turn-timeout", as_positive, self.seconds)
        if self.usd is not None or self.tokens is not None:
            options["budget"] = self._budget(preset.get("budget"))
        if self.allow or self.deny:
            options["policy"] = self._policy(preset.get("policy") or teamster.Policy())
        return options

    def _budget(self, preset: Budget | None) -> Budget:
        usd, tokens = (preset.usd, preset.tokens) if preset else (None, None)
        return Budget(
            usd=usd if self.usd is None else checked("--budget", as_positive, self.usd),
            tokens=tokens if self.tokens is None else checked("--budget-tokens", as_count, self.tokens),
        )

    def _policy(self, preset: "teamster.Policy") -> "teamster.Policy":
        allow, deny = (*preset.allow, *_rules("--allow", self.allow)), (*preset.deny, *_rules("--deny", self.deny))
        return teamster.Policy(allow, preset.ask, deny, preset.best_effort, preset.backstop)

    def words(self) -> list[str]:
        """These flags again, for a command that resumes the session.

        Allow rules too, since with no policy the backstop is off and the project's own settings can allow calls.
        """
        pairs = [
            ("--budget", self.usd),
            ("--budget-tokens", self.tokens),
            ("--turn-timeout", self.seconds),
            *(("--allow", rule) for rule in self.allow or ()),
            *(("--deny", rule) for rule in self.deny or ()),
        ]
        shown = [(flag, str(value).removesuffix(".0") if isinstance(value, float) else value) for flag, value in pairs]
        return [word for flag, value in shown if value for word in (flag, str(value))]


def _rules(flag: str, rules: Sequence[str] | None) -> tuple[str, ...]:
    try:
        return teamster.Policy(allow=rules or ()).allow
    except InvalidConfiguration as error:
        raise InvalidConfiguration(f"{flag}: {error}", option="policy") from None
