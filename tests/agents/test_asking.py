"""`details.gated` is true with no rules at all: a command that writes is shown first, however harmless it looks."""

import pytest

from teamster import Deny
from teamster.testing import RunCommand

WRITING = ("> bare", "cd . > moved", "echo x > said", "echo x >> added", "echo $(touch inner)", "ls | tee piped")


@pytest.mark.timeout(300)
async def test_no_command_writes_unasked_where_commands_are_gated(agent, runtime, scripted, tmp_path):
    model = scripted({f"step {n}": [RunCommand(command), "Done."] for n, command in enumerate(WRITING)})
    asked = []
    options = model.options(agent, cwd=tmp_path)
    async with runtime.open(agent, **options, on_request=lambda r: asked.append(r.tool.command) or Deny()) as session:
        events, gated = session.events, session.info.details.gated
        for n in range(len(WRITING)):
            await session.run(f"step {n}")
        warned = [event for event in events.take_ready() if getattr(event, "code", "") == "not_gated"]
    if "execute" in gated:
        assert ([path.name for path in tmp_path.iterdir()], asked) == ([], list(WRITING))
    else:
        assert len(warned) == 1
