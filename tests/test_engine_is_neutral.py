"""An agent's oddities belong to its adapter."""

import re
from pathlib import Path

import teamster.engine
from teamster_adapters.catalog import PROFILES


def test_no_agents_name_appears_in_the_engine():
    # Only a letter or digit joins words, so that `_codex_quirk` counts and `pipe` does not.
    names = re.compile(rf"(?<![a-z\d])(?:{'|'.join(profile.id for profile in PROFILES)})(?![a-z\d])")
    sources = sorted(Path(teamster.engine.__file__).parent.rglob("*.py"))
    words = {path.name: re.sub(r"(?<=[a-z])(?=[A-Z])", " ", path.read_text(encoding="utf-8")) for path in sources}
    assert "rules.py" in words
    assert {name: found for name, text in words.items() if (found := names.findall(text.lower()))} == {}
