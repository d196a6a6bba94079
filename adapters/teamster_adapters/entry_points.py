"""The agents that other packages add."""

import contextlib
import logging
import os
import sys
from collections.abc import Iterable

from teamster.wire.adapter import Profile

GROUP = "teamster.agents"

_log = logging.getLogger("teamster")


def added_profiles(taken: Iterable[str]) -> list[Profile]:
    """The entry points' profiles, by name. A profile that is broken, or whose id is taken, is logged and left out."""
    # importlib.metadata takes some 25 ms to import and ask, which is many times the rest of `discover()`.
    if not any(map(_may_declare_agents, sys.path)):
        return []
    from importlib.metadata import entry_points

    try:
        entries = sorted(entry_points(group=GROUP), key=lambda entry: entry.name)
    except (OSError, TypeError, ValueError) as error:  # it parses every package's file, whatever the group
        _log.warning("skipped the %s entry points, as a package's entry_points.txt is unreadable: %r", GROUP, error)
        return []
    ids, profiles = set(taken), []
    for entry in entries:
        try:
            profile = entry.load()
            if not isinstance(profile, Profile):
                raise TypeError(f"expected a Profile, not {type(profile).__name__}")
            if profile.id in ids:
                raise ValueError(f"there is already an agent with the id {profile.id!r}")
        except Exception as error:
            _log.warning("skipped the %s entry point %s = %s: %r", GROUP, entry.name, entry.value, error)
        else:
            ids.add(profile.id)
            profiles.append(profile)
    return profiles


def _may_declare_agents(folder: str) -> bool:
    try:
        names = os.listdir(folder or ".")
    except OSError:
        return os.path.isfile(folder)  # a zip archive
    for name in names:
        if name.lower().endswith("-info"):
            with contextlib.suppress(OSError), open(os.path.join(folder, name, "entry_points.txt"), "rb") as file:
                if GROUP.encode() in file.read():
                    return True
    return False
