"""The real CLIs, started through the `.cmd` files that npm writes."""

import json

import pytest

from teamster import Policy, ToolUpdated, tool
from teamster.testing import CallMcp, EditFile, ReadFile, RunCommand, ScriptedModel, WriteFile
from tests.faults.support import living_in, of, play
from tests.platforms import WINE
from tests.windows.install import AGENTS

pytestmark = [pytest.mark.agents(*AGENTS), pytest.mark.timeout(300)]


@pytest.fixture
def anyio_backend():
    return "asyncio"


@pytest.fixture
def preload(tmp_path):
    """Node sets an option on each connection that Wine 8 lacks."""
    (script := tmp_path / "preload.cjs").write_text("process.binding('tcp_wrap').TCP.prototype.setKeepAlive = () => 0")
    return {"NODE_OPTIONS": f"--require {script.as_posix()}"} if WINE else {}


async def test_guarded_turns(agent, runtime, tmp_path, preload):
    (project := tmp_path / "Café & Co" / "my project").mkdir(parents=True)
    (project / "src").mkdir()
    (project / "src" / "app.txt").write_bytes(b"one\r\ntwo\r\n")
    (project / "keys.txt").write_text("KEY=hunter2")
    (project / "keep.txt").write_text("kept")

    @tool
    def weather() -> str:
        """Tell the weather."""
        return "drizzle"

    # Qwen Code ends its turn at a denial, so each comes last.
    script = {
        "allowed": [
            WriteFile(str(project / "src" / "new.txt"), "snow ☃"),
            ReadFile(str(project / "src" / "app.txt")),
            EditFile(str(project / "src" / "app.txt"), "two", "three"),
            CallMcp("host", "weather", {}),
            # Wine has cmd, which Qwen Code uses, but not Gemini CLI's PowerShell or pi's Bash.
            *([RunCommand("mkdir made")] if agent == "qwen" else []),
            "Done.",
        ],
        "secret": [ReadFile(str(project / "KEYS.TXT")), "Refused."],
        "outside": [WriteFile(str(project / "other.txt"), "no"), "Refused."],
        "command": [RunCommand("mkdir other & DEL keep.txt"), "Refused."],
    }
    policy = Policy(allow=["edit(src/**)", "read", "execute(mkdir *)"], deny=["read(keys.txt)", "execute(del *)"])
    with ScriptedModel(script) as model:
        options = model.options(agent, project)
        options["env"] |= preload
        async with runtime.open(agent, policy=policy, tools=[weather], **options) as session:
            assert session.info.agent.path.suffix == ".cmd"
            # Another installer's batch file would go through cmd, which takes no more.
            assert max(len(value) for each in living_in(project) for value in each.environ().values()) < 8192
            events, result = await play(session, "allowed")
            assert (result.stop, result.text) == ("completed", "Done.")
            assert set({each.tool.id: each.tool.status for each in of(ToolUpdated, events)}.values()) == {"completed"}
            for prompt in ("secret", "outside", "command"):
                events, _ = await play(session, prompt)
                assert (prompt, of(ToolUpdated, events)[-1].tool.status) == (prompt, "denied")
        sent = json.dumps([request.body for request in model.requests])
    assert (project / "src" / "new.txt").read_text(encoding="utf-8") == "snow ☃"
    assert (project / "src" / "app.txt").read_bytes() == b"one\r\nthree\r\n"
    assert {path.name for path in project.iterdir()} == {
        "keys.txt",
        "keep.txt",
        "src",
        *(["made"] if agent == "qwen" else []),
    }
    assert ("drizzle" in sent, "hunter2" in sent) == (True, False)
    assert living_in(project) == []
