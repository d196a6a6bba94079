"""One module for each agent that can be pointed at the scripted model."""

from teamster.testing.scripted_model.agents.claude import Claude
from teamster.testing.scripted_model.agents.client import Client
from teamster.testing.scripted_model.agents.codex import Codex
from teamster.testing.scripted_model.agents.copilot import Copilot
from teamster.testing.scripted_model.agents.gemini import Gemini
from teamster.testing.scripted_model.agents.grok import Grok
from teamster.testing.scripted_model.agents.hermes import Hermes
from teamster.testing.scripted_model.agents.opencode import OpenCode
from teamster.testing.scripted_model.agents.pi import Pi
from teamster.testing.scripted_model.agents.qwen import Qwen

CLIENTS: dict[str, Client] = {
    client.id: client for client in (Claude(), Codex(), Copilot(), Gemini(), Grok(), Hermes(), OpenCode(), Pi(), Qwen())
}
