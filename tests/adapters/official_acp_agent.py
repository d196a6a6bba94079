"""An agent written with the official ACP package, which checks each frame that it reads and writes."""

import asyncio

import acp
from acp import schema

FORM = {
    "properties": {
        "colour": {"type": "string", "oneOf": [{"const": "t", "title": "Teal"}, {"const": "r", "title": "Red"}]},
        "coats": {"type": "integer", "description": "How many coats?"},
        "rooms": {"type": "array", "items": {"type": "string", "enum": ["hall", "den"]}},
        "now": {"type": "boolean"},
    }
}
MODES = {"currentModeId": "ask", "availableModes": [{"id": "ask", "name": "Ask"}, {"id": "wild", "name": "Wild"}]}
OFFERS = {
    "loadSession": True,
    "promptCapabilities": {"image": True},
    "mcpCapabilities": {"http": True},
    "sessionCapabilities": {"fork": {}},
}


def text(words):
    return {"type": "text", "text": words}


class Agent:
    def on_connect(self, client):
        self.client = client

    async def send(self, session, kind, /, **fields):
        params = {"sessionId": session, "update": {"sessionUpdate": kind, **fields}}
        await self.client.session_update(session, schema.SessionNotification.model_validate(params).update)

    async def say(self, session, words):
        await self.send(session, "agent_message_chunk", content=text(words))

    async def initialize(self, protocol_version, **_):
        return schema.InitializeResponse.model_validate({"protocolVersion": 1, "agentCapabilities": OFFERS})

    async def new_session(self, mcp_servers, **_):
        self.servers, self.cancelled = mcp_servers, asyncio.Event()
        await self.send("s", "available_commands_update", availableCommands=[{"name": "about", "description": ""}])
        return schema.NewSessionResponse.model_validate({"sessionId": "s", "modes": MODES})

    async def load_session(self, session_id, **_):
        await self.say(session_id, "history")
        return schema.LoadSessionResponse()

    async def fork_session(self, **_):
        await self.say("copy", "history")
        return schema.ForkSessionResponse(session_id="copy")

    async def set_session_mode(self, **_):
        return schema.SetSessionModeResponse()

    async def cancel(self, **_):
        self.cancelled.set()

    async def prompt(self, session_id, prompt, **_):
        name = prompt[0].text.split()[0]
        if name == "/about":
            await self.say(session_id, "Version 1")
            return schema.PromptResponse(stop_reason="end_turn")
        await getattr(self, f"play_{name}")(session_id, prompt)
        usage = schema.Usage(total_tokens=3, input_tokens=2, output_tokens=1)
        return schema.PromptResponse(stop_reason="cancelled" if name == "wait" else "end_turn", usage=usage)

    async def play_hello(self, session, prompt):
        await self.say(session, " ".join([session, *(block.mime_type for block in prompt[1:])]))

    async def play_servers(self, session, prompt):
        await self.say(session, " ".join(type(server).__name__ for server in self.servers))

    async def play_wait(self, session, prompt):
        await self.say(session, "Waiting.")
        await self.cancelled.wait()

    async def play_work(self, session, prompt):
        await self.send(session, "plan", entries=[{"content": "Test", "priority": "low", "status": "in_progress"}])
        await self.send(session, "tool_call", toolCallId="t", title="test", kind="execute", status="in_progress")
        for output, status in (("a", "in_progress"), ("ab", "in_progress"), ("abc", "completed")):
            content = [{"type": "content", "content": text(output)}]
            await self.send(session, "tool_call_update", toolCallId="t", content=content, status=status)
        await self.send(session, "usage_update", used=90, size=100)
        await self.send(session, "compaction_update", compactionId="c", status="in_progress")
        await self.send(session, "compaction_summary_chunk", compactionId="c", content=text("A summary."))
        await self.send(session, "compaction_update", compactionId="c", status="completed")

    async def play_delegate(self, session, prompt):
        await self.send(session, "subagent_update", sessionId="child", title="Chore", state={"state": "running"})
        await self.say("child", "On it.")
        call = schema.ToolCallUpdate(tool_call_id="t", kind="edit")
        await self.client.request_permission(
            "child", call, [schema.PermissionOption(option_id="y", name="", kind="allow_once")]
        )
        await self.send("child", "tool_call_update", toolCallId="t", status="completed")
        await self.send(
            session, "subagent_update", sessionId="child", state={"state": "idle", "stopReason": "end_turn"}
        )
        await self.say(session, "Done.")

    async def play_ask(self, session, prompt):
        mode = schema.ElicitationFormSessionMode.model_validate({"sessionId": session, "requestedSchema": FORM})
        response = await self.client.create_elicitation("Paint it how?", mode)
        await self.say(session, response.model_dump_json(exclude_none=True))


if __name__ == "__main__":
    asyncio.run(acp.run_agent(Agent(), use_unstable_protocol=True))
