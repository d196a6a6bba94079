"""What a shell offers for a flag's value. No agent is looked for or started."""

import re
import tomllib

import typer

from teamster import InvalidConfiguration
from teamster.cli.piped import decode


def agents() -> list[str]:
    from teamster_adapters.catalog import installed_profiles

    return [profile.id for profile in installed_profiles()]


def presets(context: typer.Context) -> list[str]:
    from teamster.addons.presets import presets_file

    try:
        names = tomllib.loads(decode(presets_file(context.params.get("presets")).read_bytes()))
    except (InvalidConfiguration, OSError, ValueError):
        return []
    return [name for name in names if re.fullmatch(r"[\w.-]+", name)]  # the shell would evaluate other characters
