"""The flags for what an agent can reach: its sandbox and its model server."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated, Any

import typer

import teamster
from teamster import InvalidConfiguration
from teamster.cli.terminal import warn
from teamster.model.provider import MODEL_APIS, key_from
from teamster.model.sandbox import HostPattern
from teamster.model.values import checked

KEY_VARIABLE = "TEAMSTER_PROVIDER_KEY"
_WIDENING = ("config_home", "env", "mcp_servers", "provider")
"""The options, besides `sandbox`, that can give a sandboxed agent another folder or server."""

Sandboxed = Annotated[
    bool, typer.Option("--sandbox", help="Have the operating system confine the agent and all that it starts.")
]
Hosts = Annotated[
    list[str] | None,
    typer.Option(
        "--allow-host",
        metavar="HOST",
        help="Use a sandbox, and let it reach this host, *.host or host:port. May be repeated.",
    ),
]
Url = Annotated[
    str | None,
    typer.Option("--provider", metavar="URL", help=f"Use this model server, with the key in {KEY_VARIABLE} if any."),
]
KeyEnv = Annotated[
    str | None, typer.Option("--provider-key-env", metavar="NAME", help="Read the server's key from this variable.")
]
Apis = Annotated[
    list[str] | None,
    typer.Option(
        "--provider-api",
        metavar="API",
        help=f"An API that the server speaks: {', '.join(MODEL_APIS)}. May be repeated. The default is all.",
    ),
]


@dataclass(frozen=True, slots=True)
class Reach:
    sandbox: bool
    hosts: Sequence[str] | None
    url: str | None
    key_env: str | None
    apis: Sequence[Any] | None

    def provider(self) -> "teamster.Provider | None":
        """It takes nothing from a preset's, whose key and headers are meant for another server."""
        if self.url is None:
            if self.key_env is not None or self.apis:
                raise InvalidConfiguration("--provider-key-env and --provider-api need --provider", option="provider")
            return None
        if self.key_env is None:
            key = os.environ.get(KEY_VARIABLE) or None
        else:
            key = checked("--provider-key-env", key_from, self.key_env)
        try:
            return teamster.Provider(self.url, key, self.apis or None)
        except InvalidConfiguration as error:
            raise InvalidConfiguration(f"--provider: {error}", option="provider") from None

    def confine(self, preset: dict[str, Any]) -> dict[str, Any]:
        """A preset's options, with the sandbox that the flags ask for, on its fallback agents too."""
        if not (self.sandbox or self.hosts):
            return preset
        own = self._confine({"sandbox": None, **preset})
        if fallback := preset.get("fallback"):
            own["fallback"] = [
                each if isinstance(each, str) else (each[0], self._confine(each[1])) for each in fallback
            ]
        return own

    def _confine(self, preset: dict[str, Any]) -> dict[str, Any]:
        given = preset.get("sandbox")
        base = given if isinstance(given, teamster.Sandbox) else teamster.Sandbox()
        if self.sandbox:
            if dropped := [f"sandbox.{name}" for name in ("write", "read", "network") if getattr(base, name)]:
                warn(f"--sandbox overrides the preset's {', '.join(dropped)}. Leave the flag out to use them")
            if kept := [name for name in _WIDENING if preset.get(name)]:
                warn(f"the preset's {', '.join(kept)} may give the sandbox more folders or servers")
            base = teamster.Sandbox(hide=base.hide)
        try:
            hosts = teamster.Sandbox(network=self.hosts or ()).network
        except InvalidConfiguration as error:
            message = f"--allow-host: {str(error).removeprefix('network: ')}"
            raise InvalidConfiguration(message, option="sandbox") from None
        assert isinstance(hosts, tuple)
        if base.network is True and any(HostPattern.parse(host).is_loopback for host in hosts):
            message = "--allow-host cannot add a port of this machine to the preset's network = true"
            raise InvalidConfiguration(message, option="sandbox")
        network = base.network if isinstance(base.network, bool) else (*base.network, *hosts)
        confined = teamster.Sandbox(base.write, base.hide, base.read, network)
        return preset | {"sandbox": confined} if "sandbox" in preset else preset

    def words(self, model: str | None) -> list[str]:
        """These flags again, for a command that resumes the session. A server's model goes with the server."""
        pairs = [
            *(("--allow-host", host) for host in self.hosts or ()),
            ("--provider", self.url),
            ("--provider-key-env", self.key_env),
            *(("--provider-api", api) for api in self.apis or ()),
            ("--model", self.url and model),
        ]
        return ["--sandbox"] * self.sandbox + [word for flag, value in pairs if value for word in (flag, value)]
